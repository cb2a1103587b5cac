import pytest
import torch
from numerics.axes import DTYPES
from numerics.judge import judge


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs CUDA kernels, and skips where there is no GPU")


def pytest_collection_modifyitems(items):
    if not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no GPU"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=DTYPES)
def dtype(request):
    return DTYPES[request.param]


@pytest.fixture
def check(device, record_error):
    """``check(case, dtype)`` holds a case's outputs and gradients to their bounds."""
    return lambda case, dtype, **options: judge(case, device, dtype, record_error, **options)
