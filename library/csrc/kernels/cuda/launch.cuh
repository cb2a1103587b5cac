// Host-side pieces that the launchers share.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kernels.h"
#include "overlap.cuh"
#include "pack.cuh"
#include "runtime.h"

namespace fusedops::cuda {

constexpr int kWarpSize = 32;

// A few general kernels can take any shape. The others, the extras, are quicker at some. They are
// two fifths of the code, so they are compiled only from sm_90 on, where their gains have been
// measured.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
constexpr bool kOmitsExtras = true;
#else
constexpr bool kOmitsExtras = false;
#endif

inline bool has_extras(const Gpu& gpu) { return gpu.runs_sm90_code; }

// Calls `launch` with a value of the element type.
template <typename Launch>
cudaError_t with_element_type(DType dtype, Launch launch) {
  switch (dtype) {
    case DType::kFloat32: return launch(float{});
    case DType::kFloat16: return launch(__half{});
    case DType::kBFloat16: return launch(__nv_bfloat16{});
  }
  return cudaErrorInvalidValue;
}

// Calls `launch` with a value of the element type, `flag` as a constant, and the current GPU.
template <typename Launch>
cudaError_t specialize(DType dtype, bool flag, Launch launch) {
  Gpu gpu;
  FUSEDOPS_TRY(current_gpu(&gpu));
  return with_element_type(dtype, [&](auto element) {
    return flag ? launch(element, std::true_type{}, gpu) : launch(element, std::false_type{}, gpu);
  });
}

constexpr int ceil_to_power_of_2(int value) {
  int power = 1;
  while (power < value) power *= 2;
  return power;
}

// A small matrix takes as long as one thread does, so there a thread gets less to do. Returns how
// many pieces to give each, a power of two up to `most`, so that `threads` on each multiprocessor
// have work.
inline int pieces_per_thread(int64_t pieces, int threads, int most, const Gpu& gpu) {
  int each = 1;
  while (each < most && int64_t{2} * each * threads * gpu.multiprocessors <= pieces) each *= 2;
  return each;
}

template <typename... Parameters>
const void* address_of(void (*kernel)(Parameters...)) {
  return reinterpret_cast<const void*>(kernel);
}

// The kernel must call await_previous_kernel. Each argument is converted to its parameter's type.
template <typename... Parameters>
cudaError_t start(void (*kernel)(Parameters...), const Grid& grid, Queue& queue,
                  std::common_type_t<Parameters>... arguments) {
  void* pointers[] = {&arguments...};
  return start_kernel(address_of(kernel), grid, queue.stream(), pointers);
}

}  // namespace fusedops::cuda
