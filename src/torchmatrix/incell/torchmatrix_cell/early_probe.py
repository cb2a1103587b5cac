"""Probes a wheel in the process that has just built it, and so saves importing torch again."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from types import ModuleType
from zipfile import ZipFile

from .imports import prefer_build
from .probe import probe

_PATIENCE_SECONDS = 10


class EarlyProbe:
    """Make it before the build, whose changes to this process it must undo."""

    def __init__(self, work: Path, module: str | None) -> None:
        self._work = work
        self._module = module
        self._source = f"{Path.cwd()}/"
        self._variables = dict(os.environ)
        self._search_path = sys.path[1:]

    def run(self, wheel: Path) -> None:
        """Leave `observation.json` if all goes well. A failure is for the real probe to tell."""
        if "torch" not in sys.modules:
            return
        try:
            child = os.fork()
        except OSError:
            return
        if child:
            os.waitpid(child, 0)
            return
        try:
            signal.alarm(_PATIENCE_SECONDS)
            self._probe(wheel)
        finally:
            os._exit(0)

    def _probe(self, wheel: Path) -> None:
        site, draft = self._work / "site", self._work / "draft.json"
        with ZipFile(wheel) as archive:
            archive.extractall(site)
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, 1)
        os.dup2(silence, 2)
        self._undo_build()
        sys.path.insert(0, str(site))
        prefer_build(str(site))
        probe(draft, str(site), self._module)
        draft.rename(self._work / "observation.json")

    def _undo_build(self) -> None:
        # What setup.py took from the sources, or from setuptools' own copies, tests may not find.
        for name, place in [(name, _place(module)) for name, module in list(sys.modules.items())]:
            if place.startswith(self._source) or "/setuptools/_vendor/" in place:
                del sys.modules[name]
        sys.path[:] = self._search_path
        os.environ.clear()
        os.environ.update(self._variables)
        os.chdir(self._work)


def _place(module: ModuleType) -> str:
    """Return a module's file, or the folder of a namespace package."""
    spec = getattr(module, "__spec__", None)
    return spec.origin or next(iter(spec.submodule_search_locations or ()), "") if spec else ""
