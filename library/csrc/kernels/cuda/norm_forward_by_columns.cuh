// The norms' forward pass for few rows that are plain and very wide.
#pragma once

#include "by_columns.cuh"
#include "norm_forward_steps.cuh"

namespace fusedops::cuda::by_columns {

template <typename T, int N = kFullPack<T>>
__global__ void __launch_bounds__(kSegmentThreads<N>)
    measure_segments(const NormForward args, const Plan<T, N> plan) {
  if (kOmitsExtras) return __trap();
  const Divisor count(plan.elements_in(blockIdx.x));
  await_previous_kernel(/*lets_next_start=*/true);
  Pack<T> x[kSlots<N>];
  plan.for_each_in_segment(
      [&](int slot, int, int index) { x[slot] = Pack<T>::load(args.input, index); });
  if (args.residual) {
    plan.for_each_in_segment([&](int slot, int, int index) {
      x[slot] = add(x[slot], Pack<T>::load(args.residual, index));
    });
  }

  RowReducer reducer;
  const auto for_each = [&](auto visit) {
    plan.for_each_in_segment([&](int slot, int, int) { visit(x[slot].widen()); });
  };
  const Moments moments = args.centered ? segment_moments<T, true>(count, reducer, for_each)
                                        : segment_moments<T, false>(count, reducer, for_each);
  plan.store_sums({moments.mean, moments.squares});
}

template <typename T, int N = kFullPack<T>>
__global__ void __launch_bounds__(ColumnTiling::kThreads)
    normalize_columns(const NormForward args, const Plan<T, N> plan) {
  if (kOmitsExtras) return __trap();
  Pack<T> x[kSlots<N>], weight, bias = {};
  plan.for_each_in_column(
      [&](int slot, int, int index) { x[slot] = Pack<T>::load_from_l2(args.input, index); });
  if (plan.has_column()) {
    weight = Pack<T>::load_from_l2(args.weight, plan.column());
    if (args.bias) bias = Pack<T>::load_from_l2(args.bias, plan.column());
  }
  if (args.residual) {
    plan.for_each_in_column([&](int slot, int, int index) {
      x[slot] = add(x[slot], Pack<T>::load_from_l2(args.residual, index));
    });
  }

  const Divisor width(args.width);
  const Floats<2>* rows = plan.finish_rows([&](const Floats<2>* segments, auto add_up) {
    const Moments moments = merge(segments, plan, width, args.centered, add_up);
    return bit_cast<Floats<2>>(statistics_of(args, moments, width));
  });
  plan.for_each_in_column([&](int slot, int row, int index) {
    const auto statistics = bit_cast<RowStatistics>(rows[row]);
    Normalizer(args, statistics)(x[slot].widen(), weight, bias).store(args.output, index);
    if (args.residual) x[slot].store(args.sum, index);
    if (plan.column() == 0) store_statistics(args, row, statistics);
  });
}

template <typename T, int N = kFullPack<T>>
cudaError_t launch(const NormForward& args, const Gpu& gpu, Queue& queue) {
  const Plan<T, N> plan(args.rows, args.width, gpu, queue);
  FUSEDOPS_TRY(start(measure_segments<T>, plan.segment_grid(), queue, args, plan));
  return start(normalize_columns<T>, plan.column_grid(), queue, args, plan);
}

}  // namespace fusedops::cuda::by_columns
