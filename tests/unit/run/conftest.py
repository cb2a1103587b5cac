import os
import sys

import pytest

from torchmatrix.model.environment import Environment
from torchmatrix.system import process


@pytest.fixture
def environment():
    """This interpreter. It has pytest and no torch, so its processes start quickly."""
    variables = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return Environment(
        backend="host", python=sys.executable, launch=process.launch, variables=variables
    )


@pytest.fixture(autouse=True)
def _shared_bytecode(monkeypatch, tmp_path_factory, _isolated):
    monkeypatch.setenv("TORCHMATRIX_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
