// Chooses the tiling for the norms' backward kernel, whose groups stay on the GPU and walk down the
// rows.
#pragma once

#include "row_launch.cuh"

namespace fusedops::cuda {

struct WalkRule {
  int multiprocessors;
  int slots;        // that a thread should fill; it fills more if the row is too wide for that
  int max_threads;  // that the kernel can have in a block
};

// Few rows leave most of the GPU idle.
inline bool has_few_rows(const RowTiling& tiling, int multiprocessors) {
  return tiling.rows * 8 <= multiprocessors;
}

// Whether to split a row that one block could hold. In a narrower row the meeting would cost more
// than it saves, the more so if it takes a plain row away from a plain kernel.
inline bool is_worth_spreading(const RowTiling& tiling, int multiprocessors) {
  return has_few_rows(tiling, multiprocessors) && tiling.packs > (tiling.edge ? 256 : 1024);
}

// The usual block of a split row. Two share a multiprocessor, so that one works while the other
// waits for its group.
constexpr int kSegmentThreads = 256;

// Returns false if the row is too wide for a cluster.
inline bool divide_over_cluster(RowTiling& tiling, const WalkRule& rule) {
  const int64_t block_packs = ceil_div(tiling.packs, kMaxClusterBlocks);
  const int usual_threads = std::min(kSegmentThreads, rule.max_threads);
  // One or two clusters of the largest blocks lose to two passes that use the whole GPU.
  const int max_threads = tiling.rows <= 2 ? usual_threads : rule.max_threads;
  if (block_packs > kMaxSlots * max_threads) return false;

  const int slots = std::clamp<int>(ceil_div(block_packs, usual_threads), rule.slots, kMaxSlots);
  const int fewest_threads = ceil_div(block_packs, slots * kWarpSize) * kWarpSize;
  const bool spread = has_few_rows(tiling, rule.multiprocessors);
  tiling.divide_row(slots, spread ? fewest_threads : std::max(fewest_threads, usual_threads));
  return true;
}

inline void keep_rows_whole(RowTiling& tiling, const WalkRule& rule) {
  tiling.divide_row(std::max<int>(rule.slots, ceil_div(tiling.packs, rule.max_threads)),
                    rule.max_threads);
  // Rows share a block only when every multiprocessor has one.
  const int64_t rows_each = ceil_div(tiling.rows, rule.multiprocessors);
  const int most_rows = rule.max_threads / tiling.block.x;
  // A walk of narrow rows is quicker in two blocks to a multiprocessor. Wider ones would leave too
  // many partial sums.
  const bool suits_two_blocks = rows_each > most_rows && tiling.block.x <= 2 * kWarpSize;
  tiling.stack_rows(suits_two_blocks ? most_rows / 2 : std::min<int64_t>(most_rows, rows_each));
}

inline void divide_for_two_passes(RowTiling& tiling, const WalkRule& rule) {
  const bool spread = has_few_rows(tiling, rule.multiprocessors);
  const int small_block = std::min(kSegmentThreads / 2, rule.max_threads);
  tiling.divide_row(kMaxSlots, spread ? small_block : rule.max_threads);
}

// `launch_for(tiling)` returns a RowLaunch, and `start(launch)` runs the one that is chosen.
template <typename LaunchFor, typename Start>
cudaError_t plan_walk(RowTiling tiling, const WalkRule& rule, LaunchFor launch_for, Start start) {
  const bool fits_a_block = tiling.fits(kMaxSlots, rule.max_threads);
  const bool wants_cluster = !fits_a_block || is_worth_spreading(tiling, rule.multiprocessors);
  int groups;
  if (wants_cluster && divide_over_cluster(tiling, rule)) {
    auto launch = launch_for(tiling);
    FUSEDOPS_TRY(launch.resident_groups(&groups));
    // If a period's groups can't all run at once, they take longer than two passes.
    if (groups >= std::min<int64_t>(tiling.period(), tiling.rows)) {
      launch.tiling.limit_groups(groups);
      launch.tiling.drop_spare_groups();
      return start(launch);
    }
  }

  if (fits_a_block) {
    keep_rows_whole(tiling, rule);
  } else {
    divide_for_two_passes(tiling, rule);
  }
  auto launch = launch_for(tiling);
  launch.two_passes = !fits_a_block;
  FUSEDOPS_TRY(launch.resident_groups(&groups));
  launch.tiling.limit_groups(groups);
  return start(launch);
}

}  // namespace fusedops::cuda
