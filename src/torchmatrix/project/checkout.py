"""The files that a build gets: those of the repository, and what git ignores but a build needs."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache as remembered
from pathlib import Path

from torchmatrix import cache
from torchmatrix.model.record import Record
from torchmatrix.project.doubtful import DoubtfulFiles
from torchmatrix.project.kinds import is_compiled
from torchmatrix.project.walking import ends_of_empty_tree, is_leftover, is_output, subfolders, walk
from torchmatrix.system import git


class Checkout(Record, frozen=True):
    top: Path
    library: Path
    files: list[Path]
    ignored: set[Path]
    """Those of the files that git ignores."""
    links: list[Path]
    """Symbolic links that stay inside. What any other link leads to is among the files."""
    repositories: list[Path]
    """The top, if git knows it, and the submodules that are checked out."""
    empty_submodules: list[Path]
    empty_folders: list[Path]
    """git lists none of them, but a build may write into one."""

    @property
    def library_files(self) -> list[Path]:
        return [file for file in self.files if file.is_relative_to(self.library)]

    def sibling_holding(self, file: Path) -> Path | None:
        """Return the folder beside the library, or beside a folder above it, that has this file."""
        for folder in reversed(file.parents):
            if not self.library.is_relative_to(folder):
                return None if folder.is_relative_to(self.library) else folder
        return None


def find_checkout(
    library: Path, project: Path, command: str | None = None, watched: Iterable[Path] = ()
) -> Checkout:
    """`project` is the folder of matrix.toml. What is `watched` is taken, whatever git says."""
    repository = _repository_of(library)
    top = repository or (project if _is_part_of(library, project) else library)
    listing = _Listing(top, library, project, DoubtfulFiles(library, command))
    if repository:
        listing.add_repository(repository)
    else:
        listing.add_folder_outside_git()
    for path in watched:
        if path.is_relative_to(top):
            listing.files.update(walk(path, path) if path.is_dir() else filter(Path.exists, [path]))
    return listing.finish()


def _repository_of(library: Path) -> Path | None:
    """A project that merely lies in someone's repository, as an unpacked download may, has none."""
    top = git.top_level(library)
    if top is None or top == library or git.tracked_files(library):
        return top
    is_new_folder = _is_part_of(library, top) and top != Path.home() and not git.is_ignored(library)
    return top if is_new_folder else None


def _is_part_of(library: Path, top: Path) -> bool:
    lies_in_cache = library.is_relative_to(cache.root()) and cache.root().is_relative_to(top)
    return library.is_relative_to(top) and not lies_in_cache


class _Listing:
    def __init__(self, top: Path, library: Path, project: Path, doubtful: DoubtfulFiles) -> None:
        self.files: set[Path] = set()
        self._top = top
        self._library = library
        self._projects = {top, library, project}
        self._doubtful = doubtful
        self._ignored: set[Path] = set()
        self._links: set[Path] = set()
        self._repositories: list[Path] = []
        self._empty_submodules: list[Path] = []
        self._tracked_folders: set[Path] = set()
        self._is_litter = remembered(self._is_litter_folder)

    def add_repository(self, repository: Path) -> None:
        self._repositories.append(repository)
        tracked = [repository / name for name in dict.fromkeys(git.tracked_files(repository))]
        self._tracked_folders.update(path.parent for path in tracked)
        for path in tracked:
            self._add(path)
        for path in self._less_litter(repository, git.untracked_files(repository)):
            is_own = path.is_relative_to(self._library) or self._library.is_relative_to(path)
            if is_own and not self._is_link_to_data(path):
                self._add(path)
            else:
                self.files.update(self._doubtful.wanted_from(path))
        for path in self._less_litter(repository, _outermost(git.ignored_paths(repository))):
            self._ignored.update(self._doubtful.wanted_from(path))

    def add_folder_outside_git(self) -> None:
        self.files.update(walk(self._library, self._library))
        on_the_way = {self._library, *self._library.parents}
        for folder in self._library.parents:
            if not folder.is_relative_to(self._top):
                break
            for path in self._less_litter(folder, os.listdir(folder)):  # noqa: PTH208
                if path not in on_the_way:
                    self.files.update(self._doubtful.wanted_from(path))

    def finish(self) -> Checkout:
        ignored = self._ignored - self.files
        if any(map(is_compiled, self.files)):
            ignored -= self._doubtful.maybe_earlier_builds
        self.files |= ignored
        links = self._settle_links() if self._links else []
        return Checkout(
            self._top,
            self._library,
            sorted(self.files),
            ignored,
            links,
            self._repositories,
            self._empty_submodules,
            sorted(self._empty_folders()),
        )

    def _empty_folders(self) -> Iterator[Path]:
        """Not one whose files were left out, since a build could take it for complete."""
        filled = {self._top}
        for folder in {file.parent for file in self.files}:
            while folder not in filled:
                filled.add(folder)
                folder = folder.parent
        for folder in filled:
            for inner in subfolders(folder) - filled:
                with suppress(OSError):  # someone else's, or one that a running test has removed
                    if not self._is_litter(inner):
                        yield from ends_of_empty_tree(inner)

    def _settle_links(self) -> list[Path]:
        """Return those that work in a copy. Add the files behind the others."""
        present = {place for file in self.files for place in (file, *file.parents)}
        kept = []
        for link in sorted(self._links):
            if self._stays_inside(link) and (not link.exists() or link.resolve() in present):
                kept.append(link)
            elif link.exists():
                self.files.update(walk(link, link) if link.is_dir() else [link])
        # A watched path may lead through one of them.
        self.files = {file for file in self.files if not any(map(file.is_relative_to, kept))}
        return kept

    def _stays_inside(self, link: Path) -> bool:
        """Through any other link, a build could write to the user's own files."""
        target = link.readlink()
        from_top = os.path.normpath(link.parent.relative_to(self._top) / target)
        return not target.is_absolute() and not from_top.startswith("..")

    def _is_link_to_data(self, path: Path) -> bool:
        """git's `data/` does not match a link, so a data set that is linked in looks new."""
        return path.is_symlink() and path.is_dir() and not path.resolve().is_relative_to(self._top)

    def _add(self, path: Path) -> None:
        if path.is_symlink():
            self._links.add(path)
        elif path.is_file():
            self.files.add(path)
        elif (path / ".git").exists() and git.top_level(path) == path:
            self.add_repository(path)
        elif path.is_dir():  # a submodule that is not checked out, or was filled by other means
            self._empty_submodules.append(path)
            self.files.update(walk(path, path))

    def _less_litter(self, folder: Path, names: Iterable[str]) -> Iterator[Path]:
        for name in names:
            path = folder / name
            with suppress(PermissionError):
                is_litter = self._is_litter(path if path.is_dir() else path.parent)
                if not (is_litter or is_leftover(path)):
                    yield path

    def _is_litter_folder(self, folder: Path) -> bool:
        if folder in (self._top, self._library):
            return False
        if folder == cache.root() or is_leftover(folder) or self._is_litter(folder.parent):
            return True
        is_named_as_output = folder.parent in self._projects and folder not in self._tracked_folders
        return is_output(folder, folder.parent if is_named_as_output else folder)


def _outermost(names: list[str]) -> list[str]:
    """git lists both a folder and its files, where it is these that a pattern matches."""
    kept: list[str] = []
    for name in sorted(names):
        if not (kept and kept[-1].endswith("/") and name.startswith(kept[-1])):
            kept.append(name)
    return kept
