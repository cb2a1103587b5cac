"""The norms on each side of every size at which the CUDA kernels divide a matrix differently.

Where an edge depends on the number of multiprocessors, it is that of a GPU with 132.
"""

import math
from dataclasses import replace

import fusedops
import pytest
import torch
from numerics import cases
from numerics.axes import NORMS
from numerics.judge import assert_same_bits, evaluate
from numerics.plain import Plain
from numerics.sizes import Size, over

pytestmark = pytest.mark.gpu


@pytest.fixture
def device():
    return "cuda"


def norm_case(op, size, dtype, **options):
    shape = size.shape(dtype)
    # Normalising a handful of numbers can leave a gradient that is all cancellation.
    if shape[1] < 8:
        options["eps"] = 1.0
    return cases.norm(op, shape, **options)


# Between them, these two reach both forms of every kernel, with and without a residual.
both_forms = pytest.mark.parametrize("op", ["add_layer_norm", "rms_norm"])

# One size for each way of dividing a matrix.
FEW_ROWS = Size(3, 96)
NARROW = Size(301, 5)
BY_ELEMENT = Size(37, 125, 1)
RAGGED = Size(601, 125, 1)
CLUSTER = Size(129, 5000)
RAGGED_CLUSTER = Size(67, 5000, 1)
BY_COLUMNS = Size(3, 32769)
RAGGED_BY_COLUMNS = Size(3, 32770, 3)  # only backward; forward makes two passes
TWO_PASSES = Size(17, 32769)
SPLIT = (CLUSTER, RAGGED_CLUSTER, BY_COLUMNS, RAGGED_BY_COLUMNS, TWO_PASSES)
EVERY_TILING = (FEW_ROWS, NARROW, BY_ELEMENT, RAGGED, *SPLIT)


@over(
    *(Size(67, packs) for packs in (1, 2, 3, 16, 17)),  # a thread has one pack
    *(Size(12001, packs) for packs in (3, 8, 9)),  # two packs
    Size(17001, 16),
    *(Size(17001, packs) for packs in (17, 33)),  # four packs
    Size(4501, 64),
    Size(4501, 65),  # the first row that needs a whole warp
)
@both_forms
def test_rows_that_share_a_warp(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(
    *(Size(601, 125, extra) for extra in range(1, 8)),  # every place in a pack for a row to start
    *(Size(131, packs, 3) for packs in (0, 1, 2)),  # all edge, and the first with a whole pack
    *(Size(rows, 2100, 1) for rows in (1, 3, 8, 9)),  # around the period of the rows' starts
    Size(9001, 12, 1),  # the widest of many rows that forward moves element by element
    Size(9001, 13, 1),
    Size(601, 129, 1),  # the widest row of one warp
    Size(601, 130, 1),
)
@both_forms
def test_ragged_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(
    # Backward's single launch gives a column a thread for each 8 rows, and ends at 128 rows.
    *(Size(rows, 96, extra) for rows in (1, 8, 9, 17, 128, 129) for extra in (0, 1)),
    *(Size(2, packs) for packs in (1, 128, 129, 1024, 1025)),  # beyond 1024, a row is spread
    Size(16, 1025),
    Size(17, 1025),
    *(Size(3, packs, 3) for packs in (0, 1, 15)),
    # A block holds 4096 single elements backward, and 8192 forward.
    *(Size(3, packs, 1) for packs in (511, 512, 1023, 1024, 2047, 2048)),
)
@both_forms
def test_few_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(
    *(Size(rows, 2049) for rows in (1, 2, 5, 33, 128, 129)),  # each row needs a thread of a block
    *(
        Size(rows, 1100, 1) for rows in (2, 3, 32, 33, 64, 65)
    ),  # a block holds fewer single elements
    *(Size(rows, 16385) for rows in (1, 2, 5)),  # forward goes down the columns from 16384 packs
    Size(1, 16383),
    *(Size(rows, 4097) for rows in (31, 32, 33, 34)),  # or from 131072 in all, in up to 33 rows
    Size(16, 32768),  # the largest matrix
    Size(1, 100001),  # more segments than a warp has threads
)
@both_forms
def test_few_wide_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(
    *(Size(129, packs) for packs in (2048, 2049, 4096, 4097)),  # the widest rows of one block
    Size(67, 2049, 1),
    Size(67, 2050, 1),
    Size(1, 16385, 1),  # the widest that a cluster takes if there are one or two rows
    Size(1, 16386, 1),
    Size(17, 32768),  # and if there are more
    Size(17, 32769),
    Size(17, 32769, 1),
    Size(17, 32770, 1),
)
@both_forms
def test_split_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(Size(2201, 128, 1), Size(301, 4097), Size(171, 5000, 1), Size(23, 32768), Size(23, 32770, 1))
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        pytest.param("layer_norm", torch.bfloat16, id="layer_norm-bf16"),
        pytest.param("add_rms_norm", torch.float32, id="add_rms_norm-fp32"),
    ],
)
def test_groups_that_walk_down_several_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(*EVERY_TILING)
def test_no_bias_and_zero_centered_gamma(check, size):
    case = norm_case("layer_norm", size, torch.float32, bias=False, zero_centered_gamma=True)
    check(case, torch.float32)


@over(*EVERY_TILING)
def test_repeatable(size):
    case = norm_case("add_layer_norm", size, torch.float32)
    first = evaluate(case, "cuda", torch.float32)
    assert_same_bits(evaluate(case, "cuda", torch.float32), first)


@over(*EVERY_TILING)
def test_inference_gives_the_same_bits(size):
    """Without a backward pass, the kernels store no statistics."""
    tensors = norm_case("layer_norm", size, torch.float32).tensors("cuda", torch.float32)
    with torch.no_grad():
        inferred = fusedops.layer_norm(**tensors)
    assert torch.equal(inferred, fusedops.layer_norm(**tensors))


@over(*SPLIT)
def test_segments_with_large_and_different_means(check, size):
    shape = size.shape(torch.float32)
    x = cases.normal("x", shape, 1e3) + torch.linspace(-2, 2, shape[1])
    case = cases.norm("layer_norm", shape).with_inputs(x=x)
    check(replace(case, arithmetic=replace(case.arithmetic, condition=1e3)), torch.float32)


@over(NARROW, *SPLIT)
def test_constant_rows_leave_only_the_bias(size, dtype):
    tensors = norm_case("layer_norm", size, dtype).tensors("cuda", dtype)
    like = tensors.pop("x")
    constants = torch.tensor([[0.1], [3.3], [12345.678]]).repeat(size.rows, 1)[: size.rows]
    x = constants.to(like).expand_as(like)
    assert torch.equal(fusedops.layer_norm(x, **tensors), tensors["bias"].expand_as(x))


@over(*EVERY_TILING)
@pytest.mark.parametrize("column", [0, -1], ids=["first", "last"])
@pytest.mark.parametrize("op", NORMS)
def test_infinity_stays_in_its_row(op, size, column):
    case = norm_case(op, size, torch.float32)
    x = case.inputs["x"].clone()
    x[1, column] = math.inf
    case = case.with_inputs(x=x)
    actual = evaluate(case, "cuda", torch.float32)
    expected = evaluate(case, "cpu", torch.float64, Plain())
    for name, result in actual.items():
        assert torch.equal(result.isfinite().cpu(), expected[name].isfinite()), name
