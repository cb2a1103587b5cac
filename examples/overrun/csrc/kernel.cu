constexpr int kThreads = 256;

__global__ void double_kernel(const float* x, float* y, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= count) y[i] = 2 * x[i];  // The bug that this example is about: it should be <.
}

extern "C" int launch_double(const float* x, float* y, int count, cudaStream_t stream) {
  double_kernel<<<(count + kThreads - 1) / kThreads, kThreads, 0, stream>>>(x, y, count);
  return cudaGetLastError();
}
