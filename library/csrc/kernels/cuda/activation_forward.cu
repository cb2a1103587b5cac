// The activations' forward pass.
#include "activation_steps.cuh"

namespace fusedops::cuda {
namespace {

// The most rows that a thread loads at once. A gated activation loads two pieces of each.
template <typename T, int N, bool kGated>
constexpr int kForwardRows = (kGated ? 2 : 4) * (N < kFullPack<T> ? 2 : 1);

// Where a thread's pieces lie. `first_row` and the rows after it are a period apart.
struct Place {
  int64_t pieces;  // in a row of the output
  int64_t column, first_row, rows_left;
};

// `tiling` is that of a wider matrix, each of whose rows is 2^period_bits rows of the output.
__device__ Place place_of(int64_t rows, const ColumnTiling& tiling, int rows_each,
                          int period_bits) {
  const int64_t column = tiling.column(), first = tiling.lane() * rows_each;
  const bool has_column = column < tiling.pieces;
  if (period_bits == 0) return {tiling.pieces, column, first, has_column ? rows - first : 0};

  const uint32_t pieces = tiling.pieces >> period_bits, wide_column = column;
  const int64_t first_row = (first << period_bits) + wide_column / pieces;
  const int64_t rows_left = ((rows - 1 - first_row) >> period_bits) + 1;
  return {pieces, wide_column % pieces, first_row, has_column ? rows_left : 0};
}

template <typename T, int N, bool kGated>
__global__ void __launch_bounds__(ColumnTiling::kThreads)
    activation_forward(const ActivationForward args, const ColumnTiling tiling, int rows_each,
                       int period_bits, bool lets_next_start) {
  if (kOmitsExtras && N == 2) return __trap();
  constexpr int kHalves = kGated ? 2 : 1, kRows = kForwardRows<T, N, kGated>;
  const auto [pieces, column, first, rows_left] =
      place_of(args.rows, tiling, rows_each, N < kFullPack<T> ? period_bits : 0);
  int rows = min(rows_left, int64_t{rows_each});
  const int64_t in_input = first * kHalves * pieces + column, input_step = kHalves * tiling.pieces;
  ColumnCursor<T, N> halves[] = {{args.input, in_input, input_step},
                                 {args.input, in_input + pieces, input_step}};
  ColumnCursor<T, N> output(args.output, first * pieces + column, tiling.pieces);
  if (rows > 0 && is_small_grid(gridDim, blockDim)) halves[0].prefetch();
  await_previous_kernel(lets_next_start);
  if (rows <= 0) return;

  Bias<T, N, kHalves> stored_bias(args.bias, column, pieces);
#pragma unroll 1
  for (; rows > 0; rows -= kRows) {
    Pack<T, N> x[kRows][kHalves];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int half = 0; half < kHalves; ++half) halves[half].load_if(r < rows, x[r][half]);
    }
    Floats<N> bias[kHalves];
    stored_bias.widen(bias);

    with_function<kGated>(args.activation, [&](auto function) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (r >= rows) break;
        Floats<N> left = x[r][0].widen();
        const Floats<N> right = x[r][kHalves - 1].widen();
#pragma unroll
        for (int i = 0; i < N; ++i) {
          left[i] = function.forward(left[i] + bias[0][i]);
          if constexpr (kGated) left[i] *= right[i] + bias[1][i];
        }
        output.store(left);
      }
    });
  }
}

// A small matrix takes as long as one thread does, so there a thread gets less to do.
template <typename T, int N, bool kGated>
int forward_rows_each(Activation activation, int64_t pieces, const Gpu& gpu) {
  constexpr int kRows = kForwardRows<T, N, kGated>;
  if (N < kFullPack<T>) {
    // A few more blocks than multiprocessors would crowd the next kernel, which starts beside them.
    const int for_one_block_each = pieces_per_thread(pieces, ColumnTiling::kThreads / 2, 2, gpu);
    // With few small pieces each, blocks would end faster than the GPU can start them.
    const bool is_one_step = sizeof(T) == 4 || (kGated && N == 2);
    const int most = is_one_step ? kRows : 16;
    return std::max(for_one_block_each, pieces_per_thread(pieces, kBusyThreads / 2, most, gpu));
  }
  // A second step spreads a thread's setup further, which only a very large matrix gains by. The
  // cheap gated activations have time to spare for their setup.
  const bool is_busy = !kGated || activation == Activation::kGeglu;
  if (is_busy && pieces / gpu.multiprocessors > 65536) return 2 * kRows;
  return pieces_per_thread(pieces, kBusyThreads, kRows, gpu);
}

// Ragged rows are put side by side until they fill whole blocks, or too few wide rows are left.
// Then no warp runs past a row's end, and none writes part of a cache line.
int choose_period_bits(int64_t rows, int64_t pieces, int rows_each) {
  const int fewest_wide_rows = 8 * rows_each;
  int bits = 0;
  for (; rows >> (bits + 1) >= fewest_wide_rows; ++bits) {
    if ((pieces << bits) % ColumnTiling::kThreads == 0) break;
  }
  return pieces << bits <= INT32_MAX ? bits : 0;
}

template <typename T, int N, bool kGated>
cudaError_t launch(const ActivationForward& args, const Gpu& gpu, Queue& queue) {
  const int64_t pieces = args.width / N;
  const int rows_each = forward_rows_each<T, N, kGated>(args.activation, args.rows * pieces, gpu);
  const int bits = N < kFullPack<T> ? choose_period_bits(args.rows, pieces, rows_each) : 0;
  const ColumnTiling tiling(pieces << bits);
  const int64_t bands = ceil_div(ceil_div(args.rows, 1 << bits), tiling.block.y * rows_each);
  const Grid grid = tiling.grid(bands);
  // After many waves of blocks, the next kernel fills the last wave's gaps.
  const bool has_many_waves = grid.blocks.x > 16 * gpu.multiprocessors;
  return start(activation_forward<T, N, kGated>, grid, queue, args, tiling, rows_each, bits,
               is_small_grid(grid.blocks, grid.threads) || has_many_waves);
}

// A tiny matrix goes in small pieces too, which shortens each thread's work.
template <typename T, bool kGated>
cudaError_t choose_pieces(const ActivationForward& args, const Gpu& gpu, Queue& queue) {
  constexpr int N = kFullPack<T>, kInAWord = 4 / sizeof(T);
  const bool is_tiny = args.rows * args.width <= gpu.multiprocessors * ColumnTiling::kThreads;
  if (args.width % N == 0 && !is_tiny) return launch<T, N, kGated>(args, gpu, queue);
  if (args.width % kInAWord == 0 && has_extras(gpu)) {
    return launch<T, kInAWord, kGated>(args, gpu, queue);
  }
  return launch<T, 1, kGated>(args, gpu, queue);
}

}  // namespace

cudaError_t run(const ActivationForward& args, Queue& queue) {
  const bool has_gate = is_gated(args.activation);
  return specialize(args.dtype, has_gate, [&](auto element, auto gated, const Gpu& gpu) {
    return choose_pieces<decltype(element), decltype(gated)::value>(args, gpu, queue);
  });
}

}  // namespace fusedops::cuda
