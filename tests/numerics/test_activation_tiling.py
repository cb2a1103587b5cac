"""The activations on each side of every size at which the CUDA kernels divide a matrix anew.

Where an edge depends on the number of multiprocessors, it is that of a GPU with 132.
"""

import pytest
import torch
from numerics import cases
from numerics.sizes import Size, over

pytestmark = pytest.mark.gpu

both_forms = pytest.mark.parametrize("activation", ["gelu", "swiglu"])


@pytest.fixture
def device():
    return "cuda"


@over(
    # Up to 32 to 256 rows, by the op and the width, backward needs no second launch.
    *(
        Size(rows, 37, extra)
        for rows in (1, 2, 17, 32, 33, 64, 65, 128, 129, 256, 257)
        for extra in (0, 1, 2)
    ),
    *(Size(131, packs, extra) for packs, extra in ((0, 1), (0, 3), (1, 0), (3, 0))),
)
@both_forms
def test_few_rows(check, activation, size, dtype):
    check(cases.bias_activation(activation, size.shape(dtype)), dtype)


@over(
    *(Size(rows, 129) for rows in (1001, 2001)),  # a thread takes two rows, then four
    *(Size(rows, 129, 1) for rows in (131, 261, 521, 1031, 2061)),  # up to 16 single elements
    *(Size(rows, 129, 2) for rows in (131, 1031, 2061)),  # or pairs of 16-bit elements
    Size(300001, 1),  # most of a block's threads share one column
)
@both_forms
def test_threads_that_take_several_rows(check, activation, size, dtype):
    check(cases.bias_activation(activation, size.shape(dtype)), dtype)


@pytest.mark.parametrize(
    "shape",
    [
        (15, 77),  # too few rows to put any side by side
        (16, 77),
        *((rows, 77) for rows in (16383, 16384, 16385)),  # 128 side by side, and the last few
        (5001, 78),
        (16, 1056),  # the largest matrix that goes in small pieces though it is not ragged
        (17, 1056),
        (700001, 3),
    ],
    ids="{0[0]}x{0[1]}".format,
)
@both_forms
def test_ragged_rows_side_by_side(check, activation, shape, dtype):
    check(cases.bias_activation(activation, shape), dtype)


@pytest.mark.parametrize("activation", ["relu", "geglu"])
def test_threads_that_take_two_steps(check, activation):
    check(cases.bias_activation(activation, (8501, 4096)), torch.float32)


@over(Size(17, 37), Size(129, 37, 1))
@both_forms
def test_no_bias(check, activation, size, dtype):
    check(cases.bias_activation(activation, size.shape(dtype), bias=False), dtype)
