#pragma once

#include "launch.cuh"

namespace fusedops::cuda {

// A launch in which each thread owns one pack's worth of columns and walks down the rows.
//
// The grid is one-dimensional and runs along a row first, so that blocks that run together touch
// neighbouring memory. A band is the blocks that span blockDim.y rows.
struct Tiling {
  static constexpr int kThreads = 128;

  int64_t packs;  // in a row
  int blocks_per_band;
  dim3 block;

  explicit Tiling(int64_t packs) : packs(packs) {
    // As wide as a block can be without a warp that has no columns.
    int columns = kThreads;
    while (columns > kWarpSize && ceil_div(packs, kWarpSize) * kWarpSize % columns) columns /= 2;
    while (columns / 2 >= packs) columns /= 2;
    blocks_per_band = ceil_div(packs, columns);
    block = dim3(columns, kThreads / columns);
  }

  // For a kernel in which every lane leaves a row of partial sums: enough bands to keep the GPU
  // full, but only as many as have summed enough rows to pay for that.
  template <typename Kernel>
  cudaError_t bands_for_column_sums(Kernel kernel, int64_t rows, int* bands) const {
    constexpr int kWaves = 2;
    constexpr int kMinRowsPerLane = 16;
    int resident;
    FUSEDOPS_TRY(resident_blocks(kernel, block, 0, &resident));
    *bands = std::clamp<int64_t>(kWaves * resident / blocks_per_band, 1,
                                 ceil_div(rows, block.y * kMinRowsPerLane));
    return cudaSuccess;
  }

  __device__ int64_t column() const {
    return int64_t{blockIdx.x % blocks_per_band} * blockDim.x + threadIdx.x;
  }

  // Which of the threads that share a column this is.
  __device__ int64_t lane() const {
    return int64_t{blockIdx.x / blocks_per_band} * blockDim.y + threadIdx.y;
  }
};

}  // namespace fusedops::cuda
