#include "operands.h"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/cuda/EmptyTensor.h>
#include <c10/util/strides.h>

#include "../kernels/cpu/kernels.h"
#include "current_stream.h"

namespace fusedops {
namespace {

DType storage_type(const char* op, const Tensor& x) {
  switch (x.scalar_type()) {
    case at::kFloat: return DType::kFloat32;
    case at::kHalf: return DType::kFloat16;
    case at::kBFloat16: return DType::kBFloat16;
    default:
      TORCH_CHECK_TYPE(false, op, ": x has dtype ", x.scalar_type(),
                       ", but only float32, float16 and bfloat16 are supported");
  }
}

Tensor dense(const Tensor& tensor, at::MemoryFormat format) {
  const bool aligned = reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % kAlignment == 0;
  return aligned && tensor.is_contiguous(format) ? tensor : tensor.clone(format);
}

void on_torch_threads(int64_t count, int64_t grain, const cpu::RangeTask& task) {
  if (count <= grain) return task(0, count);
  at::parallel_for(0, count, grain, task);
}

}  // namespace

Operands::Operands(const char* op, const Tensor& x, at::MemoryFormat format)
    : op_(op), format_(format), dtype_(storage_type(op, x)), x_(dense(x, format)) {
  TORCH_CHECK_VALUE(x.dim() > 0, op, ": x must have at least one dimension");
}

Tensor Operands::take(const char* name, const Tensor& tensor, at::IntArrayRef shape) const {
  return checked(name, tensor, shape, x_.scalar_type());
}

Tensor Operands::take(const char* name, const OptionalTensor& tensor, at::IntArrayRef shape) const {
  return is_given(tensor) ? take(name, *tensor, shape) : Tensor();
}

Tensor Operands::take_float32(const char* name, const Tensor& tensor, at::IntArrayRef shape) const {
  return checked(name, tensor, shape, at::kFloat);
}

Tensor Operands::allocate(at::IntArrayRef shape) const {
  return uninitialized(shape, x_.scalar_type(), x_.device(), format_for(shape));
}

Tensor Operands::allocate_float32(at::IntArrayRef shape) const {
  return uninitialized(shape, at::kFloat, x_.device());
}

Tensor Operands::allocate_if(bool wanted, at::IntArrayRef shape) const {
  return wanted ? allocate(shape) : allocate({0});
}

Tensor Operands::adopt(const Tensor& result) const {
  const auto shape = result.sizes();
  const bool has_strides = format_for(shape) == at::MemoryFormat::Contiguous
                               ? result.strides().equals(c10::contiguous_strides(shape))
                               : result.strides().equals(c10::get_channels_last_strides_2d(shape));
  const bool is_alike =
      has_strides && result.scalar_type() == x_.scalar_type() && result.storage_offset() == 0;
  return is_alike ? result : allocate(shape).copy_(result);
}

Tensor Operands::checked(const char* name, const Tensor& tensor, at::IntArrayRef shape,
                         at::ScalarType type) const {
  TORCH_CHECK_TYPE(tensor.defined(), op_, ": ", name, " must be a tensor, not None");
  TORCH_CHECK_VALUE(tensor.device() == x_.device(), op_, ": ", name, " is on ", tensor.device(),
                    ", but x is on ", x_.device());
  TORCH_CHECK_TYPE(tensor.scalar_type() == type, op_, ": ", name, " has dtype ",
                   tensor.scalar_type(), ", but must have dtype ", type);
  TORCH_CHECK_VALUE(tensor.sizes() == shape, op_, ": ", name, " has shape ", tensor.sizes(),
                    ", but must have shape ", shape, " for x of shape ", x_.sizes());
  return dense(tensor, format_for(shape));
}

at::MemoryFormat Operands::format_for(at::IntArrayRef shape) const {
  return shape.size() == 4 ? format_ : at::MemoryFormat::Contiguous;
}

Tensor uninitialized(at::IntArrayRef shape, at::ScalarType type, at::Device device,
                     at::MemoryFormat format) {
  if (device.is_cpu()) return at::detail::empty_cpu(shape, type, /*pin_memory=*/false, format);
  return at::detail::empty_cuda(shape, type, device, format);
}

template <typename Args>
void launch(at::Device device, const Args& args) {
  if (device.is_cpu()) return cpu::run(args, on_torch_threads);
  CurrentStream queue(device);
  const cudaError_t status = cuda::run(args, queue);
  TORCH_CHECK(status == cudaSuccess, "fusedops: a kernel failed to launch on ", device, ": ",
              cudaGetErrorString(status),
              status == cudaErrorNoKernelImageForDevice
                  ? ". Rebuild with this GPU's architecture in TORCH_CUDA_ARCH_LIST."
                  : "");
}

template void launch(at::Device, const NormForward&);
template void launch(at::Device, const NormBackward&);
template void launch(at::Device, const ActivationForward&);
template void launch(at::Device, const ActivationBackward&);
template void launch(at::Device, const ChannelBiasRelu&);

}  // namespace fusedops
