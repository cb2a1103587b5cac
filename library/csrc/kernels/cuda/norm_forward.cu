// The norms' forward pass: the choice of a kernel.
#include "norm_forward_by_columns.cuh"
#include "norm_forward_slots.cuh"

namespace fusedops::cuda {
namespace by_rows {
namespace {

template <typename T, bool kCentered, Form kForm, int kSlots, int N, Timing kTiming>
Choice choice_of(int slots = kSlots) {
  return {norm_forward<T, kCentered, kForm, kSlots, N, kTiming>, kForm, sizeof(T), N, slots};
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

bool suits_float32_kernel(const NormForward& args, int slots, const Gpu& gpu) {
  constexpr int N = kFullPack<float>;
  const int64_t packs = args.width / N;
  if (args.residual || packs > usual_block_packs(kMaxSlots)) return false;
  if (!args.centered) return true;
  // More threads help LayerNorm only beyond one wave, and only if its rows leave lanes idle or wait
  // at a barrier.
  const bool fills_its_lanes = packs <= kWarpSize * kMaxSlots && packs == ceil_to_power_of_2(packs);
  return !fills_its_lanes && !Fit(args, N, slots, gpu).is_one_wave;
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
  // Each kernel lengthens the build, so there is one for whole rows only where it gains the most.
  if constexpr (std::is_same_v<T, float>) {
    if (suits_float32_kernel(args, slots, gpu)) {
      return {float32_norm_forward<kCentered>, Form::kPlain, sizeof(T), N, slots};
    }
  }
  if constexpr (!kCentered) {
    if (slots == 3) return choice_of<T, kCentered, Form::kPlain, 3, N, Timing::kWithInput>();
  } else if constexpr (kIsHeavy<T, kCentered>) {
    if (packs <= usual_block_packs(kMaxSlots)) {
      return choice_of<T, kCentered, Form::kPlain, kMaxSlots, N, Timing::kAfterSums>(slots);
    }
  }
  return choose_segmented<T, kCentered>(args, slots, gpu);
}

// Packs pay in a large matrix, once the edge is a small part of a row. A warp moves float32 nearly
// as well by the element, if the row has a long run for it.
template <typename T, bool kCentered>
bool suits_packs(int64_t width, int64_t elements_each) {
  constexpr int kWidestWithoutPacks = sizeof(T) == 4 ? 32 : kCentered ? 128 : 80;
  if (width <= kWidestWithoutPacks) return false;
  if (sizeof(T) == 4 && width > 256 && width <= 4096) return elements_each > 32768;
  return elements_each > (kCentered ? 8192 : 4096);
}

template <typename T, bool kCentered>
Choice choose_for_ragged_rows(const NormForward& args, const Gpu& gpu) {
  constexpr int N = kFullPack<T>, kWidestOfHalfAWarp = 128;
  const int64_t width = args.width, elements_each = args.rows * width / gpu.multiprocessors;
  if (suits_packs<T, kCentered>(width, elements_each)) {
    const int slots = slots_for_ragged_rows(args, N, gpu);
    if constexpr (kCentered) {
      return choice_of<T, true, Form::kRagged, kMaxSlots, N, Timing::kOneByOne>(slots);
    } else {
      return {ragged_rms_norm_forward<T>, Form::kRagged, sizeof(T), N, slots};
    }
  }

  const auto in_few_slots = choice_of<T, kCentered, Form::kPlain, 8, 1, Timing::kWithInput>;
  if (width <= kWidestOfHalfAWarp) {
    const bool fills_16_lanes = width > 56 && width <= 64;
    return in_few_slots(fills_16_lanes || elements_each <= 2048 ? 4 : 8);
  }
  // LayerNorm has the registers to load its parameters early only with fewer slots.
  if (kCentered && elements_each <= 2048 && width <= 2 * kMaxThreads) {
    return in_few_slots(elements_each <= 512 ? 2 : 8);
  }

  constexpr Timing kTiming = kCentered ? Timing::kAfterSums : Timing::kWithInput;
  const int most_slots = width > 4096 || (elements_each > 1024 && !args.residual) ? 16 : 8;
  const int64_t warps = ceil_div(width, most_slots * kWarpSize);
  const int slots = ceil_div(width, warps * kWarpSize);
  return choice_of<T, kCentered, Form::kSegmented, 16, 1, kTiming>(slots);
}

}  // namespace
}  // namespace by_rows

namespace {

// Two launches pay if the rows are few, and so wide that a cluster has too few blocks for them.
template <typename T>
bool suits_columns(const NormForward& args, const Gpu& gpu) {
  constexpr int N = kFullPack<T>;
  constexpr int kUsualClusterPacks = kMaxClusterBlocks * by_rows::kSegmentThreads * kMaxSlots;
  return by_rows::has_room_for_clusters(args.rows, kMaxClusterBlocks, gpu) &&
         args.width / N > kUsualClusterPacks && by_columns::can_hold<T, N>(args.rows, args.width);
}

template <typename T, bool kCentered>
cudaError_t choose_and_launch(const NormForward& args, const Gpu& gpu, Queue& queue) {
  const bool is_ragged = args.width % kFullPack<T> != 0;
  if (!is_ragged && suits_columns<T>(args, gpu)) return by_columns::launch<T>(args, gpu, queue);
  const auto choice = is_ragged ? by_rows::choose_for_ragged_rows<T, kCentered>(args, gpu)
                                : by_rows::choose_for_plain_rows<T, kCentered>(args, gpu);
  return by_rows::launch(args, choice, gpu, queue);
}

}  // namespace

cudaError_t run(const NormForward& args, Queue& queue) {
  return specialize(args.dtype, args.centered, [&](auto element, auto centered, const Gpu& gpu) {
    return choose_and_launch<decltype(element), decltype(centered)::value>(args, gpu, queue);
  });
}

}  // namespace fusedops::cuda
