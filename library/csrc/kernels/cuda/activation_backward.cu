// The activations' backward pass.
#include "activation_steps.cuh"

namespace fusedops::cuda {
namespace {

// The most rows that a thread loads at once. A gated activation loads two pieces of each.
template <typename T, int N, bool kGated>
constexpr int kBackwardRows = (kGated ? 2 : 4) * (N * sizeof(T) == 2 ? 2 : 1);

constexpr int kBackwardBlocksPerMultiprocessor = 8;  // more fit, but use memory less well

// `partials` is [bands, input width]. A lone band has none: it writes the bias's gradient.
template <typename T, int N, bool kGated>
__global__ void __launch_bounds__(ColumnTiling::kThreads)
    activation_backward(const ActivationBackward args, const ColumnTiling tiling, int rows_each,
                        int lanes, float* partials) {
  constexpr int kHalves = kGated ? 2 : 1, kRows = kBackwardRows<T, N, kGated>;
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

// How the backward kernel's threads share the rows.
struct Descent {
  ColumnTiling tiling;
  int rows_each;  // in one step
  int bands;
};

// Each band leaves a row of partial sums, which only pays if it has summed many rows. So a small
// matrix gets blocks of many lanes.
int choose_most_lanes(int64_t rows, int64_t pieces, int piece_bytes, int blocks, const Gpu& gpu) {
  constexpr int kManyRows = 16, kManyLanes = 32;
  if (rows * pieces >= int64_t{blocks} * ColumnTiling::kThreads * kManyRows) return 1;
  const int lanes = std::min(kManyLanes, ColumnTiling::most_lanes(piece_bytes));
  // A tiny matrix is too little traffic for it to matter how narrow its blocks are.
  const bool is_tiny = rows * pieces <= 4 * ColumnTiling::kThreads * gpu.multiprocessors;
  return is_tiny ? std::max<int>(lanes, std::min<int64_t>(rows / 4, 16)) : lanes;
}

// A matrix of few rows gets a single band, which needs no second launch.
Descent plan_descent(int64_t rows, int64_t pieces, int piece_bytes, int rows_in_flight, int blocks,
                     const Gpu& gpu) {
  constexpr int kStepsOfALoneBand = 2;
  const int most_lanes = choose_most_lanes(rows, pieces, piece_bytes, blocks, gpu);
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
  const auto [tiling, rows_each, bands] = plan_descent(args.rows, args.width / N, N * sizeof(T),
                                                       kBackwardRows<T, N, kGated>, blocks, gpu);

  const int64_t columns = (kGated ? 2 : 1) * args.width;
  float* partials = args.grad_bias && bands > 1 ? queue.scratch(bands * columns) : nullptr;
  FUSEDOPS_TRY(start(kernel, tiling.grid(bands), queue, args, tiling, rows_each,
                     bands * tiling.block.y, partials));
  if (!partials) return cudaSuccess;
  return sum_columns(partials, bands, columns, args.dtype, {args.grad_bias}, queue);
}

template <typename T, bool kGated>
cudaError_t choose_pieces(const ActivationBackward& args, const Gpu& gpu, Queue& queue) {
  return args.width % kFullPack<T> == 0 ? launch<T, kFullPack<T>, kGated>(args, gpu, queue)
                                        : launch<T, 1, kGated>(args, gpu, queue);
}

}  // namespace

cudaError_t run(const ActivationBackward& args, Queue& queue) {
  const bool has_gate = is_gated(args.activation);
  return specialize(args.dtype, has_gate, [&](auto element, auto gated, const Gpu& gpu) {
    return choose_pieces<decltype(element), decltype(gated)::value>(args, gpu, queue);
  });
}

}  // namespace fusedops::cuda
