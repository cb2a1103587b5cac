"""Reads one JUnit file."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from sys import intern
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from torchmatrix.model.results import CaseResult
from torchmatrix.results.cases import case_id, combined, read_case, read_suite_error
from torchmatrix.results.fast_path import FastPath
from torchmatrix.results.xml_input import UnreadableError, closed_elements, read_text

_SUITES = ("testsuites", "testsuite")
_PYTEST_SUITE = ["name", "errors", "failures", "skipped", "tests", "time", "timestamp", "hostname"]
_ADDRESS = re.compile(r"(?<=at )0x[\da-fA-F]{6,16}\b|\b0x(?!7f{11})[5-7][\da-f]{11}\b")
_RERUN_MESSAGE = "Failed, then passed on a rerun; the file does not keep the failure."


class OtherFormatError(UnreadableError):
    """The file is XML, but not JUnit."""

    def __init__(self, root: str) -> None:
        super().__init__(f"is not JUnit: its root is <{root}>, not <testsuites> or <testsuite>")
        self.root = root


@dataclass
class JUnitFile:
    tests: dict[str, CaseResult] = field(default_factory=dict)
    interrupted: bool = False
    from_pytest: bool = False
    claims_tests: bool = False
    claims_failures: bool = False
    passed_again: set[str] = field(default_factory=set)

    def add(self, test: str, result: CaseResult) -> None:
        if earlier := self.tests.get(test):
            if earlier.outcome == result.outcome == "passed":
                self.passed_again.add(test)
            result = combined(earlier, result)
        self.tests[test] = result


def read_junit(path: Path, fast_path: FastPath) -> JUnitFile:
    text = read_text(path)
    try:
        file = _read_quickly(text, fast_path)
    except UnreadableError:
        file = _read_elements(text, JUnitFile())  # Gives the error's true line and column.
    ids = "\n".join(file.tests)
    has_addresses = "0x" in ids and _ADDRESS.search(ids)
    if has_addresses:  # They are numbered in the order of the file, which the fast path loses.
        file = _read_elements(text, JUnitFile())
    # pytest-rerunfailures writes each failed attempt as one more pass.
    for test in file.passed_again if file.from_pytest else ():
        if (result := file.tests[test]).outcome == "passed":
            file.tests[test] = replace(result, outcome="flaky", message=_RERUN_MESSAGE)
    if has_addresses:
        file.tests = _without_addresses(file.tests)
    return file


def _read_quickly(text: str, fast_path: FastPath) -> JUnitFile:
    ids, results, rest = fast_path.lift(text)
    file = JUnitFile(dict(zip(ids, results, strict=True)))
    if len(file.tests) < len(ids):
        file = JUnitFile()
        for test, result in zip(ids, results, strict=True):
            file.add(test, result)
    return _read_elements(rest, file)


def _read_elements(text: str, file: JUnitFile) -> JUnitFile:
    for element, ancestors in closed_elements(text):
        if (root := (ancestors[0] if ancestors else element).tag) not in _SUITES:
            raise OtherFormatError(root)
        if element.tag == "testcase":
            result = read_case(element)
            if element.get("name") or result.outcome != "passed":
                file.add(intern(case_id(element) or "(unnamed test)"), result)
            else:
                file.interrupted = True
            element.clear()
        elif element.tag in _SUITES:
            _read_header(element, file)
        elif element.tag in ("error", "failure") and ancestors[-1].tag in _SUITES:
            file.add(ancestors[-1].get("name") or "(unnamed suite)", read_suite_error(element))
    return file


def _read_header(suite: Element, file: JUnitFile) -> None:
    def claims(count: str) -> bool:
        return bool(re.fullmatch(r"0*[1-9]\d*", suite.get(count, "")))

    # `junit_suite_name` changes the name, but not which attributes pytest writes, in what order.
    file.from_pytest |= suite.get("name") in ("pytest", "pytest tests")
    file.from_pytest |= list(suite.attrib) == _PYTEST_SUITE
    file.claims_tests |= claims("tests")
    file.claims_failures |= claims("failures") or claims("errors")


def _without_addresses(tests: dict[str, CaseResult]) -> dict[str, CaseResult]:
    """Mask the memory addresses in ids, and number the ids that then look alike."""
    seen: Counter[str] = Counter()
    masked = {}
    for test, result in tests.items():
        stable = _ADDRESS.sub("0x...", test)
        seen[stable] += 1
        masked[stable if seen[stable] == 1 else f"{stable} #{seen[stable]}"] = result
    return masked
