// The arithmetic of the norms' backward pass.
#pragma once

#include "../norm.h"
#include "divisor.cuh"
#include "pack.cuh"

namespace fusedops::cuda {

// Sums down the N columns of one piece.
template <int N>
struct ColumnSums {
  Floats<N> grad_weight, grad_bias;
};

// The terms of the formulas in norm.h, for one piece.
template <typename T, int N, bool kCentered>
struct Terms {
  Floats<N> x_hat, grad_output, g;

  __device__ Terms(const NormBackward& args, RowStatistics row, Pack<T, N> weight, Pack<T, N> input,
                   Pack<T, N> grad)
      : x_hat(input.widen()), grad_output(grad.widen()), g(weight.widen()) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      x_hat[i] = (kCentered ? x_hat[i] - row.mean : x_hat[i]) * row.rstd;
      // Never contracted into an FMA, so that g is the same number in the sums and in grad_input.
      g[i] = __fmul_rn(grad_output[i], g[i] + args.gamma_offset);
    }
  }

  __device__ void add_to_row_sums(Floats<2>& sums) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if constexpr (kCentered) sums[0] += g[i];
      sums[1] += g[i] * x_hat[i];
    }
  }

  __device__ void add_to_column_sums(ColumnSums<N>& sums) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      sums.grad_weight[i] += grad_output[i] * x_hat[i];
      if constexpr (kCentered) sums.grad_bias[i] += grad_output[i];
    }
  }

  // `averages` are the row's sums, over its width.
  __device__ Floats<N> grad_input(float rstd, Floats<2> averages) const {
    const float shift = kCentered ? averages[0] : 0.0f, slope = averages[1];
    Floats<N> grad;
#pragma unroll
    for (int i = 0; i < N; ++i) grad[i] = rstd * (g[i] - shift - x_hat[i] * slope);
    return grad;
  }
};

// A kernel for small matrices waits for memory, so it loses nothing if it serves both norms:
// RMSNorm is then LayerNorm with a mean and an avg(g) of zero.
template <typename T, int N>
using EitherNormTerms = Terms<T, N, true>;

inline __device__ RowStatistics load_statistics(const NormBackward& args, int row) {
  return {args.centered ? args.mean[row] : 0.0f, args.rstd[row]};
}

inline __device__ Floats<2> either_norm_averages(const NormBackward& args, Floats<2> sums) {
  const Divisor width(args.width);
  return {args.centered ? width.divide(sums[0]) : 0.0f, width.divide(sums[1])};
}

}  // namespace fusedops::cuda
