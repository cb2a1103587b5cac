"""Puts compiler.py, and so ccache, in front of this cell's compilers for any build system."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import marshal
import os
import shlex
import shutil
import sys
import sysconfig
from collections import defaultdict
from pathlib import Path

from .toolchain import cuda_home, gcc_version, nvcc_version, wheel_folders

_HOST_COMPILERS = ("cc", "gcc", "c++", "g++")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")


def use_ccache(work: Path) -> None:
    """`work` is an empty folder beside the sources, at the same place in every build."""
    ccache = shutil.which("ccache")
    if not ccache:
        return
    home, stand_ins, toolkit = cuda_home(), work / "bin", work / "toolkit"
    settings = work / "compiler.settings"
    described = {
        "ccache": ccache,
        "scratch": str(work.parent),
        "stand_ins": str(stand_ins),
        "toolkit": [str(toolkit), str(home)],
        "links": _link_headers(work / "headers", home),
        "gcc": f"{os.path.realpath(shutil.which('c++') or '')} {gcc_version()}",
        "nvcc": f"{home and home.resolve()} {nvcc_version()}",
        "namesakes": _namesake_headers(home),
    }
    settings.write_bytes(marshal.dumps(described))

    for name in _HOST_COMPILERS:
        if compiler := shutil.which(name):
            _write_stand_in(stand_ins / name, settings, compiler)
    if home and nvcc_version():
        # setuptools builds call $CUDA_HOME/bin/nvcc, and CMake its launcher.
        _write_stand_in(toolkit / "bin/nvcc", settings, str(home / "bin/nvcc"))
        _write_stand_in(work / "launcher", settings)
        for path in [*home.iterdir(), *(home / "bin").iterdir()]:
            if not os.path.lexists(link := toolkit / path.relative_to(home)):
                link.symlink_to(path)
        os.environ["CUDA_HOME"] = str(toolkit)
        os.environ.setdefault("CMAKE_CUDA_COMPILER_LAUNCHER", str(work / "launcher"))
    os.environ.update(
        PATH=os.pathsep.join([str(stand_ins), os.environ["PATH"]]),
        TORCH_NO_COMPILER_WRAPPER="1",  # or torch would put ccache in front of the stand-ins
        CCACHE_BASEDIR=str(work.parent),
        CCACHE_NOHASHDIR="1",
        CCACHE_COMPILERCHECK="content",
        # Installing a sibling environment hard-links these headers, which changes their ctime.
        CCACHE_SLOPPINESS="include_file_ctime",
    )


def _write_stand_in(path: Path, settings: Path, *compiler: str) -> None:
    script = Path(__file__).with_name("compiler.py")
    command = shlex.join([sys.executable, "-I", "-S", str(script), str(settings), *compiler])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
    path.chmod(0o755)


def _link_headers(folder: Path, home: Path | None) -> dict[str, str]:
    """Link each place that headers come from. Return the links by real path, longest first."""
    places = {
        "environment": Path(sys.prefix),
        "packages": Path(sysconfig.get_path("platlib")),
        "python": Path(sysconfig.get_path("include")),
        "cuda": home,
    }
    torch = importlib.util.find_spec("torch")
    if torch and torch.origin:  # by version, so that two torches don't wait for each other
        places[f"torch-{importlib.metadata.version('torch')}"] = Path(torch.origin).parent
    folder.mkdir()
    links = {str(folder.parent): str(folder.parent)}
    for name, place in places.items():
        if place:
            (folder / name).symlink_to(place)
            links[str(place)] = str(folder / name)
    return dict(sorted(links.items(), key=lambda link: -len(link[0])))


def _namesake_headers(home: Path | None) -> list[str]:
    """ccache checks the headers that were read, and can't see a new one that now hides another."""
    by_name = defaultdict(list)
    for path in Path().rglob("*"):
        if path.suffix in _HEADERS:
            by_name[path.name].append(str(path))
    outside = [
        Path("/usr/include"),
        *wheel_folders("include"),
        *([home / "include"] if home else []),
    ]
    taken = {path.name for folder in outside for path in folder.glob("*")}
    return sorted(
        path for name, paths in by_name.items() if paths[1:] or name in taken for path in paths
    )
