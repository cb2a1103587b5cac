"""Makes every Python that a test starts import the built library, not its source folder."""

import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

importlib.import_module("torchmatrix_cell.imports").prefer_build(os.environ.get("TORCHMATRIX_SITE"))

# This file hides the interpreter's own, if it has one.
_elsewhere = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
_hidden = PathFinder.find_spec("sitecustomize", _elsewhere)
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
