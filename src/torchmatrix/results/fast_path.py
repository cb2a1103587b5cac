"""Lifts the tests that simply passed or were skipped out of a file, before it is parsed."""

import re
from collections.abc import Callable
from itertools import compress, count
from sys import intern
from typing import TypeVar

from msgspec.structs import replace

from torchmatrix.model.results import RECORD_PREFIX, CaseResult, Comparison
from torchmatrix.results.cases import case_id, read_case, read_comparisons, read_seconds
from torchmatrix.results.xml_input import closed_elements

_LITERAL = r'[^"&<\x00-\x1f]*'
_PLAIN_CASE = re.compile(
    r'<testcase (classname="[^"]+" name="[^"]+"|name="[^"]+" classname="[^"]+")'
    r'(?: file="[^"]*" line="\d*")?(?: time="([\d.,]*)")?'
    r"(?: ?/>|>\s*+(?:"
    r"(<skipped\b[^<>]*(?:/>|(?<!/)>[^<]*</skipped>))"
    rf'|<properties>((?:\s*<property name="{_LITERAL}" value="{_LITERAL}" ?/>)+)\s*</properties>'
    r")?\s*</testcase>)"
)
_ONE_RECORD = re.compile(
    rf'\s*<property name="{re.escape(RECORD_PREFIX)}([^"]*)" '
    r'value="error=([^"\s]+) bound=([^"\s]+)(?: worst=([^"]*))?" ?/>'
)
_NEEDS_PARSER = re.compile(r"^name|[&<\x00-\x1f]")

_Value = TypeVar("_Value")


class _Memo(dict[str, _Value]):
    """A cache whose hits run no Python code, which matters at a million tests."""

    def __init__(self, compute: Callable[[str], _Value]) -> None:
        self._compute = compute

    def __missing__(self, key: str) -> _Value:
        value = self[key] = self._compute(key)
        return value


class FastPath:
    """Serves all files of a run, so that they share their ids and results in memory."""

    def __init__(self) -> None:
        self._ids = _Memo(_id)
        self._by_time = _Memo(lambda time: CaseResult("passed", read_seconds(time or "")))
        self._skips = _Memo(_skip)

    def lift(self, text: str) -> tuple[list[str], list[CaseResult], str]:
        """Return the plain tests' ids and results, and the text that is left to parse."""
        pieces = _PLAIN_CASE.split(text)
        between, names, times, skips, properties = (pieces[start::5] for start in range(5))
        rest = "".join(between)
        # Outside comments, CDATA and processing instructions, `<` always opens a real element.
        if "<!" in rest or rest.find("<?", 1) > 0:
            return [], [], text
        results = list(map(self._by_time.__getitem__, times))
        for index in compress(count(), skips):
            results[index] = replace(self._skips[skips[index]], seconds=results[index].seconds)
        for index in compress(count(), properties):
            comparisons = _comparisons(properties[index])
            results[index] = CaseResult("passed", results[index].seconds, "", "", comparisons)
        return list(map(self._ids.__getitem__, names)), results, rest


def _id(attributes: str) -> str:
    if _NEEDS_PARSER.search(attributes):
        [(element, _)] = closed_elements(f"<testcase {attributes}/>")
        return intern(case_id(element))
    _, classname, _, name, _ = attributes.split('"')
    return intern(f"{classname}::{name}")


def _comparisons(properties: str) -> tuple[Comparison, ...]:
    if found := _ONE_RECORD.fullmatch(properties):
        name, error, bound, worst = found.groups()
        try:
            return (Comparison(intern(name), float(error), float(bound), worst),)
        except ValueError:
            return ()
    quoted = properties.split('"')
    return read_comparisons(zip(quoted[1::4], quoted[3::4], strict=True))


def _skip(skipped: str) -> CaseResult:
    *_, (element, _) = closed_elements(f"<testcase>{skipped}</testcase>")
    return read_case(element)
