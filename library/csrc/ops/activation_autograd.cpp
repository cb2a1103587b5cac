// The derivative of `bias_activation`.
#include "activation.h"
#include "autograd.h"
#include "dispatch.h"

namespace fusedops {
namespace {

Tensor activation_below_autograd(const Tensor& x, const OptionalTensor& bias,
                                 const std::string& name) {
  if (are_plain(x, bias)) return bias_activation(x, bias, name);
  static const Op op("fusedops::bias_activation");
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  return op(x, bias, name)[0];
}

struct ActivationDerivative : Derivative<ActivationDerivative> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const OptionalTensor& bias,
                        const std::string& name) {
    context->save_for_backward({x, bias.value_or(Tensor())});
    context->saved_data["activation"] = name;
    return activation_below_autograd(x, bias, name);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    static const Op op("fusedops::bias_activation_backward");
    const variable_list saved = context->get_saved_variables();
    const Tensor &x = saved[0], &bias = saved[1];
    const variable_list results =
        op(gradients[0], x, if_defined(bias), context->saved_data["activation"]);
    const Tensor &grad_x = results[0], &grad_bias = results[1];
    return {grad_x, bias.defined() ? grad_bias : Tensor(), {}};
  }
};

Tensor activation_autograd(const Tensor& x, const OptionalTensor& bias, std::string name) {
  if (must_record(x, bias)) return ActivationDerivative::apply(x, bias, name);
  return activation_below_autograd(x, bias, name);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusedops, library) {
  library.impl("bias_activation",
               torch::dispatch(c10::DispatchKey::Autograd, TORCH_FN(activation_autograd)));
  library.impl("bias_activation_backward", refusing_second_derivative());
}

}  // namespace fusedops
