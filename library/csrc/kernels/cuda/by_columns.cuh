// How the norms divide a matrix of few wide rows. Whole rows would leave most of the GPU idle.
//
// A first kernel sums segments of the rows, and a second goes down the columns and writes the
// results. The second loads its operands before it waits, so the two run side by side. That is safe
// because the first has waited for those operands, and only reads them too.
#pragma once

#include "column_tiling.cuh"
#include "row_reducer.cuh"

namespace fusedops::cuda::by_columns {

constexpr int kMaxRows = ColumnTiling::kThreads;  // each needs a thread to add up its segments

// Smaller pieces make more segments, and so need larger blocks.
template <int N>
constexpr int kSegmentThreads = N < 8 ? 1024 : 256;

// The most pieces that a thread has: along a row in the first kernel, down a column in the second.
template <int N>
constexpr int kSlots = N == 1 ? 8 : 4;

template <typename T, int N>
constexpr int kMaxLanes = ColumnTiling::most_lanes(N * sizeof(T));

// The matrix is read twice, which costs little while it stays in the L2 cache.
constexpr int64_t kUsualMaxBytes = 8 << 20;

template <typename T, int N>
bool can_hold(int64_t rows, int64_t width, int64_t max_bytes = kUsualMaxBytes) {
  return rows <= std::min(kMaxRows, kSlots<N> * kMaxLanes<T, N>) &&
         rows * width * int64_t{sizeof(T)} <= max_bytes;
}

template <typename T, int N>
class Plan {
 public:
  Plan(int rows, int width, const Gpu& gpu, Queue& queue)
      : rows_(rows), pieces_(width / N), columns_(pieces_, choose_lanes(gpu)) {
    const int slots = pieces_per_thread(rows * pieces_, /*threads=*/60, kSlots<N>, gpu);
    // Every block of the second kernel reads the sums of all segments, so those should be few:
    // at most one for each multiprocessor.
    const int per_row = std::max(gpu.multiprocessors / (N == 1 ? 1 : 2) / rows, 1);
    const int warps = ceil_div(pieces_, per_row * slots * kWarpSize);
    segment_threads_ =
        std::clamp<int>(warps * kWarpSize, ColumnTiling::kThreads, +kSegmentThreads<N>);
    segment_pieces_ = slots * segment_threads_;
    segments_ = ceil_div(pieces_, segment_pieces_);
    adders_ = std::min(kMaxRows / ceil_to_power_of_2(rows), kWarpSize);
    sums_ = reinterpret_cast<Floats<2>*>(queue.scratch(2 * rows * segments_));
  }

  Grid segment_grid() const { return {dim3(segments_, rows_), dim3(segment_threads_)}; }
  Grid column_grid() const { return columns_.grid(1); }

  __device__ int elements_in(int segment) const {
    return N * min(pieces_ - segment * segment_pieces_, segment_pieces_);
  }

  // In the first kernel. Calls visit(slot, column, index) for each of the thread's pieces.
  template <typename Visit>
  __device__ void for_each_in_segment(Visit visit) const {
    const int first = blockIdx.x * segment_pieces_, end = min(first + segment_pieces_, pieces_);
#pragma unroll
    for (int slot = 0; slot < kSlots<N>; ++slot) {
      const int column = first + threadIdx.x + slot * blockDim.x;
      if (column < end) visit(slot, column, blockIdx.y * pieces_ + column);
    }
  }

  __device__ void store_sums(Floats<2> sums) const {
    if (threadIdx.x == 0) sums_[blockIdx.y * segments_ + blockIdx.x] = sums;
  }

  // The rest is for the second kernel.
  __device__ int column() const { return blockIdx.x * blockDim.x + threadIdx.x; }
  __device__ bool has_column() const { return column() < pieces_; }

  // Calls visit(slot, row, index) for each of the thread's pieces.
  template <typename Visit>
  __device__ void for_each_in_column(Visit visit) const {
    const int rows = has_column() ? rows_ : 0;
#pragma unroll
    for (int slot = 0; slot < kSlots<N>; ++slot) {
      const int row = threadIdx.y + slot * blockDim.y;
      if (row < rows) visit(slot, row, row * pieces_ + column());
    }
  }

  // Waits for the first kernel, and returns finish(its segments' sums, add_up) for each row.
  // add_up(term) is the sum of term(segment). The whole block must call this.
  template <typename Finish>
  __device__ const Floats<2>* finish_rows(Finish finish) const {
    __shared__ Floats<2> results[kMaxRows];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int row = min(thread / adders_, rows_ - 1), first = thread % adders_;
    const bool is_first = first == 0 && thread / adders_ < rows_;
    const bool warp_has_row = thread / kWarpSize * kWarpSize < rows_ * adders_;
    const auto add_up = [&](auto term) {
      decltype(term(0)) sum = {};
#pragma unroll 4
      for (int segment = first; segment < segments_; segment += adders_) sum += term(segment);
      return warp_sum(sum, adders_);
    };
    await_previous_kernel(/*lets_next_start=*/true);

    if (warp_has_row) {
      const Floats<2> result = finish(sums_ + row * segments_, add_up);
      if (is_first) results[row] = result;
    }
    __syncthreads();
    return results;
  }

 private:
  int choose_lanes(const Gpu& gpu) const {
    const int rows_each = pieces_per_thread(rows_ * pieces_, /*threads=*/120, kSlots<N>, gpu);
    return std::min<int>(ceil_div(rows_, rows_each), kMaxLanes<T, N>);
  }

  int rows_, pieces_;
  ColumnTiling columns_;
  int segment_threads_, segment_pieces_, segments_;
  int adders_;       // threads that add up one row's segments
  Floats<2>* sums_;  // [rows, segments]
};

}  // namespace fusedops::cuda::by_columns
