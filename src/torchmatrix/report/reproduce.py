"""The command that reproduces a finding."""

import re
import shlex
from collections.abc import Sequence

from torchmatrix.model.axes import cell_id
from torchmatrix.model.run import CellRecord, RunRecord
from torchmatrix.report.text import INLINE_COMMAND


def cell_command(record: RunRecord, cell: CellRecord) -> str:
    """Return the start of a command that runs one cell as this run did."""
    words = ["torchmatrix run"]
    if record.config != "matrix.toml":
        words.append(option("--config", record.config))
    if record.profile != "default":
        words.append(option("--profile", record.profile))
    # `auto` picks docker or local, which hold the same packages. It never picks host.
    if (cell.backend or record.backend) == "host":
        words.append("--backend host")
    return " ".join([*words, option("--cell", _id_before_merging(record, cell))])


def _id_before_merging(record: RunRecord, cell: CellRecord) -> str:
    """`merge` adds the GPU and `-run2` to ids, and `run --cell` knows neither."""
    name = next((planned.name for planned in record.plan.cells if planned.id == cell.id), None)
    added = rf"(?:-run\d+|-{re.escape(cell.axes.get('gpu', ''))})*"
    own = cell_id({axis: value for axis, value in cell.axes.items() if axis != "gpu"}, name)
    # A variant or an included cell may itself be called run2, so try the regular ids first.
    if re.fullmatch(f"(?:{re.escape(own)}|{re.escape(cell_id(cell.axes, name))}){added}", cell.id):
        return own
    return re.sub(f"{added}$", "", cell.id)


def pytest_arguments(record: RunRecord) -> str:
    return " ".join(["", "--", *map(quote, record.pytest_args)]) if record.pytest_args else ""


def reproduce_command(record: RunRecord, cell: CellRecord, tests: Sequence[str]) -> str:
    selection = [option("--test", test) for test in tests]
    return " ".join([cell_command(record, cell), *selection]) + pytest_arguments(record)


def option(name: str, value: str) -> str:
    # argparse would take a separate value that starts with a dash for another option.
    return f"{name}{'=' if value.startswith('-') else ' '}{quote(value)}"


def quote(word: str) -> str:
    """Quote for the shell, on one line, in a spelling that reports have no need to alter."""
    if word.isprintable() and not INLINE_COMMAND.search(word):
        return shlex.quote(word)
    spelt = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in "\\'#" else f"\\x{byte:02x}"
        for byte in word.encode(errors="replace")
    )
    return f"$'{''.join(spelt)}'"
