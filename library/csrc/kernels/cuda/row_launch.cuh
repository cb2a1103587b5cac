// Starts a kernel on a RowTiling, as clusters if its rows are split and it makes only one pass.
#pragma once

#include "row_tiling.cuh"
#include "segment_exchange.cuh"

namespace fusedops::cuda {

constexpr int kMaxGridHeight = 65535;

// A kernel with its grid. The kernel's last two parameters are a RowTiling and a Meeting.
template <typename Kernel>
struct RowLaunch {
  Kernel kernel;
  Form form;
  RowTiling tiling;
  int shared_bytes = 0;
  bool two_passes = false;

  // How many groups the GPU runs at once: zero if they would be clusters that it can't run.
  cudaError_t resident_groups(int* count) const {
    FUSEDOPS_TRY(resident_count(address_of(kernel), grid(), count));
    if (two_passes) *count = std::max(*count / tiling.segments, 1);
    return cudaSuccess;
  }

  template <typename... Args>
  cudaError_t start(Meeting meeting, Queue& queue, Args... args) const {
    return cuda::start(kernel, grid(), queue, args..., tiling, meeting);
  }

  Floats<2>* allocate_sums(Queue& queue) const {
    return reinterpret_cast<Floats<2>*>(queue.scratch(2 * tiling.rows * tiling.segments));
  }

 private:
  Grid grid() const {
    // Only a grid's width has room for any number: of segments if the groups walk, else of groups.
    const auto shape = [&](int groups, int segments) {
      if (form == Form::kGeneral) return dim3(segments, groups);
      return dim3(groups, std::min(segments - tiling.first_segment, kMaxGridHeight));
    };
    // Placed around the previous kernel's blocks, clusters may not all fit. Those that are left
    // over would begin their walk when the others have finished theirs.
    const bool walks_in_clusters =
        !two_passes && tiling.segments > 1 && tiling.rows > 2 * tiling.groups;
    return {shape(tiling.groups, tiling.segments), tiling.block, shared_bytes,
            two_passes ? dim3(1) : shape(1, tiling.segments),
            /*may_start_early=*/!walks_in_clusters};
  }
};

}  // namespace fusedops::cuda
