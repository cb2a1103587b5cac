// Divides a matrix for one of the kernels of norm_forward_by_rows.cuh, and starts that kernel.
#pragma once

#include "norm_forward_by_rows.cuh"
#include "row_launch.cuh"

namespace fusedops::cuda::by_rows {

constexpr int kSegmentThreads = 256;  // the usual block of a split row

// A wider row is split, if the GPU has clusters.
constexpr int usual_block_packs(int slots) { return 2 * kSegmentThreads * slots; }

// The threads that a multiprocessor has the registers for. Its four quarters each hold whole warps.
constexpr int resident_threads(int registers) { return 65536 / registers / 128 * 128; }

using Kernel = void (*)(NormForward, Pace, RowTiling, Meeting);
using Launch = RowLaunch<Kernel>;

// A kernel, and what it gives each thread.
struct Choice {
  Kernel kernel;
  Form form;
  int element_bytes, pack_size, slots, registers;
  Kernel lean = nullptr;  // takes its place if the rows go to clusters
};

template <typename T, bool kCentered, Form kForm, int kSlots, int N, Timing kTiming,
          int kRegisters = kMaxRegisters>
Choice choice_of(int slots = kSlots) {
  const Kernel kernel = norm_forward<T, kCentered, kForm, kSlots, N, kTiming, kRegisters>;
  return {kernel, kForm, sizeof(T), N, slots, kRegisters};
}

// Whether each row can have a cluster of this size, with a multiprocessor for each block. A cluster
// can't cross the GPU's partitions, so some multiprocessors are always left over.
inline bool has_room_for_clusters(int64_t rows, int blocks, const Gpu& gpu) {
  return rows * blocks <= gpu.multiprocessors * 7 / 8;
}

// With a block for each, so few rows would leave most of the GPU idle.
inline bool has_few_rows(int64_t rows, const Gpu& gpu) { return 4 * rows <= gpu.multiprocessors; }

// How many blocks should share a row as a cluster; one if it is better off without.
inline int cluster_blocks(const NormForward& args, const Choice& choice, const Gpu& gpu) {
  if (!may_split(choice.form) || args.width > kMaxClusterWidth) return 1;
  const int64_t packs = args.width / choice.pack_size;
  const int blocks = ceil_div(packs, choice.slots * kSegmentThreads);
  if (blocks > 1 && has_few_rows(args.rows, gpu)) {
    constexpr int kHalf = kMaxClusterBlocks / 2;
    const bool has_room = has_room_for_clusters(args.rows, kMaxClusterBlocks, gpu);
    return has_room || blocks > kHalf ? kMaxClusterBlocks : kHalf;
  }
  if (packs <= usual_block_packs(choice.slots)) return 1;
  // If the blocks are few, twice as many spread more evenly over the multiprocessors.
  const bool are_few = args.rows * blocks <= 2 * gpu.multiprocessors;
  return std::min(are_few ? 2 * blocks : blocks, kMaxClusterBlocks);
}

inline RowTiling divide(const NormForward& args, int pack_size, int slots, int max_threads) {
  RowTiling tiling(args.rows, args.width, pack_size);
  tiling.divide_row(slots, max_threads);
  // Rows that need fewer threads than this share a block.
  const int stack_threads = pack_size == 1 ? 256 : 128;
  if (tiling.segments == 1) tiling.stack_rows(stack_threads / tiling.block.x);
  tiling.cover_rows();
  return tiling;
}

inline int64_t input_bytes(const NormForward& args, const Choice& choice) {
  return (args.residual ? 2 : 1) * args.rows * args.width * choice.element_bytes;
}

// Input and output nearly fill the L2 cache. The output can stay there if the input leaves first.
inline bool evicts_input(const NormForward& args, const Choice& choice, const Gpu& gpu) {
  const int64_t bytes = 2 * input_bytes(args, choice);
  const bool nearly_fill = bytes > gpu.l2_bytes / 4 * 3 && bytes <= gpu.l2_bytes;
  return nearly_fill && can_evict(choice.form, choice.pack_size);
}

// Where the L2 cache has room for input and output, the input has most likely just been written
// there. LayerNorm waits longer for its sums, and so gains by prefetching sooner.
inline bool finds_input_cached(const NormForward& args, const Choice& choice, const Gpu& gpu) {
  if (evicts_input(args, choice, gpu)) return args.residual != nullptr;  // the residual stays
  const int room = args.centered ? gpu.l2_bytes / 4 * 3 : gpu.l2_bytes;
  return 2 * input_bytes(args, choice) <= room;
}

inline Lookahead choose_lookahead(const NormForward& args, const Choice& choice,
                                  const RowTiling& tiling, const Gpu& gpu) {
  constexpr int kBytesAhead = 32 << 10;  // for each multiprocessor
  if (finds_input_cached(args, choice, gpu)) return {};

  const int inputs = args.residual ? 2 : 1;
  const int64_t row_bytes = args.width * choice.element_bytes, matrix_bytes = args.rows * row_bytes;
  const int64_t group_bytes = tiling.block.y * row_bytes;
  const int64_t segment_bytes = tiling.segment_packs * tiling.pack_size * choice.element_bytes;
  const uint32_t block_packs =
      ceil_div(tiling.segments > 1 ? segment_bytes : group_bytes, kAlignment);
  const uint32_t groups = ceil_div(kBytesAhead * gpu.multiprocessors, inputs * group_bytes);
  // A prefetch may run on into the next group, so the last group has none.
  const uint32_t end = (matrix_bytes - kAlignment) / group_bytes;
  return {groups, end, block_packs * uint32_t{kAlignment}, group_bytes};
}

// The next kernel gains by starting beside a small grid, or in the gaps of the last of many waves.
// Beside a single wave of clusters or of light threads, it would crowd onto what room is left.
inline bool lets_next_start(const Choice& choice, const RowTiling& tiling, const Gpu& gpu) {
  const int64_t blocks = int64_t{tiling.groups} * tiling.segments;
  const int64_t threads_each = blocks * tiling.block.x * tiling.block.y / gpu.multiprocessors;
  // Few rows go to the lean kernel if a cluster can hold them, and it leaves twice the room.
  const int small_grid = choice.lean && has_few_rows(tiling.rows, gpu) ? 512 : 256;
  if (threads_each <= small_grid) return true;
  if (choice.form == Form::kInRuns) {
    const int crowded_until = tiling.pack_size == 1 ? 768 : resident_threads(choice.registers);
    return threads_each <= 512 || threads_each > crowded_until;
  }
  if (threads_each > 1024 || tiling.pack_size == 1) return true;
  return tiling.segments == 1 && tiling.slots == kMaxSlots;
}

inline Pace choose_pace(const NormForward& args, const Choice& choice, const RowTiling& tiling,
                        const Gpu& gpu) {
  // More threads would queue to prefetch the same lines of the weight.
  const bool is_tiny = args.rows <= 32 && args.rows * tiling.packs <= 32768;
  return {choose_lookahead(args, choice, tiling, gpu), is_tiny, evicts_input(args, choice, gpu),
          lets_next_start(choice, tiling, gpu)};
}

inline cudaError_t start_pass(Launch launch, const NormForward& args, Pace pace, Meeting meeting,
                              Queue& queue) {
  RowTiling& tiling = launch.tiling;
  for (; tiling.first_segment < tiling.segments; tiling.first_segment += kMaxGridHeight) {
    FUSEDOPS_TRY(launch.start(meeting, queue, args, pace));
  }
  return cudaSuccess;
}

inline cudaError_t launch_two_passes(NormForward args, const Choice& choice, const Gpu& gpu,
                                     Queue& queue) {
  Launch launch = {choice.kernel, choice.form,
                   divide(args, choice.pack_size, choice.slots, kSegmentThreads)};
  launch.two_passes = true;
  const Pace pace = choose_pace(args, choice, launch.tiling, gpu);
  Floats<2>* sums = launch.allocate_sums(queue);
  FUSEDOPS_TRY(start_pass(launch, args, pace, {Pass::kFirst, sums}, queue));
  if (args.residual) {  // the first pass has added it
    args.input = args.sum;
    args.residual = nullptr;
  }
  return start_pass(launch, args, pace, {Pass::kSecond, sums}, queue);
}

inline cudaError_t launch(const NormForward& args, const Choice& choice, const Gpu& gpu,
                          Queue& queue) {
  const auto start = [&](const Launch& launch) {
    return launch.start({}, queue, args, choose_pace(args, choice, launch.tiling, gpu));
  };
  if (const int blocks = cluster_blocks(args, choice, gpu); blocks > 1) {
    const int warps = ceil_div(args.width / choice.pack_size, blocks * choice.slots * kWarpSize);
    const Launch split = {choice.lean ? choice.lean : choice.kernel, choice.form,
                          divide(args, choice.pack_size, choice.slots, warps * kWarpSize)};
    int clusters;
    FUSEDOPS_TRY(split.resident_groups(&clusters));
    if (clusters > 0) return start(split);
  }
  const RowTiling whole = divide(args, choice.pack_size, choice.slots, kMaxThreads);
  if (whole.segments == 1) return start({choice.kernel, choice.form, whole});
  return launch_two_passes(args, choice, gpu, queue);
}

}  // namespace fusedops::cuda::by_rows
