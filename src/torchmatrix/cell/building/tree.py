"""The copy of the checkout that a build runs in, and which of its files the build has read."""

import os
import shutil
from pathlib import Path

from torchmatrix.project.checkout import Checkout
from torchmatrix.project.kinds import is_shared_library
from torchmatrix.system.git_history import lend_history

_LONG_AGO_NS = 631152000 * 10**9  # 1990; a wheel holds no date before 1980
_NEVER_READ_NS = 10**9


class BuildTree:
    """A read shows in a file's access time, whichever program or container made it."""

    def __init__(self, checkout: Checkout, scratch: Path) -> None:
        self.checkout = checkout
        self.top = scratch / "source"
        self.work = scratch / "work"
        """For the in-cell script. With `top`, it is at the same place in every build."""
        self.library = self.copy_of(checkout.library)
        self.git_objects: list[Path] = []
        """The folders outside the copy in which its git finds the history."""
        self._heads: list[Path] = []

    def copy_of(self, path: Path) -> Path:
        return self.top / path.relative_to(self.checkout.top)

    def make(self) -> None:
        for folder in (self.top, self.work):
            shutil.rmtree(folder, ignore_errors=True)
        checkout = self.checkout
        empty = map(self.copy_of, (*checkout.empty_submodules, *checkout.empty_folders))
        for folder in (self.work, self.library, *empty):
            folder.mkdir(parents=True, exist_ok=True)
        for file in checkout.files:
            _copy_file(file, self.copy_of(file))
        for link in checkout.links:
            self.copy_of(link).parent.mkdir(parents=True, exist_ok=True)
            self.copy_of(link).symlink_to(link.readlink())
        self.git_objects = []
        for repository in reversed(checkout.repositories):  # submodules before their parents
            self.git_objects += lend_history(repository, self.copy_of(repository))
        heads = (self.copy_of(each) / ".git/HEAD" for each in checkout.repositories)
        self._heads = list(filter(Path.exists, heads))
        self._canary.write_text("The build reads this.", encoding="utf-8")

    def forget_reads(self) -> None:
        for file in (*map(self.copy_of, self.checkout.files), *self._heads, self._canary):
            os.utime(file, ns=(_NEVER_READ_NS, file.stat().st_mtime_ns))

    @property
    def records_reads(self) -> bool:
        """A file system that is mounted with `noatime` does not."""
        return _was_read(self._canary)

    def files_read(self) -> set[Path]:
        """Return them by their paths in the checkout. Where reads don't show, return all."""
        if not self.records_reads:
            return set(self.checkout.files)
        return {file for file in self.checkout.files if _was_read(self.copy_of(file))}

    def folders_filled(self) -> list[Path]:
        """Return those that were empty, by their paths in the checkout."""
        return [each for each in self.checkout.empty_folders if any(self.copy_of(each).glob("*"))]

    def has_asked_git(self) -> bool:
        return any(_was_read(head) or not self.records_reads for head in self._heads)

    @property
    def _canary(self) -> Path:
        return self.work / "canary"


def _copy_file(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(file, copy)
    copy.chmod(copy.stat().st_mode | 0o200)
    # Else setuptools would ship a developer's own build as current.
    if is_shared_library(copy) or copy.stat().st_mtime_ns < _LONG_AGO_NS:
        os.utime(copy, ns=(_LONG_AGO_NS, _LONG_AGO_NS))


def _was_read(file: Path) -> bool:
    """One that the build has moved or removed may have been."""
    try:
        return file.stat().st_atime_ns != _NEVER_READ_NS
    except OSError:
        return True
