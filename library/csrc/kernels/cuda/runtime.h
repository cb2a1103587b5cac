// What the launchers ask of the CUDA runtime. Its answers are remembered, because asking again
// would cost a small call more than its launch does.
#pragma once

#include <cuda_runtime_api.h>

#define FUSEDOPS_TRY(call)                                                       \
  do {                                                                           \
    if (const cudaError_t status = (call); status != cudaSuccess) return status; \
  } while (false)

namespace fusedops::cuda {

struct Gpu {
  int multiprocessors;
  int l2_bytes;
  int shared_limit;     // the dynamic shared memory that a block may have
  bool runs_sm90_code;  // or later. A new GPU may run code that was built for an old one.
  bool can_overlap;     // see await_previous_kernel
};

struct Grid {
  dim3 blocks, threads;
  int shared_bytes = 0;
  dim3 cluster = 1;
  bool may_start_early = true;
};

// A kernel that does nothing. The runtime can tell which architecture it was loaded for.
const void* empty_kernel();

[[nodiscard]] cudaError_t current_gpu(Gpu* gpu);

// How many blocks the whole GPU runs at once, or how many clusters: zero if it can't run those.
// A grid with clusters or dynamic shared memory may start only after this call.
[[nodiscard]] cudaError_t resident_count(const void* kernel, const Grid& grid, int* count);

// The kernel may start before the stream's previous one has ended: see await_previous_kernel.
[[nodiscard]] cudaError_t start_kernel(const void* kernel, const Grid& grid, cudaStream_t stream,
                                       void** arguments);

}  // namespace fusedops::cuda
