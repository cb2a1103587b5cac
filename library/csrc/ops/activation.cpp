#include "activation.h"

#include <torch/library.h>

#include "autocast.h"

namespace fusedops {
namespace {

constexpr const char* kActivationOp = "fusedops.bias_activation";

Activation activation_named(const std::string& name) {
  if (name == "gelu") return Activation::kGelu;
  if (name == "relu") return Activation::kRelu;
  if (name == "srelu") return Activation::kSquaredRelu;
  if (name == "geglu") return Activation::kGeglu;
  if (name == "reglu") return Activation::kReglu;
  if (name == "swiglu") return Activation::kSwiglu;
  TORCH_CHECK_VALUE(false, kActivationOp, ": unknown activation '", name,
                    "'; choose from gelu, relu, srelu, geglu, reglu, swiglu");
}

at::DimVector output_shape(const Tensor& x, Activation activation) {
  at::DimVector shape(x.sizes());
  if (is_gated(activation)) {
    TORCH_CHECK_VALUE(shape.back() % 2 == 0, kActivationOp,
                      ": a gated activation halves the last dimension ",
                      "of x, which must be even, but x has shape ", x.sizes());
    shape.back() /= 2;
  }
  return shape;
}

// Returns the gradients of (x, bias).
std::tuple<Tensor, Tensor> bias_activation_backward(const Tensor& grad_output_, const Tensor& x,
                                                    const OptionalTensor& bias_, std::string name) {
  const Activation activation = activation_named(name);
  const Operands operands(kActivationOp, x);
  const Tensor bias = operands.take("bias", bias_, {x.size(-1)});
  const Tensor grad_output =
      operands.take("grad_output", grad_output_, output_shape(x, activation));

  const Tensor grad_x = operands.allocate(x.sizes());
  const Tensor grad_bias = operands.allocate_if(bias.defined(), {x.size(-1)});
  if (x.numel() == 0) return {grad_x, grad_bias.zero_()};

  launch(x.device(), ActivationBackward{.dtype = operands.dtype(),
                                        .rows = x.numel() / x.size(-1),
                                        .width = grad_output.size(-1),
                                        .activation = activation,
                                        .grad_output = pointer(grad_output),
                                        .input = pointer(operands.x()),
                                        .bias = pointer(bias),
                                        .grad_input = pointer(grad_x),
                                        .grad_bias = pointer(grad_bias)});
  return {grad_x, grad_bias};
}

}  // namespace

Tensor bias_activation(const Tensor& x, const OptionalTensor& bias_, std::string name) {
  const Activation activation = activation_named(name);
  const Operands operands(kActivationOp, x);
  const Tensor bias = operands.take("bias", bias_, {x.size(-1)});

  const Tensor output = operands.allocate(output_shape(x, activation));
  if (x.numel() > 0) {
    launch(x.device(), ActivationForward{.dtype = operands.dtype(),
                                         .rows = x.numel() / x.size(-1),
                                         .width = output.size(-1),
                                         .activation = activation,
                                         .input = pointer(operands.x()),
                                         .bias = pointer(bias),
                                         .output = pointer(output)});
  }
  return output;
}

TORCH_LIBRARY_FRAGMENT(fusedops, library) {
  library.impl_abstract_pystub(kPythonRules);
  library.def("bias_activation(Tensor x, Tensor? bias, str activation) -> Tensor");
  library.def(
      "bias_activation_backward(Tensor grad_output, Tensor x, Tensor? bias, str activation) "
      "-> (Tensor, Tensor)");
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA}) {
    library.impl("bias_activation", torch::dispatch(key, TORCH_FN(bias_activation)));
    library.impl("bias_activation_backward",
                 torch::dispatch(key, TORCH_FN(bias_activation_backward)));
  }
  register_autocast(library, "bias_activation", CastTo::kTypeOfX);
}

}  // namespace fusedops
