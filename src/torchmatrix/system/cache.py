"""The cache folder: entries named by their content, made once, and never seen half made."""

import fcntl
import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from platformdirs import user_cache_path

from torchmatrix.model.errors import UnavailableError
from torchmatrix.system import interrupt
from torchmatrix.system.files import write_json

_Value = TypeVar("_Value")
_COMPLETE = ".complete"


def root() -> Path:
    chosen = os.environ.get("TORCHMATRIX_CACHE_DIR")
    return (Path(chosen).expanduser() if chosen else user_cache_path("torchmatrix")).resolve()


def folder(*parts: str) -> Path:
    path = root().joinpath(*parts)
    path.mkdir(parents=True, exist_ok=True)
    return path


def digest(*inputs: object) -> str:
    return hashlib.sha256(msgspec.json.encode(inputs, order="sorted")).hexdigest()[:16]


def remember(
    kind: str, key: str, shape: type[_Value], fetch: Callable[[], _Value], max_age: float
) -> _Value:
    """Return a stored answer while it is fresh, and a stale one when no new one can be had."""
    path = root() / "metadata" / f"{kind}-{key}.json"
    try:
        stored = [msgspec.json.decode(path.read_bytes(), type=shape)]
        if time.time() - path.stat().st_mtime < max_age:
            return stored[0]
    except (OSError, msgspec.DecodeError):
        stored = []
    try:
        value = fetch()
    except UnavailableError:
        if not stored:
            raise
        return stored[0]
    with suppress(OSError):  # a full disk is for the cells to report
        write_json(path, value)
    return value


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Wait until no other run or thread holds this name."""
    with (folder("locks") / name).open("w") as file:
        while not try_lock(file.fileno()):
            interrupt.check()
            time.sleep(interrupt.POLL_SECONDS)
        yield


def try_lock(descriptor: int) -> bool:
    """Take a lock that lasts until the descriptor closes, or its process dies."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def entry(kind: str, key: str, make: Callable[[Path], None]) -> tuple[Path, bool]:
    """Return an entry's folder, and whether `make` had to fill it.

    It is made in place, since environments can't be moved, and marked complete last.
    """
    path = folder(kind) / key
    with locked(f"{kind}-{key}"):
        if (path / _COMPLETE).exists():
            return path, False
        shutil.rmtree(path, ignore_errors=True)
        try:
            path.mkdir()
            make(path)
            (path / _COMPLETE).touch()
        except BaseException:
            shutil.rmtree(path, ignore_errors=True)
            raise
    return path, True


def complete_entries(kind: str) -> list[Path]:
    return [marker.parent for marker in (root() / kind).glob(f"*/{_COMPLETE}")]


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield an empty folder that is removed afterwards, or by the next run after a `kill -9`."""
    path = folder("scratch") / uuid.uuid4().hex[:12]
    with locked("scratch"):
        _remove_abandoned(path.parent)
        path.mkdir(mode=0o700)
        descriptor = os.open(path, os.O_RDONLY)
        try_lock(descriptor)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
        os.close(descriptor)


def _remove_abandoned(parent: Path) -> None:
    for path in parent.iterdir():
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY)
            if try_lock(descriptor):
                shutil.rmtree(path, ignore_errors=True)
            os.close(descriptor)
