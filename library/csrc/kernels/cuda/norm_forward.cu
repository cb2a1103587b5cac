// The norms' forward pass: the choice of a kernel.
#include "norm_forward_by_columns.cuh"
#include "norm_forward_plan.cuh"

namespace fusedops::cuda {
namespace by_rows {
namespace {

template <typename T, bool kCentered, Form kForm, int kSlots, int N, Timing kTiming>
Choice choice_of(int slots = kSlots) {
  return {norm_forward<T, kCentered, kForm, kSlots, N, kTiming>, kForm, sizeof(T), N, slots};
}

// A small matrix takes as long as one thread does, so there a thread gets less to do. So it does in
// a narrow row, where a warp's load would otherwise be scattered in bits of 16 or 32 bytes.
template <bool kCentered>
bool suits_two_slots(int64_t packs, int64_t packs_each) {
  if (packs <= 8 || (packs > 12 && packs <= 16)) return true;  // 9 to 12 would idle too many lanes
  const int most_each = !kCentered && packs <= 128 ? 4096 : 2048;
  return packs <= 1024 && packs_each <= most_each;
}

template <typename T, bool kCentered>
Choice choose_for_plain_rows(const NormForward& args, const Gpu& gpu) {
  constexpr int N = kFullPack<T>;
  const int64_t packs = args.width / N, packs_each = args.rows * packs / gpu.multiprocessors;
  if (suits_two_slots<kCentered>(packs, packs_each)) {
    const int slots = packs <= 128 && packs_each <= 256 ? 1 : 2;
    return choice_of<T, kCentered, Form::kPlain, 2, N, Timing::kWithInput>(slots);
  }

  constexpr Timing kTiming = kCentered && sizeof(T) == 2 ? Timing::kOneByOne : Timing::kAfterSums;
  const int slots = packs <= 2048 && has_few_rows(args.rows, gpu) ? 2 : kMaxSlots;
  Choice choice = choice_of<T, kCentered, Form::kSegmented, kMaxSlots, N, kTiming>(slots);
  if (!args.residual && packs_each > (kCentered ? 1024 : 2048)) {
    choice.for_clusters = lean_norm_forward<T, kCentered>;
  }
  return choice;
}

// Ragged rows move element by element. Packs pay in a large matrix, once the edge is a small part
// of a row.
template <typename T, bool kCentered>
Choice choose_for_ragged_rows(const NormForward& args, const Gpu& gpu) {
  constexpr int N = kFullPack<T>, kWidestOfHalfAWarp = 128;
  constexpr int kWidestWithoutPacks = sizeof(T) == 2 ? 128 : 32;
  const int64_t elements_each = args.rows * args.width / gpu.multiprocessors;
  if (elements_each > 8192 && args.width > kWidestWithoutPacks) {
    return choice_of<T, kCentered, Form::kRagged, kMaxSlots, N, Timing::kOneByOne>();
  }

  // LayerNorm has the registers to load its parameters early only with fewer slots.
  const bool is_narrow = args.width <= kWidestOfHalfAWarp;
  if (is_narrow || (kCentered && elements_each <= 2048 && args.width <= 2 * kMaxThreads)) {
    const int slots = elements_each > 512 ? 8 : is_narrow ? 4 : 2;
    return choice_of<T, kCentered, Form::kPlain, 8, 1, Timing::kWithInput>(slots);
  }

  constexpr Timing kTiming = kCentered ? Timing::kAfterSums : Timing::kWithInput;
  const int64_t warps = ceil_div(args.width, (args.width > 4096 ? 16 : 8) * kWarpSize);
  const int slots = ceil_div(args.width, warps * kWarpSize);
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
