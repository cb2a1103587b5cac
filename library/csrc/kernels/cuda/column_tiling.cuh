// How a kernel divides a matrix if each thread keeps to one piece's worth of columns. Such a thread
// loads its parameters once, and sums their gradients in its registers.
//
// A block is blockDim.x pieces wide, and its blockDim.y lanes take different rows. A band is the
// blocks that lie side by side. The grid is one-dimensional and runs along a band first, so that
// blocks that run together touch neighbouring memory.
#pragma once

#include "column_fold.cuh"

namespace fusedops::cuda {

struct ColumnTiling {
  static constexpr int kThreads = 128;

  int64_t pieces;  // in a row
  int blocks_per_band;
  dim3 block;

  // A block has at least `lanes` lanes, and is as wide as it can be without a warp past the row.
  explicit ColumnTiling(int64_t pieces, int lanes = 1) : pieces(pieces) {
    int columns = kThreads / ceil_to_power_of_2(lanes);
    while (columns > kWarpSize && ceil_div(pieces, kWarpSize) * kWarpSize % columns) columns /= 2;
    while (columns / 2 >= pieces) columns /= 2;
    blocks_per_band = ceil_div(pieces, columns);
    block = dim3(columns, kThreads / columns);
  }

  // With more lanes, a block's part of a row would be too short to move well.
  static constexpr int most_lanes(int piece_bytes) {
    constexpr int kFewestBytes = 64;
    return kThreads * piece_bytes / kFewestBytes;
  }

  Grid grid(int64_t bands) const { return {dim3(bands * blocks_per_band), block}; }

  __device__ int64_t column() const {
    return int64_t{blockIdx.x % blocks_per_band} * blockDim.x + threadIdx.x;
  }
  __device__ int band() const { return blockIdx.x / blocks_per_band; }
  // Which of the grid's threads with this column this is.
  __device__ int64_t lane() const { return int64_t{band()} * blockDim.y + threadIdx.y; }
};

// Goes down one column of a matrix. Stepping an address costs far less than working each one out.
template <typename T, int N>
class ColumnCursor {
 public:
  // Both count pieces.
  __device__ ColumnCursor(const void* matrix, int64_t index, int64_t step)
      : at_(static_cast<char*>(const_cast<void*>(matrix)) + index * sizeof(Pack<T, N>)),
        step_(step * sizeof(Pack<T, N>)) {}

  __device__ void prefetch() const { prefetch_line(at_); }

  // Each of these moves on by one step.
  __device__ void load_if(bool wanted, Pack<T, N>& piece) {
    __builtin_assume(__isGlobal(at_));
    if (wanted) piece = Pack<T, N>::load(at_, 0);
    advance();
  }
  __device__ void store(const Floats<N>& values) {
    __builtin_assume(__isGlobal(at_));
    Pack<T, N>::narrow(values).store(at_, 0);
    advance();
  }

 private:
  // Left to itself, the compiler would work out each address anew.
  __device__ void advance() {
    at_ += step_;
    if constexpr (N < kFullPack<T>) asm("" : "+l"(at_));
  }

  char* at_;
  int64_t step_;
};

// Leaves the block's totals in the `sums` of its first lane. The whole block must call this.
template <int kVectors, int N>
__device__ void add_up_lanes(Floats<N> (&sums)[kVectors]) {
  if (blockDim.y == 1) return;
  // Four floats a thread leave room for the fold's padding.
  __shared__ Floats<std::max(N, 4)> memory[kVectors * ColumnTiling::kThreads];
  ColumnFold<kVectors> fold(memory, blockDim.x * N);
#pragma unroll
  for (int vector = 0; vector < kVectors; ++vector) fold.put(vector, threadIdx.x * N, sums[vector]);
  fold.add_rows();
#pragma unroll
  for (int vector = 0; vector < kVectors; ++vector) {
    sums[vector] = fold.template totals<N>(vector, threadIdx.x * N);
  }
}

}  // namespace fusedops::cuda
