"""What a build depends on in the checkout.

The library's own files always count. A test, or a file in a folder beside the library, counts only
if the build has read it. So do git's commit and tags.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from torchmatrix import cache
from torchmatrix.model.errors import UnavailableError
from torchmatrix.model.orders import BuildOrder
from torchmatrix.project.checkout import Checkout
from torchmatrix.project.kinds import is_code, is_compiled, is_in_package, is_rarely_built
from torchmatrix.system import git
from torchmatrix.system.files import checksum, real_name, storable_name

GIT = "git's commit, tags or index"
_TEST_OUTPUT = re.compile(r"(coverage|junit)[^/]*\.(xml|json|lcov)|\.coverage\.[^/]*|htmlcov/.*")


class CheckoutInputs:
    """Files go by their path from the library's folder, and a listing by its folder's and a `/`."""

    def __init__(self, checkout: Checkout, order: BuildOrder) -> None:
        self._checkout = checkout
        self._order = order
        self._stamps = {file: _stamp(file) for file in checkout.files}
        self._git_state: str | None = None
        self.own = set(filter(self._is_own, checkout.library_files))

    def of_own_files(self) -> dict[str, str]:
        digests = {self.name(file): checksum(file) for file in self.own}
        for link in self._checkout.links:
            digests[self.name(link)] = storable_name(str(link.readlink()))
        # A glob may pick up a new one, wherever it is.
        others = [
            self.name(f) for f in self._checkout.files if is_compiled(f) and f not in self.own
        ]
        return digests | {"the list of source files": cache.digest(others)}

    def state_as_built(
        self, read: set[Path], filled: list[Path], has_asked_git: bool
    ) -> dict[str, str]:
        """Return what a build that read these files depends on, besides the library's own.

        It has written into the empty folders that are `filled`, and so needs them to exist.
        What has been edited since it was copied gets a state that no later run will find.
        """
        names = {GIT} if has_asked_git else set()
        names.update(map(self.name, filled))
        for file in read - self.own:
            names.add(self.name(file))
            if sibling := self._checkout.sibling_holding(file):
                names.add(f"{self.name(sibling)}/")
                # What made this file, or what make merely takes the date of, is not read.
                if file in self._checkout.ignored or file.name == "Makefile":
                    names.update(map(self.name, filter(is_code, self._files_under(sibling))))
        state = self.state_of(sorted(names))
        return state | {self.name(file): uuid4().hex for file in self._changed(read - self.own)}

    def state_of(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self._state(name) for name in names}

    def check_unchanged(self, files: set[Path]) -> None:
        if changed := self._changed(files):
            raise UnavailableError(f"{changed[0]} changed while it was being copied. Run again.")

    def _changed(self, files: set[Path]) -> list[Path]:
        return [file for file in files if _stamp(file) != self._stamps[file]]

    def name(self, path: Path) -> str:
        return storable_name(os.path.relpath(path, self._checkout.library))

    def git_state(self) -> str:
        """The first answer stands, since a commit may be made while a build runs."""
        if self._git_state is None:
            states = [git.version_state(each) for each in self._checkout.repositories]
            self._git_state = cache.digest(states)
        return self._git_state

    def _state(self, name: str) -> str:
        if name == GIT:
            return self.git_state()
        path = Path(os.path.normpath(self._checkout.library / real_name(name)))
        if name.endswith("/"):
            return cache.digest([self.name(file) for file in self._files_under(path)])
        if path.is_dir():
            return "a folder"
        return checksum(path) if path.is_file() else ""

    def _is_own(self, file: Path) -> bool:
        order = self._order
        if file == order.config_file or is_rarely_built(file, order.folder, order.test_paths):
            return False
        if _TEST_OUTPUT.fullmatch(self.name(file)):
            return False
        return file not in self._checkout.ignored or is_in_package(file)

    def _files_under(self, folder: Path) -> list[Path]:
        return [file for file in self._checkout.files if file.is_relative_to(folder)]


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_ctime_ns
