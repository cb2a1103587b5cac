#include "autocast.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/version.h>

#include "operands.h"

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

at::ScalarType target_type(CastTo target, const Tensor& x) {
  switch (target) {
    case CastTo::kFloat32: return at::kFloat;
    case CastTo::kAutocastType: return at::autocast::get_autocast_dtype(x.device().type());
    case CastTo::kTypeOfX: return x.scalar_type();
  }
  __builtin_unreachable();
}

// Other dtypes are left for the op to refuse.
bool is_castable(at::ScalarType type) {
  return type == at::kFloat || type == at::kHalf || type == at::kBFloat16;
}

template <CastTo kTarget>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard only_once(c10::autocast_dispatch_keyset);
  const auto first = stack->end() - op.schema().arguments().size();
  const at::ScalarType type = target_type(kTarget, first->toTensor());
  for (auto argument = first; argument != stack->end(); ++argument) {
    if (!argument->isTensor()) continue;
    const Tensor& tensor = argument->toTensor();
    if (tensor.scalar_type() != type && is_castable(tensor.scalar_type())) {
      *argument = tensor.to(type);
    }
  }
  op.callBoxed(stack);
}

}  // namespace

template <CastTo kTarget>
void register_autocast(torch::Library& library, const char* op) {
  for (const auto key : {c10::DispatchKey::AutocastCPU, c10::DispatchKey::AutocastCUDA}) {
    library.impl(op, torch::dispatch(
                         key, torch::CppFunction::makeFromBoxedFunction<cast_and_call<kTarget>>()));
  }
}

template void register_autocast<CastTo::kFloat32>(torch::Library&, const char*);
template void register_autocast<CastTo::kAutocastType>(torch::Library&, const char*);
template void register_autocast<CastTo::kTypeOfX>(torch::Library&, const char*);

}  // namespace fusedops
