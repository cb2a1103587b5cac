#include "autograd.h"

namespace fusedops {
namespace {

// Hangs results that are already computed on their inputs, by a node that only throws.
struct Refusal : Derivative<Refusal> {
  static variable_list forward(AutogradContext*, at::TensorList /*inputs*/,
                               const variable_list* results) {
    return *results;
  }

  static variable_list backward(AutogradContext*, const variable_list&) {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "fusedops has first derivatives only");
  }
};

void run_backward_op(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                     torch::jit::Stack* stack) {
  variable_list inputs;
  for (const c10::IValue& argument : torch::jit::last(stack, op.schema().arguments().size())) {
    if (argument.isTensor() && must_record(argument.toTensor())) {
      inputs.push_back(argument.toTensor());
    }
  }
  {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
  }
  if (inputs.empty()) return;

  variable_list results(op.schema().returns().size());
  for (auto result = results.rbegin(); result != results.rend(); ++result) {
    *result = torch::jit::pop(stack).toTensor();
  }
  for (Tensor& result : Refusal::apply(at::TensorList(inputs), &results)) {
    stack->emplace_back(std::move(result));
  }
}

}  // namespace

bool requires_gradient(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

bool requires_gradient(const OptionalTensor& tensor) {
  return tensor && requires_gradient(*tensor);
}

void refuse_tangent(const Tensor& tensor) {
  TORCH_CHECK_NOT_IMPLEMENTED(!tensor.defined() || !tensor._fw_grad(/*level=*/0).defined(),
                              "fusedops' kernels have no forward-mode derivative");
}

void refuse_tangent(const OptionalTensor& tensor) {
  if (tensor) refuse_tangent(*tensor);
}

// A composite op also runs where the dispatcher has been told to skip autograd.
bool autograd_is_on() {
  return at::GradMode::is_enabled() &&
         !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality);
}

torch::CppFunction refusing_second_derivative() {
  return torch::dispatch(c10::DispatchKey::Autograd,
                         torch::CppFunction::makeFromBoxedFunction<run_backward_op>());
}

}  // namespace fusedops
