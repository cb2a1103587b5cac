"""The fast path: lifts the tests that simply passed out of a file, before it is parsed."""

import re
from collections.abc import Callable
from sys import intern
from typing import TypeVar

from torchmatrix.model.results import CaseResult
from torchmatrix.results.cases import case_id, read_comparisons, read_seconds
from torchmatrix.results.xml_input import closed_elements

_LITERAL = r'[^"&<\x00-\x1f]*'
_PLAIN_PASS = re.compile(
    r'<testcase (classname="[^"]*" name="[^"]+"|name="[^"]+" classname="[^"]*")'
    r'(?: file="[^"]*" line="\d*")?(?: time="([\d.,]*)")?'
    r"(?: ?/>|>\s*(?:<properties>"
    rf'((?:\s*<property name="{_LITERAL}" value="{_LITERAL}" ?/>)+)'
    r"\s*</properties>\s*)?</testcase>)"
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


class PlainPasses:
    """Serves all files of a run, so that they share their ids and results in memory."""

    def __init__(self) -> None:
        self._ids = _Memo(_id)
        self._by_time = _Memo(lambda time: CaseResult("passed", read_seconds(time or "")))

    def lift(self, text: str) -> tuple[list[str], list[CaseResult], str]:
        """Return the plain passes' ids and results, and the text that is left to parse."""
        # Outside comments, CDATA and processing instructions, `<` always opens a real element.
        if "<!" in text or text.find("<?", 1) > 0:
            return [], [], text
        pieces = _PLAIN_PASS.split(text)
        ids = list(map(self._ids.__getitem__, pieces[1::4]))
        results = list(map(self._by_time.__getitem__, pieces[2::4]))
        if any(properties := pieces[3::4]):
            results = list(map(_with_comparisons, results, properties))
        return ids, results, "".join(pieces[::4])


def _id(attributes: str) -> str:
    if _NEEDS_PARSER.search(attributes):
        [(element, _)] = closed_elements(f"<testcase {attributes}/>")
        return intern(case_id(element))
    _, classname, _, name, _ = attributes.split('"')
    return intern(f"{classname}::{name}" if classname else name)


def _with_comparisons(result: CaseResult, properties: str | None) -> CaseResult:
    if not properties:
        return result
    quoted = properties.split('"')
    comparisons = read_comparisons(zip(quoted[1::4], quoted[3::4], strict=True))
    return CaseResult("passed", result.seconds, "", "", comparisons)
