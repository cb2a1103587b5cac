// The norms' backward pass for few wide rows. It needs no partial sums of the parameter gradients,
// of which whole rows would leave more than the matrix has elements.
#pragma once

#include "by_columns.cuh"
#include "divisor.cuh"
#include "norm_gradient_terms.cuh"

namespace fusedops::cuda::by_columns {

template <typename T, int N>
__global__ void __launch_bounds__(kSegmentThreads<N>)
    sum_segments(const NormBackward args, const Plan<T, N> plan) {
  if (kOmitsExtras) return __trap();
  await_previous_kernel(/*lets_next_start=*/true);
  const RowStatistics statistics = load_statistics(args, blockIdx.y);
  Pack<T, N> weight[kSlots<N>], input[kSlots<N>], grad_output[kSlots<N>];
  plan.for_each_in_segment([&](int slot, int column, int index) {
    weight[slot] = Pack<T, N>::load(args.weight, column);
    input[slot] = Pack<T, N>::load(args.input, index);
    grad_output[slot] = Pack<T, N>::load(args.grad_output, index);
  });

  Floats<2> sums = {};
  plan.for_each_in_segment([&](int slot, int, int) {
    EitherNormTerms<T, N>(args, statistics, weight[slot], input[slot], grad_output[slot])
        .add_to_row_sums(sums);
  });
  plan.store_sums(RowReducer().sum(sums));
}

// If every warp read them from the L2 cache, all would queue for the same few lines.
inline __device__ const RowStatistics* share_statistics(const NormBackward& args) {
  __shared__ RowStatistics statistics[kMaxRows];
  if (const int row = threadIdx.y * blockDim.x + threadIdx.x; row < args.rows) {
    statistics[row] = {args.centered ? __ldcg(args.mean + row) : 0.0f, __ldcg(args.rstd + row)};
  }
  __syncthreads();
  return statistics;
}

template <typename T, int N>
__global__ void __launch_bounds__(ColumnTiling::kThreads)
    differentiate_columns(const NormBackward args, const Plan<T, N> plan) {
  if (kOmitsExtras) return __trap();
  Pack<T, N> weight, input[kSlots<N>], grad_output[kSlots<N>];
  if (plan.has_column()) weight = Pack<T, N>::load_from_l2(args.weight, plan.column());
  plan.for_each_in_column([&](int slot, int, int index) {
    input[slot] = Pack<T, N>::load_from_l2(args.input, index);
    grad_output[slot] = Pack<T, N>::load_from_l2(args.grad_output, index);
  });
  const RowStatistics* statistics = share_statistics(args);
  const auto terms_of = [&](int slot, int row) {
    return EitherNormTerms<T, N>(args, statistics[row], weight, input[slot], grad_output[slot]);
  };

  ColumnSums<N> own = {};
  plan.for_each_in_column(
      [&](int slot, int row, int) { terms_of(slot, row).add_to_column_sums(own); });
  Floats<N> totals[] = {own.grad_weight, own.grad_bias};
  add_up_lanes(totals);

  const Floats<2>* averages = plan.finish_rows([&](const Floats<2>* segments, auto add_up) {
    return either_norm_averages(args, add_up([&](int segment) { return segments[segment]; }));
  });
  plan.for_each_in_column([&](int slot, int row, int index) {
    auto grad = terms_of(slot, row).grad_input(statistics[row].rstd, averages[row]);
    if (args.grad_sum) grad += Pack<T, N>::load(args.grad_sum, index).widen();
    Pack<T, N>::narrow(grad).store(args.grad_input, index);
  });
  if (plan.has_column() && threadIdx.y == 0) {
    Pack<T, N>::narrow(totals[0]).store(args.grad_weight, plan.column());
    if (args.grad_bias) Pack<T, N>::narrow(totals[1]).store(args.grad_bias, plan.column());
  }
}

template <typename T, int N>
cudaError_t launch(const NormBackward& args, const Gpu& gpu, Queue& queue) {
  const Plan<T, N> plan(args.rows, args.width, gpu, queue);
  FUSEDOPS_TRY(start(sum_segments<T, N>, plan.segment_grid(), queue, args, plan));
  return start(differentiate_columns<T, N>, plan.column_grid(), queue, args, plan);
}

}  // namespace fusedops::cuda::by_columns
