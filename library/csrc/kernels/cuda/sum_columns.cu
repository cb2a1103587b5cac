#include "launch.cuh"

namespace fusedops::cuda {
namespace {

// Each threadIdx.y sums a slice of the rows, and the first adds the slices. blockIdx.y chooses the
// matrix.
template <typename T, int kColumns, int kSlices>
__global__ void __launch_bounds__(kColumns* kSlices)
    sum_columns_kernel(const float* partials, int count, int64_t width, ColumnTotals totals) {
  __shared__ float slices[kSlices][kColumns];
  const int64_t column = int64_t{blockIdx.x} * kColumns + threadIdx.x;
  const float* matrix = partials + blockIdx.y * width * count;
  await_previous_kernel();

  float total = 0;
  if (column < width) {
    for (int row = threadIdx.y; row < count; row += kSlices) total += matrix[row * width + column];
  }
  slices[threadIdx.y][threadIdx.x] = total;
  __syncthreads();

  if (threadIdx.y == 0 && column < width) {
    for (int slice = 1; slice < kSlices; ++slice) total += slices[slice][threadIdx.x];
    Pack<T, 1>::narrow({total}).store(blockIdx.y == 0 ? totals.first : totals.second, column);
  }
}

template <typename T, int kColumns, int kSlices>
cudaError_t launch(const float* partials, int count, int64_t width, ColumnTotals totals,
                   Queue& queue) {
  const dim3 blocks(ceil_div(width, kColumns), totals.second ? 2 : 1), threads(kColumns, kSlices);
  return start(sum_columns_kernel<T, kColumns, kSlices>, {blocks, threads}, queue, partials, count,
               width, totals);
}

}  // namespace

cudaError_t sum_columns(const float* partials, int count, int64_t width, DType dtype,
                        ColumnTotals totals, Queue& queue) {
  // Many slices pay only if the columns alone can't keep the GPU busy.
  const bool is_flat = width >= 256 * int64_t{count};
  return with_element_type(dtype, [&](auto element) {
    using T = decltype(element);
    return is_flat ? launch<T, 128, 2>(partials, count, width, totals, queue)
                   : launch<T, 32, 32>(partials, count, width, totals, queue);
  });
}

}  // namespace fusedops::cuda
