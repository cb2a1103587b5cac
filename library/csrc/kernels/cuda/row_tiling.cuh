// How the norm kernels divide a [rows, width] matrix among blocks and threads.
//
// A row is a run of aligned packs. If its width is not a multiple of a pack, the row is ragged: it
// starts anywhere in a pack, and the few elements around the run, its edge, are moved one by one.
//
//     | head | pack | pack | pack | pack | pack | pack | tail |      edge = head + tail
//            |     segment 0      |     segment 1      |
//
// A block works on blockDim.y whole rows, each a single segment, or on one segment of a split row.
// blockDim.x threads take a segment's packs in turn, so each has a few, in its slots. The first
// threads of segment 0 also take the edge. The blocks that hold the same rows are a group.
#pragma once

#include "launch.cuh"

namespace fusedops::cuda {

constexpr int kMaxSlots = 4;
constexpr int kPacksInALine = 8;  // of the caches

// Which rows a kernel takes. The fewer kinds, the leaner it is.
enum class Form {
  kPlain,      // whole rows without an edge
  kInRuns,     // the same, if they have the lanes for a run: see RowShare
  kSplit,      // split rows without an edge
  kSegmented,  // whole or split rows without an edge
  kRagged,     // any rows
  kGeneral,    // any rows, with groups that walk down the matrix
};

constexpr bool may_split(Form form) { return form != Form::kPlain && form != Form::kInRuns; }

struct RowTiling {
  int64_t rows, width;
  int64_t packs;  // in a row
  int pack_size;
  int edge;  // elements in a row's edge; zero unless it is ragged
  // Rows that lie 2^period_bits apart start equally far into a pack. A group keeps to such rows, so
  // that each of its threads always meets the same columns.
  int period_bits = 0;

  dim3 block;
  int slots = 0;  // that a thread fills
  int segments = 1;
  int segment_packs = 0, last_segment_packs = 0;
  int first_segment = 0;  // of a launch, if the segments are more than a grid can hold
  int groups = 1;

  RowTiling(int64_t rows, int64_t width, int pack_size)
      : rows(rows), width(width), packs(width / pack_size), pack_size(pack_size) {
    // A ragged row leaves one more pack to its edge. Every row then has as many packs, wherever it
    // starts, and RowShare::load_parameter never reads beyond a parameter's end.
    if (width % pack_size != 0 && packs > 0) --packs;
    edge = width - packs * pack_size;
    while ((width << period_bits) % pack_size != 0) ++period_bits;
  }

  bool is_plain() const { return edge == 0 && segments == 1; }
  bool fits(int slots, int threads) const { return packs <= slots * threads; }
  int period() const { return 1 << period_bits; }

  // Gives each thread up to `slots` packs, and splits a row that needs more than `max_threads`.
  void divide_row(int slots, int max_threads) {
    this->slots = slots;
    segments = std::max<int64_t>(ceil_div(packs, slots * max_threads), 1);
    const int needed = std::max<int64_t>(ceil_div(packs, int64_t{slots} * segments), edge);
    const bool whole_warps = needed > kWarpSize || segments > 1;
    block.x = whole_warps ? ceil_div(needed, kWarpSize) * kWarpSize : ceil_to_power_of_2(needed);
    segment_packs = block.x * slots;
    // Rounding the block up may have left the last segments empty.
    segments = std::max<int64_t>(ceil_div(packs, segment_packs), 1);
    last_segment_packs = packs - int64_t{segments - 1} * segment_packs;
  }

  // Gives a block up to `max_rows` whole rows, or more if it takes more to fill its last warp.
  void stack_rows(int64_t max_rows) {
    const int rows_per_warp = std::max<int>(kWarpSize / block.x, 1);
    const int wanted = std::clamp<int64_t>(max_rows, 1, ceil_div(rows, period()));
    block.y = ceil_div(wanted, rows_per_warp) * rows_per_warp;
  }

  void cover_rows() { groups = ceil_div(rows, block.y); }

  // With fewer groups than cover the rows, each walks down the matrix. They come in whole periods.
  void limit_groups(int max_groups) {
    const int64_t covering = ceil_div(rows, block.y * period());
    groups = std::min(period() * std::clamp<int64_t>(max_groups / period(), 1, covering), rows);
  }

  // Keeps only as many groups as it takes to finish in the same number of trips.
  void drop_spare_groups() {
    const int64_t trips = ceil_div(rows, int64_t{groups} * block.y);
    limit_groups(period() * ceil_div(rows, trips * block.y * period()));
  }

  __device__ int packs_in(int segment) const {
    return segment + 1 < segments ? segment_packs : last_segment_packs;
  }
  __device__ int elements_in(int segment) const {
    return packs_in(segment) * pack_size + (segment == 0 ? edge : 0);
  }
};

}  // namespace fusedops::cuda
