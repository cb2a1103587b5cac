"""The tested project's folders: their files, their digest, and how the library is built."""

import hashlib
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from torchmatrix.model.config import Config
from torchmatrix.model.errors import UsageError
from torchmatrix.model.record import Record
from torchmatrix.system import cache
from torchmatrix.system.run_folder import RUN_FILE

PYTEST_SETTINGS = ("pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")

_LEFTOVER = re.compile(
    r"\.git|\.nox|\.tox|\.hypothesis|\.coverage|__pycache__|.*\.egg-info"
    r"|.*\.(pyc|o)|.*\.(cpython-[\w-]+|abi3)\.so"
)
_OUTPUT_FOLDERS = ("build", "dist", "reports")
_NOT_SOURCE_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_LEGACY_BACKEND = "setuptools.build_meta:__legacy__"


class Packaging(Record, frozen=True):
    """What the library's pyproject.toml says."""

    backend: str
    backend_path: tuple[str, ...]
    requires: tuple[str, ...]
    """What it needs to build and to run."""


def read_packaging(library: Path) -> Packaging:
    path = library / "pyproject.toml"
    try:
        project = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    system = project.get("build-system", {})
    return Packaging(
        backend=system.get("build-backend", _LEGACY_BACKEND),
        backend_path=tuple(system.get("backend-path", ())),
        requires=(*system.get("requires", ()), *project.get("project", {}).get("dependencies", ())),
    )


def test_root(config: Config) -> Path:
    """pytest's working and root folder: the config's, unless the tests lie outside it."""
    common = Path(os.path.commonpath(config.test_paths))
    if common.is_relative_to(config.folder):
        return config.folder
    folders = [folder for folder in (common, *common.parents) if folder.is_dir()]
    markers = (*PYTEST_SETTINGS, "setup.py", ".git")
    marked = (folder for folder in folders if any((folder / name).exists() for name in markers))
    return next(marked, folders[0])


def source_files(top: Path) -> list[Path]:
    """List a folder's files, less version control, environments and what builds left there."""
    return sorted(_walk(top, top, frozenset())) if top.is_dir() else [top]


def content_digest(top: Path, files: list[Path]) -> str:
    return cache.digest([(os.path.relpath(path, top), _file_digest(path)) for path in files])


def source_digest(config: Config) -> str:
    """Digest the library, the tests, and the files above the tests that pytest reads."""
    root, library = test_root(config), config.library_folder
    files = [
        file for top in filter(None, [library, *config.test_paths]) for file in source_files(top)
    ]
    above = {
        folder
        for path in config.test_paths
        for folder in path.parents
        if folder.is_relative_to(root)
    }
    settings = (folder / name for folder in above for name in ("conftest.py", *PYTEST_SETTINGS))
    return content_digest(root, sorted({*files, *filter(Path.is_file, settings)}))


def compiles_cuda(config: Config) -> bool:
    library = config.library_folder
    return bool(library and library.is_dir() and has_cuda_sources(source_files(library)))


def has_cuda_sources(files: list[Path]) -> bool:
    return any(path.suffix == ".cu" for path in files)


def _walk(folder: Path, top: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above or real == cache.root():
        return
    for path in folder.iterdir():
        if _LEFTOVER.fullmatch(path.name):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not _is_output(path, top):
            yield from _walk(path, top, above | {real})


def _is_output(folder: Path, top: Path) -> bool:
    return (
        (folder.parent == top and folder.name in _OUTPUT_FOLDERS)
        or any((folder / marker).exists() for marker in _NOT_SOURCE_MARKERS)
        or _is_run_folder(folder)
    )


def _is_run_folder(folder: Path) -> bool:
    record = folder / RUN_FILE
    return record.is_file() and b'"policy"' in record.read_bytes()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
