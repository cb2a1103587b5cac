"""Finds the project's tests."""

import re
from pathlib import Path

from torchmatrix.system.manifest import read_ini, read_toml, strings
from torchmatrix.system.project import source_files

_USUAL_FOLDERS = ("tests", "test", "testing")
_COLLECTED = re.compile(r"test_.*\.py|.*_test\.py")
_DEFINES_A_TEST = re.compile(rb"(?m)^\s*(async )?def test")
_OTHER_PEOPLES = re.compile(r"\..*|third_?party|3rdparty|vendor|extern(al)?|node_modules")
_INI_SECTIONS = {"pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}


def find_tests(project: Path, library: Path) -> list[Path]:
    """Return what pytest should be given: its own `testpaths`, or else where the tests lie."""
    for folder in dict.fromkeys((project, library)):
        patterns = [typed.strip("/") for typed in _testpaths(folder)]
        if found := [path for pattern in patterns for path in _expand(folder, pattern)]:
            return found
    files = [path for path in source_files(project) if _is_test(path, project)]
    usual = [folder / name for folder in (project, library) for name in _USUAL_FOLDERS]
    inside = [path for path in files if any(path.is_relative_to(folder) for folder in usual)]
    chosen = inside or files
    tops = [
        # pytest takes a file with another name only if it is named, and the top folder holds more.
        path if path.parent == project or not _COLLECTED.fullmatch(path.name) else _top(path, usual)
        for path in chosen
    ]
    folders = {top for top in tops if top.is_dir()}
    return sorted({top for top in tops if top.is_file() or folders.isdisjoint(top.parents)})


def _top(path: Path, usual: list[Path]) -> Path:
    return next((folder for folder in usual if path.is_relative_to(folder)), path.parent)


def _expand(folder: Path, pattern: str) -> list[Path]:
    found = sorted(folder.glob(pattern)) if "*" in pattern else [folder / pattern]
    return [path for path in found if path.exists()]


def _is_test(path: Path, project: Path) -> bool:
    return (
        bool(_COLLECTED.fullmatch(path.name) or path.name in ("test.py", "tests.py"))
        and not any(map(_OTHER_PEOPLES.fullmatch, path.relative_to(project).parts))
        and bool(_DEFINES_A_TEST.search(path.read_bytes()))
    )


def _testpaths(folder: Path) -> list[str]:
    tool = read_toml(folder / "pyproject.toml").get("tool", {}).get("pytest", {})
    tables = [
        read_toml(folder / "pytest.toml").get("pytest", {}),
        tool,
        tool.get("ini_options", {}),
    ]
    typed = [text for table in tables for text in strings(table.get("testpaths"))]
    for name, section in _INI_SECTIONS.items():
        typed.append(read_ini(folder / name).get(section, "testpaths", fallback=""))
    return [word for text in typed for word in text.split()]
