// Adds up, column by column, what the blockDim.y rows of a block hold in their registers.
#pragma once

#include "launch.cuh"

namespace fusedops::cuda {

// Shared memory that holds [blockDim.y, kVectors, length] floats.
template <int kVectors>
class ColumnFold {
 public:
  static constexpr int bytes(int length, int rows) {
    return rows * kVectors * padded(length) * sizeof(float);
  }

  // Waits until the whole block has finished with `memory`.
  __device__ ColumnFold(void* memory, int length)
      : values_(static_cast<float*>(memory)), length_(padded(length)) {
    __syncthreads();
  }

  template <int N>
  __device__ void put(int vector, int position, const Floats<N>& values) {
    float* own = values_ + (threadIdx.y * kVectors + vector) * length_;
    *reinterpret_cast<Floats<N>*>(own + position) = values;
  }

  // Narrow rows are many, so each round adds kFanIn of them, and keeps all threads at work.
  __device__ void add_rows() {
    constexpr int kFanIn = 4;
    auto* quads = reinterpret_cast<Floats<4>*>(values_);
    const int row_quads = kVectors * length_ / 4;
    const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
    __syncthreads();
#pragma unroll 1
    for (uint32_t rows = blockDim.y; rows > 1; rows = (rows + kFanIn - 1) / kFanIn) {
      const int all = rows * row_quads, kept = (rows + kFanIn - 1) / kFanIn * row_quads;
#pragma unroll 1
      for (int i = thread; i < kept; i += threads) {
        Floats<4> total = quads[i];
#pragma unroll
        for (int other = 1; other < kFanIn; ++other) {
          if (i + other * kept < all) total += quads[i + other * kept];
        }
        quads[i] = total;
      }
      __syncthreads();
    }
  }

  template <int N>
  __device__ Floats<N> totals(int vector, int position) const {
    return *reinterpret_cast<const Floats<N>*>(values_ + vector * length_ + position);
  }

 private:
  static __host__ __device__ constexpr int padded(int length) { return (length + 3) & ~3; }

  float* values_;
  int length_;
};

}  // namespace fusedops::cuda
