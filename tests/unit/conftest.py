import pytest
from support.index_server import serve_index
from support.isolation import isolate


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("machine")
    isolate(monkeypatch, folder)
    monkeypatch.setenv("TORCHMATRIX_CACHE_DIR", str(folder / "cache"))


@pytest.fixture
def index(monkeypatch):
    """The default index, on loopback, with the real metadata of a few releases."""
    with serve_index() as served:
        for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_CACHE_DIR"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("UV_DEFAULT_INDEX", served.url)
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        served.publish_torch("2.3.0", "12.1", "8.9.2.26", pythons=range(9, 15))
        served.publish_torch("2.7.0", "12.6", "9.5.1.17")
        served.publish_torch("2.7.1", "12.6", "9.5.1.17")
        served.publish_torch("2.10.0", "12.8", "9.10.2.21")
        served.publish_torch("2.11.0", "13.0", "9.19.0.56")
        for cudnn in ("9.0.0.312", "9.0.0.312.post1", "9.7.0.66", "9.7.1.26", "9.8.0.87"):
            served.publish("nvidia-cudnn-cu12", cudnn)
        yield served
