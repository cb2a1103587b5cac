#pragma once

#include "launch.cuh"

namespace fusedops::cuda {

// Sums over the threads that share a row: those with one threadIdx.y, a whole number of warps.
// If a row has several warps, every thread of the block must make the same calls.
template <int K>
class RowReducer {
 public:
  __device__ Floats<K> sum(Floats<K> values) {
    values = warp_sum(values);
    if (blockDim.x == kWarpSize) return values;

    // Calls alternate between two buffers, so one barrier is enough: a warp can't reach the call
    // after next, and overwrite this one's buffer, until all have passed the next call's barrier.
    __shared__ Floats<K> buffers[2][kWarpSize];
    const int warps = blockDim.x / kWarpSize;
    const int lane = threadIdx.x % kWarpSize;
    Floats<K>* of_warp = buffers[turn_] + threadIdx.y * warps;
    turn_ ^= 1;
    if (lane == 0) of_warp[threadIdx.x / kWarpSize] = values;
    __syncthreads();
    return warp_sum(lane < warps ? of_warp[lane] : Floats<K>{});
  }

 private:
  static __device__ Floats<K> warp_sum(Floats<K> values) {
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (int k = 0; k < K; ++k) values[k] += __shfl_xor_sync(0xffffffff, values[k], distance);
    }
    return values;
  }

  int turn_ = 0;
};

}  // namespace fusedops::cuda
