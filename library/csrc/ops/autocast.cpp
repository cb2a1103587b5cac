#include "autocast.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/version.h>

// From ATen/autocast_mode.h, which includes every op of ATen and would add seconds to the build.
namespace at::autocast {
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 4
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
#else
TORCH_API ScalarType get_autocast_cpu_dtype();
TORCH_API ScalarType get_autocast_gpu_dtype();
inline ScalarType get_autocast_dtype(DeviceType device_type) {
  return device_type == kCPU ? get_autocast_cpu_dtype() : get_autocast_gpu_dtype();
}
#endif
}  // namespace at::autocast

namespace fusedops {
namespace {

class CastAndCall final : public c10::OperatorKernel {
 public:
  explicit CastAndCall(CastTo target) : target_(target) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const c10::impl::ExcludeDispatchKeyGuard only_once(c10::autocast_dispatch_keyset);
    const auto first = stack->end() - op.schema().arguments().size();
    const at::ScalarType type = type_for(first->toTensor());
    for (auto argument = first; argument != stack->end(); ++argument) {
      if (argument->isTensor()) *argument = cast(argument->toTensor(), type);
    }
    op.callBoxed(stack);
  }

 private:
  at::ScalarType type_for(const Tensor& x) const {
    switch (target_) {
      case CastTo::kFloat32: return at::kFloat;
      case CastTo::kAutocastType: return at::autocast::get_autocast_dtype(x.device().type());
      case CastTo::kTypeOfX: return x.scalar_type();
    }
    __builtin_unreachable();
  }

  CastTo target_;
};

}  // namespace

std::optional<at::ScalarType> autocast_type(at::Device device) {
  const auto key = device.is_cpu() ? c10::DispatchKey::AutocastCPU : c10::DispatchKey::AutocastCUDA;
  if (c10::impl::tls_is_dispatch_key_excluded(key)) return std::nullopt;
  return at::autocast::get_autocast_dtype(device.type());
}

Tensor cast(const Tensor& tensor, at::ScalarType type) {
  const bool castable = tensor.defined() && is_supported(tensor.scalar_type());
  return castable && tensor.scalar_type() != type ? tensor.to(type) : tensor;
}

void register_autocast(torch::Library& library, const char* op, CastTo target) {
  for (const auto key : {c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
    auto kernel = torch::CppFunction::makeFromBoxedFunctor(std::make_unique<CastAndCall>(target));
    library.impl(op, torch::dispatch(key, std::move(kernel)));
  }
}

}  // namespace fusedops
