"""The norms on each side of every size at which the CUDA kernels divide a matrix differently.

Where an edge depends on the GPU, it is that of an H200: 132 multiprocessors and 60 MiB of L2 cache.
"""

import math
from dataclasses import replace

import fusedops
import pytest
import torch
from numerics import cases
from numerics.axes import NORMS
from numerics.judge import Wrapped, assert_same_bits, evaluate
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


# Between them, these two reach both forms of the kernels that can add a residual.
both_forms = pytest.mark.parametrize("op", ["add_layer_norm", "rms_norm"])

# One size for each way of dividing a matrix.
FEW_ROWS = Size(3, 96)
NARROW = Size(301, 5)
THREE_SLOTS = Size(2201, 96)
MANY_WAVES = Size(4501, 96)
PACKS_IN_RUNS = Size(1201, 320)
BY_ELEMENT = Size(37, 125, 1)
ELEMENTS_IN_RUNS = Size(540, 125, 1)
RAGGED = Size(5001, 60, 1)
SMALL_CLUSTER = Size(3, 2049)
CLUSTER = Size(129, 5000)
RAGGED_CLUSTER = Size(67, 5000, 1)
BY_COLUMNS = Size(3, 32769)
RAGGED_BY_COLUMNS = Size(3, 32770, 3)  # only backward
TWO_PASSES = Size(9, 65537)
SPLIT = (SMALL_CLUSTER, CLUSTER, RAGGED_CLUSTER, BY_COLUMNS, RAGGED_BY_COLUMNS, TWO_PASSES)
WHOLE = (FEW_ROWS, NARROW, THREE_SLOTS, MANY_WAVES, PACKS_IN_RUNS)
EVERY_TILING = (*WHOLE, BY_ELEMENT, ELEMENTS_IN_RUNS, RAGGED, *SPLIT)


@over(
    *(Size(67, packs) for packs in (1, 2, 3, 16, 17)),  # a thread has one pack
    *(Size(12001, packs) for packs in (3, 8, 9)),  # two packs
    Size(17001, 16),
    *(Size(17001, packs) for packs in (17, 25, 33, 49)),  # three packs, or four
    *(Size(61001, packs) for packs in (9, 12, 13)),  # forward, more than two from 9 packs to 12
    Size(4501, 64),
    Size(4501, 65),  # the first row that needs a whole warp
)
@both_forms
def test_rows_that_share_a_warp(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(
    *(Size(rows, 96) for rows in (89, 90)),  # RMSNorm goes from one pack a thread to three
    *(Size(rows, 96) for rows in (1409, 1410)),  # and LayerNorm from two
    *(Size(rows, 128) for rows in (2112, 2113)),  # the most rows for one wave with two packs
    *(Size(rows, 128) for rows in (2376, 2377)),  # and for RMSNorm, whose waves are larger
    *(Size(5282, packs) for packs in (127, 128)),  # 16-bit RMSNorm keeps to two for longer
    *(Size(rows, 1100) for rows in (264, 265, 396, 397)),  # one wave with three, four, or none
    *(Size(34, packs) for packs in (1024, 1025, 1536, 1537, 2048, 2049)),  # the widest of each
)
@both_forms
def test_packs_that_a_thread_takes_forward(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(
    *(Size(17001, packs) for packs in (16, 17)),  # the narrowest row with the lanes for a run
    *(Size(9001, packs) for packs in (24, 25, 48, 49)),  # runs of three packs a lane, or four
    *(Size(17001, packs) for packs in (63, 64, 65, 72)),  # from 65, RMSNorm's must keep to lines
    *(Size(601, packs) for packs in (512, 520)),  # beyond 512, they replace its three slots
    *(Size(4501, packs) for packs in (128, 129)),  # the widest row of one warp
    *(Size(rows, 2056) for rows in (88, 89, 132, 133)),  # a block for each row, or a cluster
    *(Size(89, packs) for packs in (3072, 3080, 4096, 4104)),  # up to the largest block
)
@pytest.mark.parametrize("op", ["layer_norm", "rms_norm", "add_layer_norm", "add_rms_norm"])
def test_whole_rows_in_runs(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(
    *(Size(rows, 96) for rows in (4224, 4225)),  # LayerNorm's lighter kernel saves a wave
    *(Size(rows, 96) for rows in (6336, 6337)),  # and no longer does
    *(Size(rows, 2048) for rows in (264, 265, 396, 397)),
    *(Size(264, packs) for packs in (1536, 1537, 2049)),  # RMSNorm's 3 slots, its 4, or a cluster
)
@pytest.mark.parametrize("op", ["layer_norm", "add_rms_norm"])
def test_whole_rows_of_float32(check, op, size):
    """A residual changes their kernel, so these are the two ops that `both_forms` leaves out."""
    check(norm_case(op, size, torch.float32), torch.float32)


@pytest.mark.parametrize("share", [0.7, 0.9, 1.1])
@pytest.mark.parametrize("extra", [0, 1], ids=["plain", "ragged"])
@pytest.mark.parametrize(
    ("op", "matrices", "dtype"),
    [
        pytest.param("layer_norm", 2, torch.float32, id="layer_norm-fp32"),
        pytest.param("rms_norm", 2, torch.bfloat16, id="rms_norm-bf16"),
        pytest.param("add_layer_norm", 4, torch.float16, id="add_layer_norm-fp16"),
    ],
)
def test_matrices_that_nearly_fill_the_l2_cache(check, op, matrices, dtype, extra, share):
    """Forward evicts its input from three quarters on, and prefetches what doesn't fit."""
    packs, cache_bytes = 256, 60 * 2**20
    rows = int(share * cache_bytes) // (matrices * packs * 16)
    check(norm_case(op, Size(rows, packs, extra), dtype), dtype)


@over(
    *(Size(5001, 60, extra) for extra in range(1, 8)),  # every place in a pack for a row to start
    *(Size(131, packs, 3) for packs in (0, 1, 2)),  # all edge, and the first with a whole pack
    *(Size(rows, 2100, 1) for rows in (1, 3, 8, 9)),  # around the period of the rows' starts
    *(Size(38001, packs, 1) for packs in (7, 8)),  # forward moves float32 in packs from here
    *(Size(9001, packs, 1) for packs in (9, 10, 15, 16)),  # and 16 bits, for each of the norms
    *(Size(rows, 1100, 1) for rows in (264, 265, 396, 397)),  # three packs a thread, or four
    *(Size(132, packs, 1) for packs in (1024, 1025)),  # the widest row for RMSNorm's two
    Size(8501, 129, 1),  # the widest row of one warp
    Size(8501, 130, 1),
)
@both_forms
def test_ragged_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@pytest.mark.parametrize(
    "shape",
    [
        *((rows, width) for rows in (3, 2201) for width in (127, 129)),  # beyond, a warp takes runs
        *((9001, width) for width in (31, 33)),  # the widest row that always has 4 slots
        *((5001, width) for width in (55, 57, 63, 65)),  # 16 lanes of 4 slots take the middle two
        *((5001, width) for width in (127, 129)),  # 16-bit RMSNorm takes packs later from here
        *((9001, width) for width in (255, 257)),  # and float32 from here
        *((301, width) for width in (255, 257)),  # the widest run of 8 slots
        *((601, width) for width in (511, 513)),  # and of 16
        *((rows, 1001) for rows in (67, 68, 270, 271)),  # LayerNorm's 2 slots, runs of 8, and of 16
        *((5, width) for width in (2047, 2049)),  # beyond, few rows are split
        *((61, width) for width in (4095, 4097)),  # beyond, a small matrix is
        *((61, width) for width in (8191, 8193)),  # and any other
        *((rows, 8193) for rows in (66, 67)),  # the most split rows that move by the element
        *((rows, 16001) for rows in (7, 8)),  # over 16 blocks, and over 8
        *((rows, 8191) for rows in (33, 34)),  # or not at all
        *((3, width) for width in (131071, 131073)),  # the widest row that a cluster moves so
        *((3, width) for width in (262143, 262145)),  # and in packs
    ],
    ids="{0[0]}x{0[1]}".format,
)
@both_forms
def test_rows_that_forward_moves_by_the_element(check, op, shape, dtype):
    check(cases.norm(op, shape), dtype)


@over(
    # Backward's single launch gives a column a thread for each 8 rows, and ends at 128 rows.
    *(Size(rows, 96, extra) for rows in (1, 8, 9, 17, 128, 129) for extra in (0, 1)),
    *(Size(2, packs) for packs in (1, 128, 129, 1024, 1025)),  # beyond 1024, a row is spread
    *(Size(rows, 1025) for rows in (7, 8, 16, 17, 33, 34)),  # over 16 blocks, over 8, or not
    *(Size(2, packs) for packs in (2048, 2049)),  # with two packs a thread, then with four
    *(Size(3, packs, 3) for packs in (0, 1, 15)),
    *(Size(3, packs, 1) for packs in (511, 512, 1023, 1024)),  # a block holds 4096 single elements
)
@both_forms
def test_few_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(
    *(Size(rows, 2049) for rows in (1, 2, 5, 33, 128, 129)),  # each row needs a thread of a block
    # A block holds fewer single elements.
    *(Size(rows, 1100, 1) for rows in (1, 2, 32, 33, 64, 65)),
    # Forward goes down the columns of up to 7 rows, if they have more than 16384 packs.
    *(Size(rows, packs) for rows in (1, 7, 8) for packs in (16384, 16385)),
    *(Size(rows, 4097) for rows in (31, 32, 33)),
    Size(32, 32768),  # the largest matrix, if a cluster could take its rows
    *(Size(rows, 32769) for rows in (15, 16)),  # 16-bit rows this wide end at 8 MiB
    Size(1, 100001),  # more segments than a warp has threads
)
@both_forms
def test_few_wide_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(
    *(Size(129, packs) for packs in (2048, 2049, 4096, 4097)),  # the widest rows of one block
    *(Size(rows, 4096) for rows in (66, 67)),  # forward halves the blocks of a few clusters
    Size(67, 2049, 1),
    Size(67, 2050, 1),
    Size(1, 16385, 1),  # the widest that a cluster takes backward if there is one row
    Size(1, 16386, 1),
    Size(33, 32768),  # and if there are more
    Size(17, 32769, 1),
    Size(17, 32770, 1),
    *(Size(9, 65535, extra) for extra in (3, 4, 5)),  # the widest of float32, forward
)
@both_forms
def test_split_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@pytest.mark.parametrize("rows", [64, 65])
def test_largest_matrix_that_goes_down_the_columns(check, rows):
    check(cases.norm("layer_norm", (rows, 262144)), torch.float32)


@over(
    *(Size(9, packs) for packs in (1025, 4096, 4097, 8192, 8193)),  # LayerNorm's two slots, or four
    *(Size(rows, 16384) for rows in (12, 13)),  # where 16-bit RMSNorm takes the lean kernel
    Size(133, 2049),
    Size(17, 16385),
    Size(9, 32768),
    Size(9, 65536),
)
@pytest.mark.parametrize("op", ["layer_norm", "rms_norm"])
def test_clusters_without_a_residual(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


def test_more_segments_than_a_grid_holds(check):
    """Copies of a row, side by side, have its mean and variance."""
    copies = 2**16
    if torch.cuda.get_device_properties(0).total_memory < 24 * 2**30:
        pytest.skip("needs a GPU with 24 GiB")

    def wide(tensor):  # by way of float64, in which the copies' gradients add up exactly
        return tensor.double().tile(copies).float()

    def side_by_side(op, x, weight, bias, **options):
        output = op(x=wide(x), weight=wide(weight), bias=wide(bias), **options)
        return output.view(1, copies, -1).mean(dim=1, dtype=torch.float64).float()

    check(cases.norm("layer_norm", (1, 4100)), torch.float32, ops=Wrapped(side_by_side))


@over(
    *(Size(rows, 256) for rows in (1056, 1057)),  # beyond one trip, two blocks share the rows
    Size(1057, 257),  # unless a row takes more than two warps
    *(Size(rows, 250, 1) for rows in (1056, 1057)),
)
@both_forms
def test_blocks_that_walk_down_narrow_rows(check, op, size, dtype):
    check(norm_case(op, size, dtype), dtype)


@over(Size(2201, 128, 1), Size(301, 4097), Size(171, 5000, 1), Size(35, 32768), Size(23, 32770, 1))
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
