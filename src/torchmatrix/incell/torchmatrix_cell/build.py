"""Builds the wheel of the project in the working folder, against this interpreter's torch.

It calls the PEP 517 backend itself, since a cell may have no pip and must install nothing.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from .toolchain import cuda_home, gcc_version, nvcc_version, wheel_folders

MISSING_TOOL = 78
"""The exit status when the cell, not the project, is at fault."""


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("--backend", required=True)
    parser.add_argument("--backend-path", action="append", default=[])
    parser.add_argument("--needs-nvcc", action="store_true")
    args = parser.parse_args()

    if args.needs_nvcc and not nvcc_version():
        _give_up("The library has CUDA sources, and this cell has no nvcc. Set CUDA_HOME.")
    if args.needs_nvcc and not gcc_version():
        _give_up("The library has CUDA sources, and this cell has no C++ compiler.")
    _offer_cuda_libraries(args.out / "lib")
    _use_ccache(args.out / "bin")

    # In place of the working folder, which `python -m` adds and a backend must not see.
    sys.path[:1] = [str(Path(entry).resolve()) for entry in args.backend_path]
    module, _, attributes = args.backend.partition(":")
    try:
        imported = importlib.import_module(module)
    except ModuleNotFoundError as error:
        _give_up(f"The build backend {module} can't be loaded in this cell: {error}.")
    backend = functools.reduce(getattr, filter(None, attributes.split(".")), imported)
    backend.build_wheel(str(args.out))


def _give_up(problem: str) -> NoReturn:
    print(problem, file=sys.stderr)
    sys.exit(MISSING_TOOL)


def _offer_cuda_libraries(links: Path) -> None:
    """Let `#include <cusparse.h>` and `-lcudnn` find what torch itself will load."""
    home = cuda_home()
    if home:
        os.environ["CUDA_HOME"] = str(home)
    links.mkdir()
    for folder in wheel_folders("lib"):
        for library in sorted(folder.glob("lib*.so.*")):
            link = links / (library.name.partition(".so")[0] + ".so")
            if not link.exists():
                link.symlink_to(library)
    _append("LIBRARY_PATH", [links, *([home / "lib64/stubs"] if home else [])])
    # These are searched after -I and -isystem, so the toolkit's own headers come first.
    for name in ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"):
        _append(name, wheel_folders("include"))


def _use_ccache(links: Path) -> None:
    """Put ccache before both compilers under their own names, which works for any build system."""
    ccache = shutil.which("ccache")
    if not ccache:
        return
    links.mkdir()
    for name in ("cc", "gcc", "c++", "g++"):
        if shutil.which(name):
            (links / name).symlink_to(ccache)
    os.environ["CCACHE_NAMESPACE"] = f"nvcc{nvcc_version()}-gcc{gcc_version()}"
    os.environ["PATH"] = os.pathsep.join([str(links), os.environ["PATH"]])
    if "CUDA_HOME" in os.environ:
        os.environ.setdefault("PYTORCH_NVCC", f"{ccache} {os.environ['CUDA_HOME']}/bin/nvcc")
        os.environ.setdefault("CMAKE_CUDA_COMPILER_LAUNCHER", ccache)


def _append(name: str, folders: list[Path]) -> None:
    entries = [*filter(None, [os.environ.get(name)]), *map(str, folders)]
    if entries:
        os.environ[name] = os.pathsep.join(entries)


if __name__ == "__main__":
    main()
