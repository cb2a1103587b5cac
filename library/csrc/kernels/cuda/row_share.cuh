// One thread's part of a RowTiling.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "row_tiling.cuh"

namespace fusedops::cuda {

// A piece is what a thread moves at once: a pack, or an element of the edge. The two kinds have the
// same methods, so a kernel states each step once. A parameter is a vector as wide as the matrix.
template <typename T, int N = kFullPack<T>>
struct PackPiece {
  static constexpr int kSize = N;
  using Bits = typename Pack<T, N>::Bits;
  int slot;
  int position;               // among the block's elements of the row
  int64_t in_row, in_matrix;  // where slot 0 lies, in packs
  uint32_t bytes_further;     // kept apart, so that the slots share the 64-bit arithmetic

  __device__ Pack<T, N> load(const void* matrix) const { return {*address(matrix, in_matrix)}; }
  __device__ Pack<T, N> load_streaming(const void* matrix) const {
    return {__ldcs(address(matrix, in_matrix))};
  }
  __device__ void store(void* matrix, Pack<T, N> pack) const {
    *const_cast<Bits*>(address(matrix, in_matrix)) = pack.bits;
  }
  __device__ void copy_async(uint4* to, const void* matrix) const {
    __pipeline_memcpy_async(to, address(matrix, in_matrix), sizeof(uint4));
  }
  __device__ void prefetch(const void* matrix, const void* parameter) const {
    prefetch_line(address(matrix, in_matrix));
    prefetch_line(address(parameter, in_row));
  }
  // The aligned pack in which this piece's columns start. In a plain row it is those columns.
  __device__ Pack<T, N> load_parameter(const void* parameter) const {
    return {*address(parameter, in_row)};
  }
  __device__ Pack<T, N> load_next(const void* parameter) const {
    return {address(parameter, in_row)[1]};
  }

 private:
  __device__ const Bits* address(const void* tensor, int64_t pack) const {
    const char* slot_0 = static_cast<const char*>(tensor) + pack * sizeof(Bits);
    return reinterpret_cast<const Bits*>(slot_0 + bytes_further);
  }
};

template <typename T>
struct EdgePiece {
  static constexpr int kSize = 1;
  int position;
  int64_t in_row, in_matrix;  // in elements

  __device__ Pack<T, 1> load(const void* matrix) const {
    return Pack<T, 1>::load(matrix, in_matrix);
  }
  __device__ void store(void* matrix, Pack<T, 1> element) const {
    element.store(matrix, in_matrix);
  }
  __device__ Pack<T, 1> load_parameter(const void* parameter) const {
    return Pack<T, 1>::load(parameter, in_row);
  }
};

// A value in registers for each of a thread's pieces.
template <typename OfPack, typename OfEdge, int kSlots>
struct PerPiece {
  OfPack packs[kSlots];
  OfEdge edge;

  template <typename T, int N>
  __device__ OfPack& operator[](PackPiece<T, N> piece) {
    return packs[piece.slot];
  }
  template <typename T>
  __device__ OfEdge& operator[](EdgePiece<T>) {
    return edge;
  }
};

template <typename T, Form kForm, int kSlots = kMaxSlots, int N = kFullPack<T>>
class RowShare {
  static constexpr bool kGeneral = kForm == Form::kGeneral;
  static constexpr bool kSplits = may_split(kForm);
  static constexpr bool kHasEdge = kGeneral || kForm == Form::kRagged;
  // If a fixed number of lanes takes each run of a row, a thread's slots lie a constant distance
  // apart. That saves the registers of their addresses, and half a single element's instructions.
  static constexpr bool kInRuns =
      kForm == Form::kInRuns || kForm == Form::kSplit || (kForm == Form::kSegmented && N == 1);
  static constexpr int kRunLanes = kForm == Form::kInRuns && N > 1 ? kPacksInALine : kWarpSize;

 public:
  static constexpr int kFewestThreads = kForm == Form::kInRuns ? kRunLanes : 1;  // in a row
  using Values = PerPiece<Pack<T, N>, Pack<T, 1>, kSlots>;

  __device__ explicit RowShare(const RowTiling& tiling)
      : tiling_(tiling),
        packs_(kSplits ? tiling.packs_in(segment()) : tiling.packs),
        first_pack_(int64_t{segment()} * tiling.segment_packs),
        head_(kHasEdge ? -((kGeneral ? group() : first_row()) * tiling.width) & (N - 1) : 0) {}

  __device__ int segment() const {
    if (kGeneral) return blockIdx.x;
    return kSplits ? tiling_.first_segment + blockIdx.y : 0;
  }
  __device__ uint32_t group() const { return kGeneral ? blockIdx.y : blockIdx.x; }
  __device__ bool is_split() const {
    return kForm == Form::kSplit || (kSplits && tiling_.segments > 1);
  }

  // A thread's rows are first_row(), first_row() + stride() and so on.
  __device__ int64_t first_row() const {
    if (kForm == Form::kSplit) return group();
    const uint32_t phase = group() & ((1 << period_bits()) - 1);
    return int64_t{group() - phase} * blockDim.y + phase + rows_above();
  }
  __device__ int stride() const { return tiling_.groups * blockDim.y; }
  // The whole block makes the same trips, for its barriers, though some rows may be past the end.
  __device__ bool block_has_work(int64_t row) const { return row - rows_above() < tiling_.rows; }

  // A row past the end has no pieces.
  template <typename Visit>
  __device__ void for_each_piece(int64_t row, Visit visit) const {
    visit_pieces(row, kForm == Form::kSplit || row < tiling_.rows, visit);
  }

  // For work on the columns alone.
  template <typename Visit>
  __device__ void for_each_piece(Visit visit) const {
    visit_pieces(0, true, visit);
  }

  __device__ Values load(const void* matrix, int64_t row) const {
    Values values;
    for_each_piece(row, [&](auto piece) { values[piece] = piece.load(matrix); });
    return values;
  }

  // The caches let these lines go before any others.
  __device__ Values load_for_the_last_time(const void* matrix, int64_t row) const {
    Values values;
    for_each_piece(row, [&](auto piece) { values[piece] = piece.load_streaming(matrix); });
    return values;
  }

  // Asks the L2 cache for the block's packs of a row.
  __device__ void prefetch_row(const void* matrix, int64_t row) const {
    if (threadIdx.x > 0 || row >= tiling_.rows || packs_ == 0) return;
    const int64_t pack = row_start(row) + first_pack_;
    prefetch_packs(static_cast<const uint4*>(matrix) + pack, packs_ * sizeof(uint4));
  }

  // Asks it for the thread's pieces of a row and of a parameter. That also works out their
  // addresses, which a small kernel would otherwise do after its wait.
  __device__ void prefetch_pieces(int64_t row, const void* matrix, const void* parameter) const {
    for_each_piece(row, [&](auto piece) { piece.prefetch(matrix, parameter); });
  }

  // A parameter's values at the columns of one piece.
  template <typename Piece>
  __device__ Pack<T, Piece::kSize> load_parameter(const void* parameter, Piece piece) const {
    const auto aligned = piece.load_parameter(parameter);
    if constexpr (kHasEdge && Piece::kSize > 1) {
      return aligned.shifted(head_, piece.load_next(parameter));
    }
    return aligned;
  }

  // The same for all the thread's pieces. Shifting apart from loading keeps the slots free of
  // branches, so that all the loads are under way at once.
  __device__ Values load_parameter(const void* parameter) const {
    Values values = {}, next = {};
    for_each_piece([&](auto piece) { values[piece] = piece.load_parameter(parameter); });
    if constexpr (kHasEdge) {
      visit_pieces(0, head_ > 0, [&](auto piece) {
        if constexpr (decltype(piece)::kSize > 1) next[piece] = piece.load_next(parameter);
      });
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        values.packs[slot] = values.packs[slot].shifted(head_, next.packs[slot]);
      }
    }
    return values;
  }

  // The block's elements of a row are numbered by position: first its packs, then the edge.
  __device__ int positions() const { return packs_ * N + edge(); }
  __device__ int64_t column_at(int position) const {
    if (!kGeneral || position < packs_ * N) return head_ + first_pack_ * N + position;
    return edge_column(position - packs_ * N);
  }

 private:
  template <typename Visit>
  __device__ void visit_pieces(int64_t row, bool exists, Visit visit) const {
    const int run = tiling_.slots * kRunLanes;
    const int first =
        kInRuns ? threadIdx.x / kRunLanes * run + threadIdx.x % kRunLanes : threadIdx.x;
    const int left = (exists ? packs_ : 0) - first, reach = kInRuns ? min(left, run) : left;
    const int64_t in_row = first_pack_ + static_cast<uint32_t>(first),
                  in_matrix = row_start(row) + in_row;
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      const int further = slot * (kInRuns ? kRunLanes : blockDim.x);
      // Many single elements are worth a branch past all the slots that are left.
      if (N == 1 && slot % (kInRuns ? 4 : 1) == 0 && further >= reach) break;
      if (further < reach) {
        const uint32_t bytes_further = further * sizeof(Pack<T, N>);
        visit(PackPiece<T, N>{slot, (first + further) * N, in_row, in_matrix, bytes_further});
      }
    }
    if constexpr (kHasEdge) {
      const int index = threadIdx.x;
      const int64_t column = edge_column(index);
      if (exists && index < edge()) {
        visit(EdgePiece<T>{packs_ * N + index, column, row * tiling_.width + column});
      }
    }
  }

  // In packs.
  __device__ int64_t row_start(int64_t row) const {
    if (kHasEdge) return static_cast<uint64_t>(row * tiling_.width + head_) / N;
    return kSplits ? row * tiling_.packs : row * packs_;
  }
  __device__ int period_bits() const { return kGeneral ? tiling_.period_bits : 0; }
  __device__ int rows_above() const { return threadIdx.y << period_bits(); }
  __device__ int edge() const { return kHasEdge && segment() == 0 ? tiling_.edge : 0; }
  __device__ int64_t edge_column(int index) const {
    return index < head_ ? index : index + tiling_.packs * N;
  }

  const RowTiling& tiling_;
  int packs_;           // in the segment
  int64_t first_pack_;  // of the segment
  int head_;
};

}  // namespace fusedops::cuda
