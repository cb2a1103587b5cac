import pytest
from integration.github_server import serving

from torchmatrix.publish.github import GitHub


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as server:
        yield server


@pytest.fixture
def waits():
    """The seconds that the client asked to sleep, in place of sleeping."""
    return []


@pytest.fixture
def connect(server, waits):
    def connect(**variables):
        return GitHub(server.variables | variables, "pull-requests: write", print, waits.append)

    return connect
