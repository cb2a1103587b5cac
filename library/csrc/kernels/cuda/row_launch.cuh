// Starts a kernel on a RowTiling, as clusters if its rows are split and it makes only one pass.
#pragma once

#include "row_tiling.cuh"
#include "segment_exchange.cuh"

namespace fusedops::cuda {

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
    const dim3 blocks =
        form == Form::kPlain ? dim3(tiling.groups) : dim3(tiling.segments, tiling.groups);
    const int cluster_blocks = two_passes ? 1 : tiling.segments;
    // Placed around the previous kernel's blocks, clusters may not all fit. Those that are left
    // over would begin their walk when the others have finished theirs.
    const bool walks_in_clusters = cluster_blocks > 1 && tiling.rows > 4 * tiling.groups;
    return {blocks, tiling.block, shared_bytes, cluster_blocks,
            /*may_start_early=*/!walks_in_clusters};
  }
};

}  // namespace fusedops::cuda
