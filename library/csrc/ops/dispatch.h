// Calls to this library's own ops, for the kernels that sit above the CPU's and CUDA's.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "operands.h"

namespace fusedops {

// Calls an op as `torch.ops` does, so that modes, subclasses and fake tensors all see it. Arguments
// go on a stack, because a typed call of each op would take longer to compile than it saves.
class Op {
 public:
  explicit Op(const char* name)
      : handle_(c10::Dispatcher::singleton().findSchemaOrThrow(name, "")) {}

  template <typename... Args>
  std::vector<Tensor> operator()(const Args&... arguments) const {
    return call({c10::IValue(arguments)...});
  }

 private:
  std::vector<Tensor> call(torch::jit::Stack stack) const {
    handle_.callBoxed(stack);
    std::vector<Tensor> results;
    results.reserve(stack.size());
    for (c10::IValue& result : stack) results.push_back(std::move(result).toTensor());
    return results;
  }

  c10::OperatorHandle handle_;
};

// Whether, below autograd, the dispatcher would take these tensors straight to the CPU's or CUDA's
// kernel. No mode, subclass or transform is then watching, so the caller may do that itself.
template <typename... Tensors>
bool are_plain(const Tensors&... tensors) {
  const c10::DispatchKeySet keys = c10::detail::multi_dispatch_key_set(tensors...) |
                                   c10::impl::tls_local_dispatch_key_set().included_;
  const c10::DispatchKey next = (keys & c10::after_ADInplaceOrView_keyset)
                                    .remove(c10::DispatchKey::BackendSelect)
                                    .highestPriorityTypeId();
  return next == c10::DispatchKey::CPU || next == c10::DispatchKey::CUDA;
}

}  // namespace fusedops
