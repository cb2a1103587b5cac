// The mean of a row and the spread around it.
//
// The variance is taken around the mean, in a second pass: E[x^2] - E[x]^2 cancels badly when the
// mean is large. A block keeps its segment in registers, so that pass costs no memory traffic.
#pragma once

#include "divisor.cuh"
#include "row_reducer.cuh"

namespace fusedops::cuda {

template <int N>
__device__ float sum_of(const Floats<N>& x, float offset) {
  float sum = x[0] - offset;
#pragma unroll
  for (int i = 1; i < N; ++i) sum += x[i] - offset;
  return sum;
}

template <int N>
__device__ float squared_deviation(const Floats<N>& x, float mean) {
  float sum = -0.0f;  // unlike 0, adding to it takes no instruction
#pragma unroll
  for (int i = 0; i < N; ++i) sum += (x[i] - mean) * (x[i] - mean);
  return sum;
}

struct Moments {
  float mean;     // zero for RMSNorm
  float squares;  // the sum of the squared deviations from it
};

// float32 sums the deviations too, which refines the mean: in a constant row, rstd would magnify
// its rounding. 16-bit values leave the first sum bits to spare.
template <typename T, bool kCentered>
constexpr bool kRefinesMean = kCentered && std::is_same_v<T, float>;

// `for_each(f)` calls f(values) on this thread's pieces of a segment of `count` elements.
template <typename T, bool kCentered, typename ForEach>
__device__ Moments segment_moments(Divisor count, RowReducer& reducer, ForEach for_each) {
  float mean = 0;
  if constexpr (kCentered) {
    Floats<1> sum = {};
    for_each([&](const auto& x) { sum[0] += sum_of(x, 0); });
    mean = count.divide(reducer.sum(sum)[0]);
  }

  Floats<kRefinesMean<T, kCentered> ? 2 : 1> sums = {};
  for_each([&](const auto& x) {
    sums[0] += squared_deviation(x, mean);
    if constexpr (kRefinesMean<T, kCentered>) sums[1] += sum_of(x, mean);
  });
  sums = reducer.sum(sums);
  float squares = sums[0];
  if constexpr (kRefinesMean<T, kCentered>) {
    const float correction = count.divide(sums[1]);
    mean += correction;
    squares -= correction * sums[1];
    if (squares < 0) squares = 0;  // not fmaxf, which would drop a NaN
  }
  return {mean, squares};
}

// A row's moments from those of its segments, each given as {mean, squares}.
// `add_up(term)` is the sum of term(segment).
template <typename Tiling, typename AddUp>
__device__ Moments merge(const Floats<2>* segments, const Tiling& tiling, Divisor width,
                         bool centered, AddUp add_up) {
  float mean = 0;
  if (centered) {
    // Averaging the distances from one of the means keeps a constant row's mean exact.
    // The shuffle ends this load here. Left open, it would wait for the next row's loads as well.
    const float origin = __shfl_sync(0xffffffff, segments[0][0], 0, 1);
    const Floats<1> distance =
        add_up([&](int i) { return Floats<1>{tiling.elements_in(i) * (segments[i][0] - origin)}; });
    mean = origin + width.divide(distance[0]);
  }
  const Floats<1> squares = add_up([&](int i) {
    const float apart = segments[i][0] - mean;
    return Floats<1>{segments[i][1] + (centered ? tiling.elements_in(i) * apart * apart : 0.0f)};
  });
  return {mean, squares[0]};
}

}  // namespace fusedops::cuda
