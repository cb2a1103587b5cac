"""What one `<testcase>` element says."""

import math
import re
from collections.abc import Iterable
from sys import intern
from xml.etree.ElementTree import Element

from junitparser import Error, Failure, Skipped, xunit2
from junitparser.junitparser import Result
from msgspec.structs import replace

from torchmatrix.model.results import RECORD_PREFIX, CaseResult, Comparison, Outcome, Scope

MAX_MESSAGE = 4_000
MAX_DETAIL = 16_000

_PRECEDENCE: dict[Outcome, int] = {"skipped": 0, "passed": 1, "flaky": 2, "failed": 3}
_NOT_RUN = {"notrun", "disabled", "skipped", "skip", "suppressed", "ignored"}
_FAILED = {"failed", "fail", "failure", "error", "errored"}
_SILENT_CHILDREN = {"properties", "system-out", "system-err"}
_SESSION_ENTRY = re.compile(r"([\w.-]+:)?(pytest exit|command exit|pytest::internal)")
_COLLECTION_MESSAGES = {"collection failure", "collection skipped"}
_COLOUR = re.compile(r"#x1B\[[\d;]*[A-Za-z]")
_RECORD = re.compile(r"error=(\S+) bound=(\S+)(?: worst=(.*))?", re.DOTALL)
_RAISED = re.compile(r"^(?:E {3})?([\w.]*(?:Error|Exception)(?::.*)?)$", re.MULTILINE)
_MARKED = re.compile(r"^E +(.+)", re.MULTILINE)
_SKIP_REASON = re.compile(r"""Skipped: (.*)["']\)$""", re.DOTALL)


def case_id(element: Element) -> str:
    classname, name = element.get("classname"), element.get("name", "")
    return f"{classname}::{name}" if classname else name


def read_case(element: Element) -> CaseResult:
    seconds = read_seconds(element.get("time", ""))
    properties = element.iter("property")
    comparisons = read_comparisons((p.get("name", ""), p.get("value", "")) for p in properties)
    outcome, entry = _deciding_entry(element)
    if entry is None:
        return CaseResult(outcome, seconds, comparisons=comparisons)
    return CaseResult(outcome, seconds, *_texts(entry), comparisons, _scope(element, entry))


def read_suite_error(element: Element) -> CaseResult:
    """Read an `<error>` or `<failure>` that belongs to a whole suite."""
    error = Error.fromelem(element)  # type: ignore[no-untyped-call]
    return CaseResult("failed", 0.0, *_texts(error), scope="session")


def read_seconds(typed: str) -> float:
    """Read `0.5`, `0,5`, `1,234.5` and `1.234,5`. A time that makes no sense is zero."""
    if typed.rfind(",") > typed.rfind("."):
        typed = typed.replace(".", "").replace(",", ".")
    try:
        seconds = float(typed.replace(",", ""))
    except ValueError:
        return 0.0
    return seconds if 0 <= seconds < math.inf else 0.0


def read_comparisons(properties: Iterable[tuple[str, str]]) -> tuple[Comparison, ...]:
    """Pick what `record_error` wrote from the names and values of a test's properties."""
    comparisons = []
    for name, value in properties:
        if name.startswith(RECORD_PREFIX) and (found := _RECORD.fullmatch(value)):
            error, bound, worst = found.groups()
            label = intern(name.removeprefix(RECORD_PREFIX))
            try:
                comparisons.append(Comparison(label, float(error), float(bound), worst))
            except ValueError:
                continue
    return _worst_of_each(tuple(comparisons))


def combined(first: CaseResult, second: CaseResult) -> CaseResult:
    """Join two entries of one test: failed wins over flaky, over passed, over skipped."""
    winner = second if _PRECEDENCE[second.outcome] > _PRECEDENCE[first.outcome] else first
    return replace(winner, comparisons=_worst_of_each(first.comparisons + second.comparisons))


def _deciding_entry(element: Element) -> tuple[Outcome, Result | None]:
    entries = []
    if not _SILENT_CHILDREN.issuperset(child.tag for child in element):
        entries = list(xunit2.TestCase.fromelem(element))  # type: ignore[no-untyped-call]
    statuses = {element.get("status", "").lower(), element.get("result", "").lower()}
    failure = next((entry for entry in entries if isinstance(entry, Failure | Error)), None)
    if failure is not None or statuses & _FAILED:
        return "failed", failure
    skip = next((entry for entry in entries if isinstance(entry, Skipped)), None)
    if skip is not None or statuses & _NOT_RUN:
        return "skipped", skip
    attempts = [entry for entry in entries if isinstance(entry, xunit2.InterimResult)]
    attempts += map(xunit2.RerunFailure.fromelem, element.iterfind("rerun"))
    return ("flaky", attempts[0]) if attempts else ("passed", None)


def _scope(element: Element, entry: Result) -> Scope:
    if _SESSION_ENTRY.fullmatch(case_id(element)):
        return "session"
    # pytest leaves the classname empty only for a module, as when it crashes or skips on import.
    is_module = element.get("classname") == "" and isinstance(entry, Error | Skipped)
    return "module" if is_module or entry.message in _COLLECTION_MESSAGES else "test"


def _texts(entry: Result) -> tuple[str, str]:
    """Return an entry's message and detail, with the cause in the message wherever it stood."""
    trace = entry.stack_trace if isinstance(entry, xunit2.InterimResult) else None
    message = _tidy(entry.message or "", MAX_MESSAGE)
    detail = _tidy(trace or entry.text or "", MAX_DETAIL)
    if isinstance(entry, Skipped):
        if message in _COLLECTION_MESSAGES and (reason := _SKIP_REASON.search(detail)):
            return reason[1], ""
        return message or _tidy(detail, MAX_MESSAGE), ""
    if not message or message in _COLLECTION_MESSAGES:
        causes = _RAISED.findall(detail)[-1:] or _MARKED.findall(detail) or [detail or message]
        message = _tidy(causes[0], MAX_MESSAGE)
    if entry.type and entry.type.rpartition(".")[2] not in message:
        message = f"{entry.type}: {message}".removesuffix(": ")
    return message, detail


def _tidy(text: str, limit: int) -> str:
    if len(text) > limit:
        kept = limit // 2 - 30
        text = f"{text[:kept]}\n[{len(text) - 2 * kept:,} characters left out]\n{text[-kept:]}"
    # Cells mostly fail and skip in the same words, which need be in memory only once.
    return intern(_COLOUR.sub("", text).strip())


def _worst_of_each(comparisons: tuple[Comparison, ...]) -> tuple[Comparison, ...]:
    """Keep one comparison of each name, since a test may record in a loop."""
    if len(comparisons) < 2:
        return comparisons
    worst: dict[str, Comparison] = {}
    for comparison in comparisons:
        kept = worst.setdefault(comparison.name, comparison)
        if comparison.error > kept.error or math.isnan(comparison.error):
            worst[comparison.name] = comparison
    return tuple(worst.values())
