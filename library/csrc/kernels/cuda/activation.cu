// A thread keeps to its columns and takes a few rows, whose loads it issues before it uses any.
#include "../activation_math.h"
#include "column_tiling.cuh"

namespace fusedops::cuda {
namespace {

// The most rows that a thread loads at once. A gated activation loads two pieces of each.
template <int N, bool kGated>
constexpr int kRowsInFlight = (kGated ? 2 : 4) * (N == 1 ? 2 : 1);

constexpr int kBackwardBlocksPerMultiprocessor = 8;  // more fit, but use memory less well

// Calls `visit(function)`. A kernel serves three functions, since one for each would slow the
// build.
template <bool kGated, typename Visit>
__device__ void with_function(Activation activation, Visit visit) {
  with_activation(activation, [&](auto function, auto gated) {
    if constexpr (decltype(gated)::value == kGated) visit(function);
  });
}

// Loads a thread's bias, and holds it unopened so that the first rows' loads don't wait for it.
template <typename T, int N, int kHalves>
struct Bias {
  Pack<T, N> halves[kHalves] = {};

  __device__ Bias(const void* bias, int64_t column, int64_t pieces) {
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      if (bias) halves[half] = Pack<T, N>::load(bias, half * pieces + column);
    }
  }

  __device__ void widen(Floats<N> (&values)[kHalves]) {
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      halves[half].keep_narrow();
      values[half] = halves[half].widen();
    }
  }
};

template <typename T, int N, bool kGated>
__global__ void __launch_bounds__(ColumnTiling::kThreads)
    activation_forward(const ActivationForward args, const ColumnTiling tiling, int rows_each) {
  constexpr int kHalves = kGated ? 2 : 1, kRows = kRowsInFlight<N, kGated>;
  const int64_t pieces = tiling.pieces, column = tiling.column(), first = tiling.lane() * rows_each;
  int rows = column < pieces ? min(args.rows - first, int64_t{rows_each}) : 0;
  ColumnCursor<T, N> input(args.input, first * kHalves * pieces + column, pieces);
  ColumnCursor<T, N> output(args.output, first * pieces + column, pieces);
  if (rows > 0 && is_small_grid(gridDim, blockDim)) input.prefetch();
  await_previous_kernel();
  if (rows <= 0) return;

  Bias<T, N, kHalves> stored_bias(args.bias, column, pieces);
#pragma unroll 1
  for (; rows > 0; rows -= kRows) {
    Pack<T, N> x[kRows][kHalves];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int half = 0; half < kHalves; ++half) input.load_if(r < rows, x[r][half]);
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

// `partials` is [bands, input width]. A lone band has none: it writes the bias's gradient.
template <typename T, int N, bool kGated>
__global__ void __launch_bounds__(ColumnTiling::kThreads)
    activation_backward(const ActivationBackward args, const ColumnTiling tiling, int rows_each,
                        int lanes, float* partials) {
  constexpr int kHalves = kGated ? 2 : 1, kRows = kRowsInFlight<N, kGated>;
  const int64_t pieces = tiling.pieces, column = tiling.column();
  const bool has_column = column < pieces;
  const auto input_index = [&](int64_t row, int half) {
    return (row * kHalves + half) * pieces + column;
  };
  const int64_t end = has_column ? args.rows : 0;
  int64_t first = tiling.lane() * rows_each;
  if (first < end) ColumnCursor<T, N>(args.input, input_index(first, 0), 0).prefetch();
  await_previous_kernel();

  Bias<T, N, kHalves> stored_bias(has_column ? args.bias : nullptr, column, pieces);
  Floats<N> grad_bias[kHalves] = {};
#pragma unroll 1
  for (; first < end; first += lanes * rows_each) {
    const int rows = min(end - first, int64_t{rows_each});
    ColumnCursor<T, N> input(args.input, input_index(first, 0), pieces);
    ColumnCursor<T, N> grad_input(args.grad_input, input_index(first, 0), pieces);
    ColumnCursor<T, N> grad_outputs(args.grad_output, first * pieces + column, pieces);
    Pack<T, N> x[kRows][kHalves], grad_output[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      grad_outputs.load_if(r < rows, grad_output[r]);
#pragma unroll
      for (int half = 0; half < kHalves; ++half) input.load_if(r < rows, x[r][half]);
    }
    Floats<N> bias[kHalves];
    stored_bias.widen(bias);

    with_function<kGated>(args.activation, [&](auto function) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (r >= rows) break;
        const Floats<N> upstream = grad_output[r].widen();
        const Floats<N> left = x[r][0].widen(), right = x[r][kHalves - 1].widen();
        Floats<N> grad[kHalves];
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const float argument = left[i] + bias[0][i];
          if constexpr (kGated) {
            grad[0][i] = function.backward(argument, upstream[i] * (right[i] + bias[1][i]));
            grad[1][i] = upstream[i] * function.forward(argument);
          } else {
            grad[0][i] = function.backward(argument, upstream[i]);
          }
        }
#pragma unroll
        for (int half = 0; half < kHalves; ++half) {
          grad_input.store(grad[half]);
          grad_bias[half] += grad[half];
        }
      }
    });
  }

  if (!args.grad_bias) return;
  if (args.rows > rows_each) add_up_lanes(grad_bias);
  if (!has_column || threadIdx.y > 0) return;
#pragma unroll
  for (int half = 0; half < kHalves; ++half) {
    if (partials) {
      reinterpret_cast<Floats<N>*>(partials)[input_index(tiling.band(), half)] = grad_bias[half];
    } else {
      Pack<T, N>::narrow(grad_bias[half]).store(args.grad_bias, input_index(0, half));
    }
  }
}

constexpr int kBusyThreads = 480;  // on a multiprocessor

template <int N, bool kGated>
int forward_rows_each(int64_t pieces, const Gpu& gpu) {
  // With few single elements each, blocks would end faster than the GPU can start them.
  if (N == 1) return pieces_per_thread(pieces, kBusyThreads / 2, 16, gpu);
  // A second step spreads a thread's setup further, which only a very large matrix gains by.
  constexpr int kRows = kRowsInFlight<N, kGated>;
  if (!kGated && pieces / gpu.multiprocessors > 65536) return 2 * kRows;
  return pieces_per_thread(pieces, kBusyThreads, kRows, gpu);
}

template <typename T, int N, bool kGated>
cudaError_t launch(const ActivationForward& args, const Gpu& gpu, Queue& queue) {
  const ColumnTiling tiling(args.width / N);
  const int rows_each = forward_rows_each<N, kGated>(args.rows * tiling.pieces, gpu);
  const int64_t bands = ceil_div(args.rows, tiling.block.y * rows_each);
  return start(activation_forward<T, N, kGated>, tiling.grid(bands), queue, args, tiling,
               rows_each);
}

// How the backward kernel's threads share the rows.
struct Descent {
  ColumnTiling tiling;
  int rows_each;  // in one step
  int bands;
};

// Each band leaves a row of partial sums, which only pays if it has summed many rows. So a small
// matrix gets blocks of many lanes, and one of few rows a single band, which needs no second
// launch.
Descent plan_descent(int64_t rows, int64_t pieces, int piece_bytes, int rows_in_flight, int blocks,
                     const Gpu& gpu) {
  constexpr int kManyRows = 16, kManyLanes = 32, kStepsOfALoneBand = 2;
  const bool is_small = rows * pieces < int64_t{blocks} * ColumnTiling::kThreads * kManyRows;
  const int most_lanes = is_small ? std::min(kManyLanes, ColumnTiling::most_lanes(piece_bytes)) : 1;
  const bool is_lone = rows <= kStepsOfALoneBand * most_lanes * rows_in_flight;

  int rows_each = pieces_per_thread(rows * pieces, kBusyThreads, rows_in_flight, gpu);
  if (is_lone) rows_each = std::clamp<int>(ceil_div(rows, most_lanes), rows_each, rows_in_flight);
  const int64_t steps = ceil_div(rows, rows_each);
  const ColumnTiling tiling(pieces, std::min<int64_t>(steps, most_lanes));
  const int64_t most_bands = is_lone ? 1 : ceil_div(steps, tiling.block.y);
  const int bands = std::clamp<int64_t>(blocks / tiling.blocks_per_band, 1, most_bands);
  return {tiling, rows_each, bands};
}

template <typename T, int N, bool kGated>
cudaError_t launch(const ActivationBackward& args, const Gpu& gpu, Queue& queue) {
  const auto kernel = activation_backward<T, N, kGated>;
  int blocks;
  FUSEDOPS_TRY(resident_count(address_of(kernel), {{}, ColumnTiling::kThreads}, &blocks));
  if (N > 1) blocks = std::min(blocks, gpu.multiprocessors * kBackwardBlocksPerMultiprocessor);
  const auto [tiling, rows_each, bands] =
      plan_descent(args.rows, args.width / N, N * sizeof(T), kRowsInFlight<N, kGated>, blocks, gpu);

  const int64_t columns = (kGated ? 2 : 1) * args.width;
  float* partials = args.grad_bias && bands > 1 ? queue.scratch(bands * columns) : nullptr;
  FUSEDOPS_TRY(start(kernel, tiling.grid(bands), queue, args, tiling, rows_each,
                     bands * tiling.block.y, partials));
  if (!partials) return cudaSuccess;
  return sum_columns(partials, bands, columns, args.dtype, {args.grad_bias}, queue);
}

template <typename Args>
cudaError_t dispatch(const Args& args, Queue& queue) {
  Gpu gpu;
  FUSEDOPS_TRY(current_gpu(&gpu));
  return with_element_type(args.dtype, [&](auto element) {
    using T = decltype(element);
    constexpr int N = kFullPack<T>;
    if (is_gated(args.activation)) {
      return args.width % N == 0 ? launch<T, N, true>(args, gpu, queue)
                                 : launch<T, 1, true>(args, gpu, queue);
    }
    return args.width % N == 0 ? launch<T, N, false>(args, gpu, queue)
                               : launch<T, 1, false>(args, gpu, queue);
  });
}

}  // namespace

cudaError_t run(const ActivationForward& args, Queue& queue) { return dispatch(args, queue); }
cudaError_t run(const ActivationBackward& args, Queue& queue) { return dispatch(args, queue); }

}  // namespace fusedops::cuda
