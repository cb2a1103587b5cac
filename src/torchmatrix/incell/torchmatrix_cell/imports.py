"""Makes the built library win over its source folder, whatever is put on `sys.path` later."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType


class _BuildFinder:
    def __init__(self, site: str) -> None:
        self._site = site

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # A wheel may ship its tests by accident; the ones to run are the source folder's.
        if name.partition(".")[0] in ("test", "tests", "conftest"):
            return None
        # By its own folder, so that a module of a namespace package is found too.
        folder = Path(self._site, *name.split(".")[:-1])
        spec = PathFinder.find_spec(name, [str(folder)]) if folder.is_dir() else None
        return spec if spec and spec.loader else None


def prefer_build(site: str | None) -> None:
    if site:
        sys.meta_path.insert(0, _BuildFinder(site))
