// What the activations' two kernels share. In both, a thread keeps to its columns and takes a few
// rows, whose loads it issues before it uses any.
#pragma once

#include "../activation_math.h"
#include "column_tiling.cuh"

namespace fusedops::cuda {

constexpr int kBusyThreads = 480;  // on a multiprocessor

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

}  // namespace fusedops::cuda
