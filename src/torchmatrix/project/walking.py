"""Lists a folder's files where git can't be asked, less what tools leave behind."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torchmatrix import cache
from torchmatrix.runfolder.layout import is_run_or_bundle

_LEFTOVER = re.compile(
    r"\.git|\.nox|\.tox|\.hypothesis|\.coverage|__pycache__|.*\.egg-info"
    r"|.*\.(pyc|o|log)|(nohup|slurm-[\d_]+)\.out|.*\.(cpython-[\w-]+|abi3)\.so"
)
_OUTPUT_FOLDERS = ("build", "dist", "reports")
_NOT_SOURCE_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def source_files(top: Path) -> list[Path]:
    """List a folder's files, less version control, environments and what builds left there."""
    return sorted(walk(top, top)) if top.is_dir() else [top]


def walk(folder: Path, top: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """`top` is the project's folder, in which names such as `build` mean output."""
    real = folder.resolve()
    if real in above or real == cache.root():
        return
    for path in folder.iterdir():
        if is_leftover(path):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not is_output(path, top):
            yield from walk(path, top, above | {real})


def subfolders(folder: Path) -> set[Path]:
    """Links are left out. A folder that can't be listed has none."""
    with suppress(OSError), os.scandir(folder) as entries:
        return {Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)}
    return set()


def ends_of_empty_tree(folder: Path) -> list[Path]:
    """List the innermost folders, or nothing if there is a file. That ends the search at once."""
    ends = []
    with os.scandir(folder) as entries:
        for entry in entries:
            inner = entry.is_dir(follow_symlinks=False) and ends_of_empty_tree(Path(entry))
            if not inner:
                return []
            ends += inner
    return ends or [folder]


def is_leftover(path: Path) -> bool:
    return bool(_LEFTOVER.fullmatch(path.name))


def is_output(folder: Path, top: Path) -> bool:
    return (
        (folder.parent == top and folder.name in _OUTPUT_FOLDERS)
        or any((folder / marker).exists() for marker in _NOT_SOURCE_MARKERS)
        or is_run_or_bundle(folder)
    )
