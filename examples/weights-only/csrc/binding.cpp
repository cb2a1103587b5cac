#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

void launch_clip_scale(const float* x, float* y, int64_t count, float scale, float limit,
                       cudaStream_t stream);

torch::Tensor clip_scale(const torch::Tensor& input, double scale, double limit) {
  TORCH_CHECK(input.scalar_type() == torch::kFloat, "clip_scale takes float32");
  if (!input.is_cuda()) return (input * scale).clamp(-limit, limit);

  const c10::cuda::CUDAGuard guard(input.device());
  const auto x = input.contiguous();
  auto y = torch::empty_like(x);
  launch_clip_scale(x.data_ptr<float>(), y.data_ptr<float>(), x.numel(), scale, limit,
                    at::cuda::getCurrentCUDAStream());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("clip_scale", &clip_scale); }
