// The norms' backward pass for a small matrix, where a second launch would double the time.
//
// The first blocks each take a row and write its grad_input. The others go down the columns and
// write the parameter gradients. Both read the operands, but neither waits for the other.
#pragma once

#include "norm_gradient_terms.cuh"
#include "row_reducer.cuh"
#include "row_share.cuh"

namespace fusedops::cuda::few_rows {

constexpr int kUsualThreads = 128, kMaxThreads = 1024;
constexpr int kMaxLanes = 16;  // threads that share a column
constexpr int kRowsPerLane = 8;

// A ragged row is moved element by element.
template <int N>
constexpr int kSlots = N == 1 ? 4 : 2;

template <typename T, int N>
__device__ void differentiate_row(const NormBackward& args, const RowTiling& tiling) {
  const RowShare<T, Form::kPlain, kSlots<N>, N> share(tiling);
  const int64_t row = blockIdx.x;
  share.prefetch_pieces(row, args.input, args.weight);
  await_previous_kernel();

  const RowStatistics statistics = load_statistics(args, row);
  auto input = share.load(args.input, row), grad_output = share.load(args.grad_output, row);
  auto weight = share.load_parameter(args.weight);
  const auto terms_of = [&](auto piece) {
    return EitherNormTerms<T, N>(args, statistics, weight[piece], input[piece], grad_output[piece]);
  };

  Floats<2> sums = {};
  share.for_each_piece(row, [&](auto piece) { terms_of(piece).add_to_row_sums(sums); });
  const Floats<2> averages = either_norm_averages(args, RowReducer().sum(sums));
  share.for_each_piece(row, [&](auto piece) {
    auto grad = terms_of(piece).grad_input(statistics.rstd, averages);
    if (args.grad_sum) grad += piece.load(args.grad_sum).widen();
    piece.store(args.grad_input, Pack<T, N>::narrow(grad));
  });
}

// The block takes `columns` columns, and each of its lanes a few of their rows.
template <typename T>
__device__ void sum_down_columns(const NormBackward& args, int columns, int lanes) {
  using Element = Pack<T, 1>;
  const int width = args.width, lane = threadIdx.x / columns;
  const int column = (blockIdx.x - args.rows) * columns + threadIdx.x % columns;
  const int rows = column < width ? args.rows : 0;
  await_previous_kernel();

  RowStatistics statistics[kRowsPerLane];
  Element input[kRowsPerLane], grad_output[kRowsPerLane];
#pragma unroll
  for (int i = 0; i < kRowsPerLane; ++i) {
    if (const int row = lane + i * lanes; row < rows) {
      statistics[i] = load_statistics(args, row);
      input[i] = Element::load(args.input, row * width + column);
      grad_output[i] = Element::load(args.grad_output, row * width + column);
    }
  }
  ColumnSums<1> sums = {};
#pragma unroll
  for (int i = 0; i < kRowsPerLane; ++i) {
    if (lane + i * lanes >= rows) break;
    EitherNormTerms<T, 1>(args, statistics[i], {}, input[i], grad_output[i])
        .add_to_column_sums(sums);
  }

  __shared__ ColumnSums<1> of_thread[kMaxThreads];
  of_thread[threadIdx.x] = sums;
  __syncthreads();
  if (lane > 0 || column >= width) return;
#pragma unroll 4
  for (int other = 1; other < lanes; ++other) {
    sums.grad_weight += of_thread[other * columns + threadIdx.x].grad_weight;
    sums.grad_bias += of_thread[other * columns + threadIdx.x].grad_bias;
  }
  Element::narrow(sums.grad_weight).store(args.grad_weight, column);
  if (args.grad_bias) Element::narrow(sums.grad_bias).store(args.grad_bias, column);
}

template <typename T, int N>
__global__ void __launch_bounds__(kMaxThreads)
    norm_backward(const NormBackward args, const RowTiling tiling, int columns, int lanes) {
  if (kOmitsExtras && N == 1) return __trap();
  if (blockIdx.x < args.rows) return differentiate_row<T, N>(args, tiling);
  sum_down_columns<T>(args, columns, lanes);
}

template <int N>
bool can_hold(const NormBackward& args, const Gpu& gpu) {
  if (N == 1 && !has_extras(gpu)) return false;
  return args.rows <= kMaxLanes * kRowsPerLane && args.width <= N * kSlots<N> * kMaxThreads;
}

template <typename T, int N>
cudaError_t launch(const NormBackward& args, Queue& queue) {
  RowTiling tiling(args.rows, args.width, N);
  tiling.divide_row(std::min<int>(ceil_div(tiling.packs, kUsualThreads), kSlots<N>), kMaxThreads);
  const int lanes = ceil_to_power_of_2(ceil_div(args.rows, kRowsPerLane));
  const int threads = std::max<int>(tiling.block.x, lanes * kWarpSize), columns = threads / lanes;
  const int blocks = args.rows + ceil_div(args.width, columns);
  return start(norm_backward<T, N>, {dim3(blocks), dim3(threads)}, queue, args, tiling, columns,
               lanes);
}

}  // namespace fusedops::cuda::few_rows
