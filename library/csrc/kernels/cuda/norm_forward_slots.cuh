// How many packs of a row each thread of the norms' forward pass should take.
//
// A small matrix takes as long as one thread does, so a thread gets as few as let all the blocks
// run at once. In a larger matrix it gets as many as leave the fewest lanes idle.
#pragma once

#include "norm_forward_plan.cuh"

namespace fusedops::cuda::by_rows {

// How often a kernel with so many registers must fill the GPU.
inline int waves(const RowTiling& tiling, int registers, const Gpu& gpu) {
  const int blocks_each = resident_threads(registers) / (tiling.block.x * tiling.block.y);
  return ceil_div(tiling.groups, blocks_each * gpu.multiprocessors);
}

// What comes of giving each thread so many slots, and each row one block at most.
struct Fit {
  int row_slots;  // idle ones included
  bool is_one_wave;

  Fit(const NormForward& args, int pack_size, int slots, const Gpu& gpu) {
    const RowTiling tiling = divide(args, pack_size, slots, kMaxThreads);
    // RMSNorm's kernels for fewer slots are lighter than the others.
    const int most_registers = !args.centered && slots < kMaxSlots ? 56 : kMaxRegisters;
    row_slots = tiling.segment_packs;
    is_one_wave = args.width / pack_size <= usual_block_packs(slots) &&
                  waves(tiling, most_registers, gpu) == 1;
  }
};

inline int slots_for_plain_rows(const NormForward& args, int pack_size, const Gpu& gpu) {
  const int64_t packs = args.width / pack_size;
  const int64_t packs_each = args.rows * packs / gpu.multiprocessors;
  if (packs <= 128 && packs_each <= 64) return 1;
  // With more, a warp's load would be scattered in bits of 16 or 32 bytes. Rows of 9 to 12 packs
  // would idle too many lanes.
  if (packs <= 8 || (packs > 12 && packs <= 16)) return 2;
  if (packs > usual_block_packs(3)) return kMaxSlots;

  const Fit two(args, pack_size, 2, gpu), three(args, pack_size, 3, gpu);
  const bool is_float32 = args.dtype == DType::kFloat32;
  // RMSNorm's kernel for two slots is so light that it stays ahead for a few waves of narrow rows.
  const bool is_light = !args.centered && !is_float32 && packs <= 128 && packs_each <= 5120;
  // LayerNorm loads its parameters later with three slots, which costs a tiny matrix too much.
  const bool may_tighten = !args.centered || packs_each > 1024;
  const bool three_fill_better = may_tighten && three.row_slots < two.row_slots;
  if ((two.is_one_wave || is_light) && !three_fill_better) return 2;
  if (three.is_one_wave) return 3;

  const Fit four(args, pack_size, kMaxSlots, gpu);
  const bool gains_by_filling = args.centered || !is_float32;
  const bool suits_three = gains_by_filling && three.row_slots <= four.row_slots;
  return suits_three && !four.is_one_wave ? 3 : kMaxSlots;
}

// The fewest threads that can hold a row take it, each with as few slots as that leaves it.
inline int slots_in_runs(const NormForward& args, int pack_size) {
  const RowTiling tiling = divide(args, pack_size, kMaxSlots, kMaxThreads);
  return ceil_div(tiling.packs, tiling.block.x);
}

// The same for single elements, whose runs take whole warps.
inline int slots_by_element(int64_t width, int most) {
  const int64_t warps = ceil_div(width, most * kWarpSize);
  return ceil_div(width, warps * kWarpSize);
}

inline int slots_for_ragged_rows(const NormForward& args, int pack_size, const Gpu& gpu) {
  if (!args.centered && Fit(args, pack_size, 2, gpu).is_one_wave) return 2;
  const Fit three(args, pack_size, 3, gpu);
  if (!three.is_one_wave) return kMaxSlots;
  if (!args.centered) return 3;
  // An idle lane costs LayerNorm more than a shorter thread saves.
  const Fit four(args, pack_size, kMaxSlots, gpu);
  return three.row_slots <= four.row_slots ? 3 : kMaxSlots;
}

}  // namespace fusedops::cuda::by_rows
