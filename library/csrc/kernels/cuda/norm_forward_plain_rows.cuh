// Chooses the norms' forward kernel for rows of whole packs. Each kernel lengthens the build, so a
// kind of row has one of its own only where that gains the most.
#pragma once

#include "norm_forward_slots.cuh"

namespace fusedops::cuda::by_rows {

template <bool kCentered, Form kForm, Timing kTiming, int kRegisters>
Choice float32_without_residual(int slots) {
  const Kernel kernel = norm_forward_without_residual<float, kCentered, kForm, kTiming, kRegisters>;
  return {kernel, kForm, sizeof(float), kFullPack<float>, slots, kRegisters};
}

// The kernel for plain rows that one block may not hold. It takes narrower ones less quickly.
template <typename T, bool kCentered>
Choice choose_segmented(const NormForward& args, int slots, const Gpu& gpu) {
  constexpr int N = kFullPack<T>;
  constexpr Timing kTiming = kIsHeavy<T, kCentered> ? Timing::kOneByOne : Timing::kAfterSums;
  Choice choice = choice_of<T, kCentered, Form::kSegmented, kMaxSlots, N, kTiming>(slots);
  const int64_t packs_each = args.rows * args.width / N / gpu.multiprocessors;
  // The lean kernel loads its parameters last, which slows a small matrix unless this one does too.
  const bool is_small = packs_each <= (sizeof(T) == 2 ? 1536 : 2048);
  if (!args.residual && (kIsHeavy<T, kCentered> || !is_small)) {
    choice.lean = lean_norm_forward<T, kCentered>;
  }
  return choice;
}

// Whether one block should take a whole row. If most multiprocessors then have one row, and none
// has two, the largest block beats a cluster.
inline bool suits_one_block(int64_t rows, int64_t packs, const Gpu& gpu) {
  const bool has_a_row_each = 3 * rows > 2 * gpu.multiprocessors && rows <= gpu.multiprocessors;
  return packs <= (has_a_row_each ? kMaxThreads * kMaxSlots : usual_block_packs(kMaxSlots));
}

// A narrower row has fewer threads than a run has lanes.
inline bool suits_runs(int64_t rows, int64_t packs, const Gpu& gpu) {
  return packs > kPacksInALine / 2 * kMaxSlots && suits_one_block(rows, packs, gpu);
}

// This and the next are for rows that need three or four slots.
template <typename T>
Choice choose_for_rms_norm(const NormForward& args, int slots, const Gpu& gpu) {
  constexpr int N = kFullPack<T>;
  const int64_t packs = args.width / N;
  if constexpr (std::is_same_v<T, float>) {
    if (!args.residual && suits_one_block(args.rows, packs, gpu)) {
      return float32_without_residual<false, Form::kPlain, Timing::kWithInput, 56>(slots);
    }
  } else {
    // The kernel for three slots loads its weight sooner, but is short of registers for a residual.
    const bool suits_three = slots == 3 && packs <= 512 && !args.residual;
    const bool straddles_lines = packs > 64 && packs % kPacksInALine != 0;
    if (suits_runs(args.rows, packs, gpu) && !suits_three && !straddles_lines) {
      return choice_of<T, false, Form::kInRuns, kMaxSlots, N, Timing::kAroundSums, 48>(
          slots_in_runs(args, N));
    }
  }
  constexpr int kRegisters = sizeof(T) == 2 ? 48 : 56;
  if (slots == 3) return choice_of<T, false, Form::kPlain, 3, N, Timing::kWithInput, kRegisters>();
  return choose_segmented<T, false>(args, slots, gpu);
}

template <typename T>
Choice choose_for_layer_norm(const NormForward& args, int slots, const Gpu& gpu) {
  constexpr int N = kFullPack<T>;
  if (!suits_runs(args.rows, args.width / N, gpu)) {
    return choose_segmented<T, true>(args, slots, gpu);
  }

  slots = slots_in_runs(args, N);
  if constexpr (std::is_same_v<T, float>) {
    // Loading the parameters last leaves room for more threads, which pays if it saves a wave.
    constexpr int kFewRegisters = 40;
    const RowTiling tiling = divide(args, N, slots, kMaxThreads);
    if (!args.residual && waves(tiling, kFewRegisters, gpu) < waves(tiling, kMaxRegisters, gpu)) {
      return float32_without_residual<true, Form::kInRuns, Timing::kOneByOne, kFewRegisters>(slots);
    }
  }
  return choice_of<T, true, Form::kInRuns, kMaxSlots, N, Timing::kAroundSums>(slots);
}

template <typename T, bool kCentered>
Choice choose_for_plain_rows(const NormForward& args, const Gpu& gpu) {
  constexpr int N = kFullPack<T>;
  const int64_t packs = args.width / N;
  if (packs > usual_block_packs(2) && has_few_rows(args.rows, gpu)) {
    const int most_for_two_slots = kIsHeavy<T, kCentered> ? 8192 : 2048;
    return choose_segmented<T, kCentered>(args, packs <= most_for_two_slots ? 2 : kMaxSlots, gpu);
  }

  const int slots = slots_for_plain_rows(args, N, gpu);
  if (slots <= 2) return choice_of<T, kCentered, Form::kPlain, 2, N, Timing::kWithInput>(slots);
  if (!has_extras(gpu)) return choose_segmented<T, kCentered>(args, slots, gpu);
  if constexpr (kCentered) {
    return choose_for_layer_norm<T>(args, slots, gpu);
  } else {
    return choose_for_rms_norm<T>(args, slots, gpu);
  }
}

}  // namespace fusedops::cuda::by_rows
