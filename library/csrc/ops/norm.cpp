#include "norm.h"

#include <torch/library.h>

namespace fusedops {
namespace {

const char* norm_name(bool centered) {
  return centered ? "fusedops.layer_norm" : "fusedops.rms_norm";
}

// Null if no means are kept.
float* means_in(const Tensor& mean, const Tensor& rstd) {
  if (mean.defined() || !rstd.defined() || rstd.dim() == 1) return pointer<float>(mean);
  return pointer<float>(rstd) + rstd.size(1);
}

// Returns (output, x + residual, mean, rstd).
std::tuple<Tensor, Tensor, Tensor, Tensor> norm(const Tensor& x, const OptionalTensor& residual,
                                                const Tensor& weight, const OptionalTensor& bias,
                                                double eps, bool centered,
                                                bool zero_centered_gamma) {
  const NormOptions options{eps, centered, zero_centered_gamma, Statistics::kApart};
  return run_norm(x, residual, weight, bias, options).with_placeholders();
}

}  // namespace

std::tuple<Tensor, Tensor, Tensor> norm_backward(const Tensor& grad_output_,
                                                 const OptionalTensor& grad_sum_, const Tensor& x,
                                                 const Tensor& weight_, const OptionalTensor& mean_,
                                                 const Tensor& rstd_, bool has_bias, bool centered,
                                                 bool zero_centered_gamma) {
  const char* op = norm_name(centered);
  const Operands operands(op, x);
  const int64_t width = x.size(-1), rows = width ? x.numel() / width : 0;
  const Tensor grad_output = operands.take("grad_output", grad_output_, x.sizes());
  const Tensor grad_sum = operands.take("grad_sum", grad_sum_, x.sizes());
  const Tensor weight = operands.take("weight", weight_, {width});
  const bool has_mean = centered && is_given(mean_);
  const Tensor mean = has_mean ? operands.take_float32("mean", *mean_, {rows}) : Tensor();
  const Tensor rstd = centered && !has_mean ? operands.take_float32("rstd", rstd_, {2, rows})
                                            : operands.take_float32("rstd", rstd_, {rows});
  TORCH_CHECK_VALUE(centered || !has_bias, op, ": RMSNorm takes no bias");

  Tensor grad_x = operands.allocate(x.sizes());
  Tensor grad_weight = operands.allocate({width});
  Tensor grad_bias = operands.allocate_if(has_bias, {width});
  if (rows == 0) return {grad_x, grad_weight.zero_(), grad_bias.zero_()};

  launch(x.device(), NormBackward{.dtype = operands.dtype(),
                                  .rows = rows,
                                  .width = width,
                                  .centered = centered,
                                  .gamma_offset = zero_centered_gamma ? 1.0f : 0.0f,
                                  .grad_output = pointer(grad_output),
                                  .grad_sum = pointer(grad_sum),
                                  .input = pointer(operands.x()),
                                  .weight = pointer(weight),
                                  .mean = means_in(mean, rstd),
                                  .rstd = pointer<float>(rstd),
                                  .grad_input = pointer(grad_x),
                                  .grad_weight = pointer(grad_weight),
                                  .grad_bias = pointer(grad_bias)});
  return {std::move(grad_x), std::move(grad_weight), std::move(grad_bias)};
}

NormResults run_norm(const Tensor& x, const OptionalTensor& residual_, const Tensor& weight_,
                     const OptionalTensor& bias_, const NormOptions& options) {
  const char* op = norm_name(options.centered);
  const Operands operands(op, x);
  const int64_t width = x.size(-1), rows = width ? x.numel() / width : 0;
  const Tensor residual = operands.take("residual", residual_, x.sizes());
  const Tensor weight = operands.take("weight", weight_, {width});
  const Tensor bias = operands.take("bias", bias_, {width});
  TORCH_CHECK_VALUE(options.centered || !bias.defined(), op, ": RMSNorm takes no bias");
  TORCH_CHECK_VALUE(options.eps >= 0, op, ": eps must be zero or more, but is ", options.eps);

  NormResults results;
  results.output = operands.allocate(x.sizes());
  if (residual.defined()) results.sum = operands.allocate(x.sizes());
  if (options.statistics == Statistics::kTogether && options.centered) {
    results.rstd = operands.allocate_float32({2, rows});
  } else if (options.statistics != Statistics::kNone) {
    if (options.centered) results.mean = operands.allocate_float32({rows});
    results.rstd = operands.allocate_float32({rows});
  }
  if (rows == 0) return results;

  launch(x.device(), NormForward{.dtype = operands.dtype(),
                                 .rows = rows,
                                 .width = width,
                                 .centered = options.centered,
                                 .gamma_offset = options.zero_centered_gamma ? 1.0f : 0.0f,
                                 .eps = static_cast<float>(options.eps),
                                 .input = pointer(operands.x()),
                                 .residual = pointer(residual),
                                 .weight = pointer(weight),
                                 .bias = pointer(bias),
                                 .output = pointer(results.output),
                                 .sum = pointer(results.sum),
                                 .mean = means_in(results.mean, results.rstd),
                                 .rstd = pointer<float>(results.rstd)});
  return results;
}

std::tuple<Tensor, Tensor, Tensor, Tensor> NormResults::with_placeholders() && {
  if (!sum.defined()) sum = uninitialized({0}, output.scalar_type(), output.device());
  if (!mean.defined()) mean = uninitialized({0}, at::kFloat, output.device());
  return {std::move(output), std::move(sum), std::move(mean), std::move(rstd)};
}

TORCH_LIBRARY_FRAGMENT(fusedops, library) {
  library.impl_abstract_pystub(kPythonRules);
  library.def(
      "norm(Tensor x, Tensor? residual, Tensor weight, Tensor? bias, float eps, bool centered, "
      "bool zero_centered_gamma) -> (Tensor, Tensor, Tensor, Tensor)");
  library.def(
      "norm_backward(Tensor grad_output, Tensor? grad_sum, Tensor x, Tensor weight, Tensor? mean, "
      "Tensor rstd, bool has_bias, bool centered, bool zero_centered_gamma) "
      "-> (Tensor, Tensor, Tensor)");
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA}) {
    library.impl("norm", torch::dispatch(key, TORCH_FN(norm)));
    library.impl("norm_backward", torch::dispatch(key, TORCH_FN(norm_backward)));
  }
}

}  // namespace fusedops
