// What the ops' Autograd kernels share. The ops have first derivatives in reverse mode, no others.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "dispatch.h"

namespace fusedops {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The base of a derivative whose `backward` does nothing but call ops, so that compiled autograd
// can trace it. That also rules out `mark_non_differentiable`.
template <typename Derived>
struct Derivative : torch::autograd::Function<Derived> {
  static constexpr bool is_traceable = true;
};

bool requires_gradient(const Tensor& tensor);
bool requires_gradient(const OptionalTensor& tensor);

// A kernel drops its operands' tangents, which forward mode would take to be zero.
void refuse_tangent(const Tensor& tensor);
void refuse_tangent(const OptionalTensor& tensor);

bool autograd_is_on();

// Whether a call must be recorded for the backward pass. Throws if it needs forward mode.
template <typename... Tensors>
bool must_record(const Tensors&... operands) {
  (refuse_tangent(operands), ...);
  return (requires_gradient(operands) || ...) && autograd_is_on();
}

// A batch of gradients, as `is_grads_batched` makes, looks plain but has no storage.
inline bool is_batch(const Tensor& tensor) { return tensor.defined() && !tensor.has_storage(); }

// Whether the dispatcher would only pass a backward op on to its kernel.
template <typename... Tensors>
bool can_run_directly(const Tensors&... operands) {
  return !(is_batch(operands) || ...) && are_plain(operands...) && !must_record(operands...);
}

// Braces would copy every tensor twice, and each copy changes an atomic count.
template <typename... Tensors>
variable_list list_of(Tensors&&... tensors) {
  variable_list list;
  list.reserve(sizeof...(tensors));
  (list.push_back(std::forward<Tensors>(tensors)), ...);
  return list;
}

// An absent tensor is saved as an undefined one, and must reach an op as None again.
inline OptionalTensor if_defined(const Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

// The Autograd kernel of a backward op. Without it, autograd would take its derivative to be zero.
torch::CppFunction refusing_second_derivative();

}  // namespace fusedops
