"""One JUnit file for the whole matrix, for GitLab and Jenkins."""

from collections.abc import Iterator
from functools import cache
from xml.sax.saxutils import escape, quoteattr

from torchmatrix.model.results import CaseResult, CellResults, RunResults
from torchmatrix.report.text import Cleaner, hide_secrets, last_characters, printable
from torchmatrix.report.wording import STATUS_WORDS

_LONGEST_MESSAGE = 2_000
_LONGEST_DETAIL = 8_000
_ELEMENTS = {"failed": "failure", "skipped": "skipped", "flaky": "flakyFailure"}


def merged_junit(run: RunResults) -> str:
    """Write it as text: a tree of a million test cases would take a gigabyte."""
    hide = hide_secrets()

    @cache
    def clean(text: str) -> str:
        return printable(hide(text))

    suites = "".join(line for cell in run.cells for line in _suite(cell, clean))
    declaration = '<?xml version="1.0" encoding="utf-8"?>'
    return f'{declaration}\n<testsuites name="torchmatrix">\n{suites}</testsuites>\n'


def _suite(cell: CellResults, clean: Cleaner) -> Iterator[str]:
    record = cell.record
    name = clean(record.id)
    outcomes = [case.outcome for case in cell.tests.values()]
    errors = int(record.status != "tested")
    yield (
        f'<testsuite name={quoteattr(name)} tests="{len(outcomes) + errors}" '
        f'failures="{outcomes.count("failed")}" errors="{errors}" '
        f'skipped="{outcomes.count("skipped")}" '
        f'time="{sum(case.seconds for case in cell.tests.values()):.3f}">\n<properties>'
    )
    for axis, value in record.axes.items():
        yield f"<property name={quoteattr(clean(axis))} value={quoteattr(clean(value))}/>"
    yield "</properties>\n"
    if errors:  # An empty suite would look like one that passed.
        yield (
            f'<testcase classname={quoteattr(name)} name="cell">'
            f'<error message="{STATUS_WORDS[record.status]}">{escape(clean(record.cause))}</error>'
            "</testcase>\n"
        )
    for test, case in cell.tests.items():
        classname, separator, test_name = clean(test).partition("::")
        # GitLab and Jenkins merge cases with the same class and name, so the class names the cell.
        owner = f"{name}.{classname}" if separator else name
        yield (
            f"<testcase classname={quoteattr(owner)} name={quoteattr(test_name or classname)} "
            f'time="{case.seconds:.3f}">{_outcome(case, clean)}</testcase>\n'
        )
    yield "</testsuite>\n"


def _outcome(case: CaseResult, clean: Cleaner) -> str:
    if case.outcome == "passed":
        return ""
    element = _ELEMENTS[case.outcome]
    message = quoteattr(clean(case.message)[:_LONGEST_MESSAGE])
    detail = escape(last_characters(clean(case.detail), _LONGEST_DETAIL))
    return f"<{element} message={message}>{detail}</{element}>"
