// Brings the norms' backward kernel its operands one row ahead.
#pragma once

#include "norm_gradient_terms.cuh"
#include "row_share.cuh"

namespace fusedops::cuda {

// The kernel's accumulators leave no registers to prefetch into, so the next row's packs travel to
// a ring in shared memory by cp.async. A thread reads only the packs that it copied, so the ring
// needs no barrier. It is [warp][stage][operand][slot][lane]. The weight follows it, and then the
// statistics of each warp's rows.
struct PrefetchRing {
  static constexpr int kStages = 2;  // the row in work, and the next
  static constexpr int kWarpPacks = kMaxSlots * kWarpSize;

  static __host__ __device__ int stage_packs(const NormBackward& args) {
    return (args.grad_sum ? 3 : 2) * kWarpPacks;
  }

  static int bytes(const NormBackward& args, dim3 block) {
    const int ring = block.x * block.y / kWarpSize * kStages * stage_packs(args);
    const int weight = ceil_div(block.x, kWarpSize) * kWarpPacks;
    const int statistics = ceil_div(block.x, kWarpSize) * block.y * kStages;
    return (ring + weight) * sizeof(uint4) + statistics * sizeof(RowStatistics);
  }
};

template <typename T, bool kCentered, Form kForm>
class Prefetcher : PrefetchRing {
  using Share = RowShare<T, kForm>;

 public:
  enum Operand { kInput, kGradOutput, kGradSum };

  // Every thread of the block must call this.
  __device__ Prefetcher(const NormBackward& args, const Share& share, uint4* ring)
      : args_(args), share_(share) {
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int warps = blockDim.x * blockDim.y / kWarpSize;
    const int warp_packs = kStages * stage_packs(args);
    const int row_warps = (blockDim.x + kWarpSize - 1) / kWarpSize;
    const int row_warp = threadIdx.x / kWarpSize;
    uint4* const weights = ring + warps * warp_packs;
    auto* const statistics = reinterpret_cast<RowStatistics*>(weights + row_warps * kWarpPacks);

    stages_ = ring + thread / kWarpSize * warp_packs + thread % kWarpSize;
    weight_ = weights + row_warp * kWarpPacks + threadIdx.x % kWarpSize;
    statistics_ = statistics + (threadIdx.y * row_warps + row_warp) * kStages;
    request(share.first_row());

    // The weight stays in shared memory; reading it through the L1 cache costs an H200 up to 5%.
    auto weight = share.load_parameter(args.weight);
    share.for_each_piece([&](auto piece) { keep_weight(piece, weight[piece]); });
    __syncthreads();
  }

  // Waits for the row that was requested last, and requests `next_row`.
  __device__ void advance(int64_t next_row) {
    current_ ^= 1;
    current_edge_ = next_edge_;
    __syncwarp();  // the lanes of a row share one copy of its statistics
    request(next_row);
    __pipeline_wait_prior(1);
    __syncwarp();
  }

  __device__ RowStatistics statistics() const { return statistics_[current_]; }

  __device__ Pack<T> get(Operand operand, PackPiece<T> piece) const {
    return {*place(current_, operand, piece.slot)};
  }
  __device__ Pack<T, 1> get(Operand operand, EdgePiece<T>) const {
    return current_edge_.of[operand];
  }
  __device__ Pack<T> weight(PackPiece<T> piece) const { return {weight_[piece.slot * kWarpSize]}; }
  __device__ Pack<T, 1> weight(EdgePiece<T>) const { return edge_weight_; }

 private:
  // One element is too small for cp.async, so the edge does go through registers.
  struct Edge {
    Pack<T, 1> of[3];
  };

  __device__ uint4* place(int stage, Operand operand, int slot) const {
    return stages_ + stage * stage_packs(args_) + operand * kWarpPacks + slot * kWarpSize;
  }

  __device__ void request(int64_t row) {
    // Loaded into registers, the statistics would make the current row wait for the next: the
    // compiler tracks both rows' loads with one counter. That costs an H200 up to a quarter.
    if (row < args_.rows && threadIdx.x % kWarpSize == 0) {
      RowStatistics& next = statistics_[current_ ^ 1];
      if constexpr (kCentered) __pipeline_memcpy_async(&next.mean, args_.mean + row, sizeof(float));
      __pipeline_memcpy_async(&next.rstd, args_.rstd + row, sizeof(float));
    }
    const auto fetch_all = [&](Operand operand, const void* matrix) {
      share_.for_each_piece(row, [&](auto piece) { fetch(operand, matrix, piece); });
    };
    fetch_all(kInput, args_.input);
    fetch_all(kGradOutput, args_.grad_output);
    if (args_.grad_sum) fetch_all(kGradSum, args_.grad_sum);
    __pipeline_commit();
  }

  __device__ void fetch(Operand operand, const void* matrix, PackPiece<T> piece) {
    piece.copy_async(place(current_ ^ 1, operand, piece.slot), matrix);
  }
  __device__ void fetch(Operand operand, const void* matrix, EdgePiece<T> piece) {
    next_edge_.of[operand] = piece.load(matrix);
  }

  __device__ void keep_weight(PackPiece<T> piece, Pack<T> weight) {
    if (threadIdx.y == 0) weight_[piece.slot * kWarpSize] = weight.bits;
  }
  __device__ void keep_weight(EdgePiece<T>, Pack<T, 1> weight) { edge_weight_ = weight; }

  const NormBackward& args_;
  const Share& share_;
  uint4 *stages_, *weight_;
  RowStatistics* statistics_;
  int current_ = 1;  // the stage in work
  Edge current_edge_, next_edge_ = {};
  Pack<T, 1> edge_weight_;
};

}  // namespace fusedops::cuda
