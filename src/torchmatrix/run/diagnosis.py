"""Finds the cause of a failure in a command's output."""

import re
import signal

from torchmatrix.model.environment import Ending
from torchmatrix.system.log import last_lines

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_COMPILER_ERROR = re.compile(
    r"(?:[\d)]:|^\S+:) (?:fatal |catastrophic )?error(?: #[\w-]+)?: "
    r"|^(?:nvcc|ptxas).* (?:fatal|error) +:"
    r"|undefined reference to|ld: cannot find|^CMake Error"
)
_MACHINE_TROUBLE = re.compile(
    r"No space left on device|Disk quota exceeded|Killed signal terminated program"
    r"|virtual memory exhausted|died due to signal 9"
)
_SHOWN_LINES = 14


def machine_trouble(output: str) -> str | None:
    """Return the line that shows a full disk or exhausted memory, which are no one's regression."""
    return next((line[:500] for line in output.splitlines() if _MACHINE_TROUBLE.search(line)), None)


def compiler_errors(output: str) -> str:
    """Return the first error with the lines after it; else what the build said last."""
    lines = _COLOUR.sub("", output).splitlines()
    first = next((n for n, line in enumerate(lines) if _COMPILER_ERROR.search(line)), None)
    if first is None:
        return python_error(output)
    shown: list[str] = []
    for line in lines[first : first + _SHOWN_LINES]:
        if re.match(r"\[\d+/\d+\]|ninja: |FAILED: |Traceback", line):
            break
        shown.append(line[:500])
    return "\n".join(shown).rstrip()


def python_error(output: str) -> str:
    """Return the last exception, or the fatal error, before the lines that led to it."""
    lines = _COLOUR.sub("", output).replace("INTERNALERROR> ", "").strip().splitlines()
    heading = re.compile(r"(?:E +)?([\w.]*(?:Error|Exception)\b.*|Fatal Python error.*|error: .*)")
    found = [(n, match[1]) for n, line in enumerate(lines) if (match := heading.fullmatch(line))]
    if not found:
        return last_lines(output)
    number, summary = found[-1]
    context = lines[max(0, number - 6) : number + 8]
    return "\n".join(line[:500] for line in (summary, "", *context))


def describe_ending(ending: Ending) -> str:
    if ending.status >= 0:
        return f"exited with status {ending.status}"
    if ending.status == -signal.SIGKILL:
        return "was killed (SIGKILL), most often for running out of memory"
    names = {member.value: member.name for member in signal.Signals}
    return f"crashed with {names.get(-ending.status, f'signal {-ending.status}')}"
