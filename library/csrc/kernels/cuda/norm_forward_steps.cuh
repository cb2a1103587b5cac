// The arithmetic of the norms' forward pass, around that of norm_moments.cuh.
#pragma once

#include "../norm.h"
#include "norm_moments.cuh"

namespace fusedops::cuda {

template <typename T, int N>
__device__ Pack<T, N> add(Pack<T, N> a, Pack<T, N> b) {
  Floats<N> sum = a.widen();
  sum += b.widen();
  return Pack<T, N>::narrow(sum);
}

inline __device__ RowStatistics statistics_of(const NormForward& args, Moments moments,
                                              Divisor width) {
  const float variance = width.divide(moments.squares);
  return {moments.mean, rsqrtf(variance + args.eps)};
}

template <bool kMayBeCentered = true>
__device__ void store_statistics(const NormForward& args, int64_t row, RowStatistics statistics) {
  if (kMayBeCentered && args.mean) args.mean[row] = statistics.mean;
  if (args.rstd) args.rstd[row] = statistics.rstd;
}

// Turns the pieces of one row into their output.
class Normalizer {
 public:
  // rstd is infinite if eps is zero and the squares underflow, and must not make the offset a NaN.
  __device__ Normalizer(const NormForward& args, RowStatistics row)
      : row_(row), offset_(args.gamma_offset == 0 ? 0.0f : row.rstd * args.gamma_offset) {}

  template <typename T, int N>
  __device__ Pack<T, N> operator()(Floats<N> x, Pack<T, N> weight, Pack<T, N> bias) const {
    const Floats<N> gamma = weight.widen(), beta = bias.widen();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      x[i] = (x[i] - row_.mean) * fmaf(gamma[i], row_.rstd, offset_) + beta[i];
    }
    return Pack<T, N>::narrow(x);
  }

 private:
  RowStatistics row_;
  float offset_;
};

}  // namespace fusedops::cuda
