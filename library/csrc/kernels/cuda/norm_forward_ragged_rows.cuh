// Chooses the norms' forward kernel for ragged rows, which move in packs or by the element.
#pragma once

#include "norm_forward_slots.cuh"

namespace fusedops::cuda::by_rows {

constexpr int kWidestOfHalfAWarp = 128;
constexpr int kElementSlots = 8;
constexpr int kWidestOfABlock = kMaxThreads * kElementSlots;

// Packs pay in a large matrix, once the edge is a small part of a row. A warp moves float32 nearly
// as well by the element, if the row has a long run for it. `elements_each` is for a
// multiprocessor.
template <typename T, bool kCentered>
bool suits_packs(int64_t width, int64_t elements_each) {
  constexpr int kWidestWithoutPacks = sizeof(T) == 4 ? 32 : kCentered ? 128 : 80;
  if (width <= kWidestWithoutPacks) return false;
  if (width > kMaxClusterBlocks * kWidestOfABlock) return true;
  // By the element, a cluster has such large blocks that the GPU runs few at once.
  if (width > kWidestOfABlock) return elements_each > 4096;
  if (sizeof(T) == 4 && width > 256) return elements_each > 32768;
  return elements_each > (!kCentered && width <= kWidestOfHalfAWarp ? 4096 : 8192);
}

template <typename T, bool kCentered>
Choice choose_by_element(int64_t width, int64_t elements_each) {
  const auto plain = choice_of<T, kCentered, Form::kPlain, kElementSlots, 1, Timing::kWithInput>;
  const bool is_small = elements_each <= 2048;
  if (width <= kWidestOfHalfAWarp) {
    // Four slots give a very narrow row more lanes side by side, or fill sixteen.
    const bool suits_four = width <= 32 || (width > 56 && width <= 64);
    return plain(suits_four || is_small ? 4 : kElementSlots);
  }
  // LayerNorm has the registers to load its parameters early only with fewer slots.
  if (kCentered && elements_each <= 512 && width <= 2 * kMaxThreads) return plain(2);

  if (is_small || width > kWidestOfABlock) {
    constexpr Timing kTiming = kCentered ? Timing::kAfterSums : Timing::kWithInput;
    return choice_of<T, kCentered, Form::kSegmented, kElementSlots, 1, kTiming, 40>(
        slots_by_element(width, kElementSlots));
  }
  constexpr int kSlots = 2 * kElementSlots, kRegisters = kCentered ? kMaxRegisters : 56;
  return choice_of<T, kCentered, Form::kInRuns, kSlots, 1, Timing::kAfterSums, kRegisters>(
      slots_by_element(width, kSlots));
}

template <typename T, bool kCentered>
Choice choose_for_ragged_rows(const NormForward& args, const Gpu& gpu) {
  const int64_t elements_each = args.rows * args.width / gpu.multiprocessors;
  if (has_extras(gpu) && !suits_packs<T, kCentered>(args.width, elements_each)) {
    return choose_by_element<T, kCentered>(args.width, elements_each);
  }
  constexpr int N = kFullPack<T>, kRegisters = kCentered ? kMaxRegisters : 56;
  return choice_of<T, kCentered, Form::kRagged, kMaxSlots, N, Timing::kOneByOne, kRegisters>(
      slots_for_ragged_rows(args, N, gpu));
}

}  // namespace fusedops::cuda::by_rows
