"""The peer in matrix.py: the noxfile that a careful maintainer would write without torchmatrix.

Environments are reused, sessions run in parallel, and each keeps its own build folder, so that
ninja recompiles only what has changed.
"""

import json
import os
import shutil
from pathlib import Path

import nox

CELLS = json.loads(os.environ["CELLS"])


@nox.session(venv_backend="uv", reuse_venv=True, allow_parallel=True)
@nox.parametrize("cell", list(CELLS.values()), ids=list(CELLS))
def cell(session: nox.Session, cell: dict) -> None:
    home = Path(session.virtualenv.location)
    (override := home / "override.txt").write_text(f"nvidia-cudnn-cu12=={cell['cudnn']}")
    packages = (f"torch=={cell['torch']}", "pytest", "numpy", "setuptools", "wheel", "ninja")
    session.install(*packages, "--override", str(override))

    library = shutil.copytree("library", home / "library", dirs_exist_ok=True)
    options = ("--no-build-isolation", "--no-deps", "--reinstall")
    session.install(*options, str(library), env=cell["build"])
    session.run("pytest", "-q", f"--junitxml={home}/junit.xml", *session.posargs, env=cell["test"])
