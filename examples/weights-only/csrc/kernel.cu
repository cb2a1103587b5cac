#include <cstdint>

__global__ void clip_scale_kernel(const float* x, float* y, int64_t count, float scale,
                                  float limit) {
  const int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const float scaled = x[i] * scale;
  // Not fminf and fmaxf, which would swallow a NaN.
  y[i] = scaled > limit ? limit : scaled < -limit ? -limit : scaled;
}

void launch_clip_scale(const float* x, float* y, int64_t count, float scale, float limit,
                       cudaStream_t stream) {
  constexpr int kThreads = 256;
  const int64_t blocks = (count + kThreads - 1) / kThreads;
  if (blocks > 0) clip_scale_kernel<<<blocks, kThreads, 0, stream>>>(x, y, count, scale, limit);
}
