#pragma once

#include "launch.cuh"

namespace fusedops::cuda {

// Sums within each run of `lanes` threads, a power of two. The whole warp must call it.
template <int K>
__device__ Floats<K> warp_sum(Floats<K> values, int lanes = kWarpSize, int fewest_lanes = 1) {
  const auto add_from = [&](int distance) {
#pragma unroll
    for (int k = 0; k < K; ++k) {
      const float other = __shfl_xor_sync(0xffffffff, values[k], distance);
      if (distance < fewest_lanes || distance < lanes) values[k] += other;
    }
  };
  add_from(1), add_from(2);
  // A branch costs about what a shuffle does, so there is only one.
  if (fewest_lanes > 4 || lanes > 4) add_from(4), add_from(8), add_from(16);
  return values;
}

// The sum of term(0) to term(count - 1). Each warp works it out for itself, and all get the same.
template <int K, typename Term>
__device__ Floats<K> sum_of_terms(int count, Term term) {
  Floats<K> sum = {};
#pragma unroll 1
  for (int i = threadIdx.x % kWarpSize; i < count; i += kWarpSize) sum += term(i);
  return warp_sum(sum);
}

// Sums over the threads of a block that share a row: those with one threadIdx.y. They are part of a
// warp or a whole number of warps. Every thread of the block must make the same calls.
class RowReducer {
 public:
  // Knowing that a row has at least so many threads spares the first shuffles their tests.
  __device__ explicit RowReducer(int fewest_threads = 1) : fewest_threads_(fewest_threads) {}

  template <int K>
  __device__ Floats<K> sum(Floats<K> values) {
    values = warp_sum(values, blockDim.x, fewest_threads_);
    if (blockDim.x <= kWarpSize) return values;

    // Calls alternate between two buffers, so one barrier is enough: a warp can't reach the call
    // after next, and overwrite this one's buffer, until all have passed the next call's barrier.
    __shared__ Floats<K> buffers[2][kWarpSize];
    const int warps = blockDim.x / kWarpSize;
    const int lane = threadIdx.x % kWarpSize;
    Floats<K>* of_warp = buffers[turn_] + threadIdx.y * warps;
    turn_ ^= 1;
    if (lane == 0) of_warp[threadIdx.x / kWarpSize] = values;
    __syncthreads();
    const int lanes = warps <= 4 ? 4 : kWarpSize, warp = lane & (lanes - 1);
    return warp_sum(warp < warps ? of_warp[warp] : Floats<K>{}, lanes);
  }

 private:
  int fewest_threads_;
  int turn_ = 0;
};

}  // namespace fusedops::cuda
