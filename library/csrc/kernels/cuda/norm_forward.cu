// The norms' forward pass: the choice between going along the rows and down the columns.
#include "norm_forward_by_columns.cuh"
#include "norm_forward_plain_rows.cuh"
#include "norm_forward_ragged_rows.cuh"

namespace fusedops::cuda {
namespace {

// Two launches pay if the rows are few, and so wide that a cluster has too few blocks for them.
template <typename T>
bool suits_columns(const NormForward& args, const Gpu& gpu) {
  constexpr int N = kFullPack<T>;
  constexpr int kUsualClusterPacks = kMaxClusterBlocks * by_rows::kSegmentThreads * kMaxSlots;
  return has_extras(gpu) && by_rows::has_room_for_clusters(args.rows, kMaxClusterBlocks, gpu) &&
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
