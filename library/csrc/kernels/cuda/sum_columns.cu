#include "launch.cuh"

namespace fusedops::cuda {
namespace {

constexpr int kSlices = 32;

// A block owns 32 columns. Each warp sums a slice of the rows, and the first adds the slices.
template <typename T>
__global__ void __launch_bounds__(kWarpSize* kSlices)
    sum_columns_kernel(const float* partials, int count, int64_t width, void* totals) {
  __shared__ float slices[kSlices][kWarpSize];
  const int64_t column = int64_t{blockIdx.x} * kWarpSize + threadIdx.x;

  float total = 0;
  if (column < width) {
    for (int row = threadIdx.y; row < count; row += kSlices)
      total += partials[row * width + column];
  }
  slices[threadIdx.y][threadIdx.x] = total;
  __syncthreads();

  if (threadIdx.y == 0 && column < width) {
    for (int slice = 1; slice < kSlices; ++slice) total += slices[slice][threadIdx.x];
    Pack<T, 1>::narrow({total}).store(totals, column);
  }
}

}  // namespace

cudaError_t sum_columns(const float* partials, int count, int64_t width, DType dtype, void* totals,
                        Queue& queue) {
  return with_element_type(dtype, [&](auto element) {
    const dim3 block(kWarpSize, kSlices);
    sum_columns_kernel<decltype(element)>
        <<<ceil_div(width, kWarpSize), block, 0, queue.stream()>>>(partials, count, width, totals);
    return cudaGetLastError();
  });
}

}  // namespace fusedops::cuda
