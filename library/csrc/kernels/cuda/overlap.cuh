// From sm_90 on, a kernel may start while the stream's previous one is still running (programmatic
// dependent launch). That hides the gap between two kernels, which is much of a small call's time.
#pragma once

#include <cstdint>

namespace fusedops::cuda {

// Such a grid leaves most of the GPU free for the next one. Beside a larger one, the next one's
// blocks would crowd onto the few multiprocessors that have room.
inline __host__ __device__ bool is_small_grid(dim3 blocks, dim3 threads) {
  return uint64_t{blocks.x} * (blocks.y * threads.x * threads.y) <= 65536;
}

// Every thread must call this before it touches global memory, and before it returns. The next
// kernel starts no sooner, and so finds that everything before this kernel has ended.
// by_columns.cuh relies on that to read sooner.
inline __device__ void await_previous_kernel(bool lets_next_start = is_small_grid(gridDim,
                                                                                  blockDim)) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  if (lets_next_start) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// These two ask the L2 cache for memory. They may come before the wait, since every write goes
// through that cache.
inline __device__ void prefetch_packs(const void* start, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes) : "memory");
#endif
}

inline __device__ void prefetch_line(const void* address) {
#if __CUDA_ARCH__ >= 900
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address) : "memory");
#endif
}

}  // namespace fusedops::cuda
