"""A finding put into words."""

from collections.abc import Iterator, Sequence

from torchmatrix.model.record import Record
from torchmatrix.model.run import RunRecord
from torchmatrix.model.verdict import Boundary, Change, Finding, Kind, Verdict
from torchmatrix.report.reproduce import reproduce_command
from torchmatrix.report.text import first_lines, shorten
from torchmatrix.report.wording import (
    axis_title,
    capitalised,
    describe_axes,
    describe_condition,
    describe_place,
    describe_status,
    describe_subject,
    listing,
    placed,
)

_ERROR_LINES = 6
_TESTS_IN_COMMAND = 3
_LONGEST_COMMAND = 2_000
_LONGEST_FACT = 600
_CHANGES = 6


class Fact(Record, frozen=True):
    label: str
    text: str


class Story(Record, frozen=True, kw_only=True):
    """What happened, where, why it may be so, and how to see it again."""

    kind: Kind
    blocking: bool
    everywhere: bool
    title: str
    tests: tuple[str, ...]
    cells: tuple[str, ...]
    error: str
    detail: str
    facts: tuple[Fact, ...]
    command: str | None


def tell(finding: Finding, verdict: Verdict, record: RunRecord | None, baseline_name: str) -> Story:
    if finding.kind == "cell":
        subject = describe_status(finding, verdict)
        if finding.baseline == "existing":
            subject += f", as on {baseline_name},"
    else:
        subject = describe_subject(
            finding.kind, len(finding.tests), finding.baseline, baseline_name
        )
    place = describe_place(finding, verdict)
    command = _command(finding, verdict, record)
    facts = [*_facts(finding), *([] if command else _directions(finding))]
    return Story(
        kind=finding.kind,
        blocking=finding.blocking,
        everywhere=finding.everywhere,
        title=shorten(capitalised(placed(subject, place).replace(",,", ",").rstrip(",")), 300),
        tests=finding.tests,
        cells=finding.cells,
        error=first_lines(finding.message or finding.detail, _ERROR_LINES),
        detail=finding.detail,
        facts=tuple(Fact(label, shorten(text, _LONGEST_FACT)) for label, text in facts if text),
        command=command,
    )


def _command(finding: Finding, verdict: Verdict, record: RunRecord | None) -> str | None:
    if record is None or not finding.cells or finding.kind == "fixed":
        return None
    cell = _example_cell(finding)
    backend = next((each.backend for each in verdict.cells if each.id == cell), None)
    tests = () if finding.kind in ("cell", "missing") else finding.tests[:_TESTS_IN_COMMAND]
    # A cut command would be a wrong one, so select less precisely instead.
    for selection in (tests, tests[:1], ()):
        command = reproduce_command(record, cell, backend, selection)
        if len(command) <= _LONGEST_COMMAND:
            return command
    return None


def _example_cell(finding: Finding) -> str:
    nearest = finding.difference.bad_cell if finding.difference else None
    return nearest if nearest and nearest in finding.cells else finding.cells[0]


def _directions(finding: Finding) -> Iterator[tuple[str, str]]:
    """JUnit files from elsewhere don't say how they were made, so there is no command to give."""
    if finding.cells and finding.kind in ("failure", "flaky", "drift"):
        yield "To reproduce", f"rerun in the environment of {_example_cell(finding)}"


def _facts(finding: Finding) -> Iterator[tuple[str, str]]:
    if finding.kind != "fixed":
        yield "Boundary", "; ".join(filter(None, map(_boundary, finding.boundaries)))
    if len(finding.conditions) > 1:
        yield "Ambiguous", _ambiguity(finding)
    elif not finding.conditions and not finding.everywhere and len(finding.cells) > 1:
        yield "Cells", listing(finding.cells, 6)
    yield "Parameters", finding.parameters
    if finding.error_size is not None:
        yield "Largest error", f"{finding.error_size:.3g}"
    if difference := finding.difference:
        changes = _changes([*difference.variables, *difference.packages])
        if changes:
            yield "Changed", f"{changes} (from {difference.good_cell} to {difference.bad_cell})"
    for note in finding.notes[:8]:
        yield "Note", note


def _boundary(boundary: Boundary) -> str:
    steps = {
        "last good": boundary.last_good,
        "first bad": boundary.first_bad,
        "last bad": boundary.last_bad if boundary.good_again else None,
        "good again": boundary.good_again,
    }
    told = ", ".join(f"{name} {value}" for name, value in steps.items() if value)
    return told and f"{axis_title(boundary.axis)} {told}"


def _ambiguity(finding: Finding) -> str:
    candidates = " from ".join(map(describe_condition, finding.conditions))
    if len(finding.conditions) > 2:
        candidates = f"these apart: {'; '.join(map(describe_condition, finding.conditions))}"
    sentence = f"this matrix cannot tell {candidates}."
    if cells := [describe_axes(axes) for axes in finding.separating_cells]:
        sentence += f" To find out, add a cell with {listing(cells, 2, ' and one with ')}."
    return sentence


def _changes(changes: Sequence[Change]) -> str:
    told = [f"{each.name} {each.good or 'absent'} → {each.bad or 'absent'}" for each in changes]
    return listing(told, _CHANGES)
