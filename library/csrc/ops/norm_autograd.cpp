// The derivative of `norm`, and an op for each public function, which returns only what that does.
#include "autocast.h"
#include "autograd.h"
#include "dispatch.h"
#include "norm.h"

namespace fusedops {
namespace {

NormResults norm_below_autograd(const Tensor& x, const OptionalTensor& residual,
                                const Tensor& weight, const OptionalTensor& bias,
                                const NormOptions& options) {
  if (are_plain(x, residual, weight, bias)) {
    return run_norm(x, residual, weight, bias, options);
  }
  static const Op op("fusedops::norm");
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const variable_list results =
      op(x, residual, weight, bias, options.eps, options.centered, options.zero_centered_gamma);
  return {results[0], results[1], results[2], results[3]};
}

bool is_layer_norm(const Tensor& mean, const Tensor& rstd) {
  return mean.defined() || rstd.dim() == 2;
}

// `grad_sum` is undefined unless the sum was used.
std::tuple<Tensor, Tensor, Tensor> norm_gradients(const Tensor& grad_output, const Tensor& grad_sum,
                                                  const Tensor& x, const Tensor& weight,
                                                  const Tensor& mean, const Tensor& rstd,
                                                  bool has_bias, bool zero_centered_gamma) {
  const bool centered = is_layer_norm(mean, rstd);
  if (can_run_directly(grad_output, grad_sum, x, weight, mean, rstd)) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return norm_backward(grad_output, if_defined(grad_sum), x, weight, if_defined(mean), rstd,
                         has_bias, centered, zero_centered_gamma);
  }
  static const Op op("fusedops::norm_backward");
  const variable_list results = op(grad_output, if_defined(grad_sum), x, weight, if_defined(mean),
                                   rstd, has_bias, centered, zero_centered_gamma);
  return {results[0], results[1], results[2]};
}

struct NormDerivative : Derivative<NormDerivative> {
  // Returns the output and any sum. mean and rstd have no gradient, so they leave in `results`.
  static variable_list forward(AutogradContext* context, const Tensor& x,
                               const OptionalTensor& residual, const Tensor& weight,
                               const OptionalTensor& bias, const NormOptions& options,
                               NormResults* results) {
    *results = norm_below_autograd(x, residual, weight, bias, options);
    context->save_for_backward(list_of(is_given(residual) ? results->sum : x, weight,
                                       options.centered ? results->mean : Tensor(), results->rstd));
    // Only what is unusual is noted, so that most calls don't pay for building this hash table.
    if (options.centered && !is_given(bias)) context->saved_data["no_bias"] = true;
    if (options.zero_centered_gamma) context->saved_data["zero_centered"] = true;
    context->set_materialize_grads(false);  // an unused sum shouldn't cost a tensor of zeros
    if (is_given(residual)) return list_of(std::move(results->output), std::move(results->sum));
    return list_of(std::move(results->output));
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const bool has_residual = gradients.size() == 2;
    const Tensor &grad_output = gradients[0], grad_sum = has_residual ? gradients[1] : Tensor();
    if (!grad_output.defined()) return {grad_sum, grad_sum, {}, {}, {}, {}};

    const variable_list saved = context->get_saved_variables();
    const Tensor &input = saved[0], &weight = saved[1], &mean = saved[2], &rstd = saved[3];
    const bool has_bias = is_layer_norm(mean, rstd) && !context->saved_data.count("no_bias");
    const bool zero_centered_gamma = context->saved_data.count("zero_centered");
    auto [grad_x, grad_weight, grad_bias] = norm_gradients(
        grad_output, grad_sum, input, weight, mean, rstd, has_bias, zero_centered_gamma);
    Tensor grad_residual = has_residual ? grad_x : Tensor();
    return list_of(std::move(grad_x), std::move(grad_residual), std::move(grad_weight),
                   has_bias ? std::move(grad_bias) : Tensor(), Tensor(), Tensor());
  }
};

NormResults differentiable_norm(const Tensor& x, const OptionalTensor& residual,
                                const Tensor& weight, const OptionalTensor& bias,
                                NormOptions options) {
  if (!must_record(x, residual, weight, bias)) {
    return norm_below_autograd(x, residual, weight, bias, options);
  }
  if (options.statistics == Statistics::kNone) options.statistics = Statistics::kTogether;
  NormResults results;
  variable_list recorded = NormDerivative::apply(x, residual, weight, bias, options, &results);
  results.output = std::move(recorded[0]);
  if (is_given(residual)) results.sum = std::move(recorded[1]);
  return results;
}

std::tuple<Tensor, Tensor, Tensor, Tensor> norm_autograd(const Tensor& x,
                                                         const OptionalTensor& residual,
                                                         const Tensor& weight,
                                                         const OptionalTensor& bias, double eps,
                                                         bool centered, bool zero_centered_gamma) {
  const NormOptions options{eps, centered, zero_centered_gamma, Statistics::kApart};
  return differentiable_norm(x, residual, weight, bias, options).with_placeholders();
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const OptionalTensor& bias, double eps,
                  bool zero_centered_gamma) {
  const NormOptions options{eps, /*centered=*/true, zero_centered_gamma};
  return differentiable_norm(x, std::nullopt, weight, bias, options).output;
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps, bool zero_centered_gamma) {
  const NormOptions options{eps, /*centered=*/false, zero_centered_gamma};
  return differentiable_norm(x, std::nullopt, weight, std::nullopt, options).output;
}

std::tuple<Tensor, Tensor> add_and_norm(const Tensor& x, const Tensor& residual,
                                        const Tensor& weight, const OptionalTensor& bias,
                                        const NormOptions& options) {
  TORCH_CHECK_TYPE(residual.defined(), "fusedops: residual must be a tensor, not None");
  NormResults results = differentiable_norm(x, residual, weight, bias, options);
  return {std::move(results.output), std::move(results.sum)};
}

std::tuple<Tensor, Tensor> add_layer_norm(const Tensor& x, const Tensor& residual,
                                          const Tensor& weight, const OptionalTensor& bias,
                                          double eps, bool zero_centered_gamma) {
  return add_and_norm(x, residual, weight, bias, {eps, /*centered=*/true, zero_centered_gamma});
}

std::tuple<Tensor, Tensor> add_rms_norm(const Tensor& x, const Tensor& residual,
                                        const Tensor& weight, double eps,
                                        bool zero_centered_gamma) {
  return add_and_norm(x, residual, weight, std::nullopt,
                      {eps, /*centered=*/false, zero_centered_gamma});
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusedops, library) {
  library.impl("norm", torch::dispatch(c10::DispatchKey::Autograd, TORCH_FN(norm_autograd)));
  library.impl("norm_backward", refusing_second_derivative());

  // These are composite: a tracer sees them as `norm`, so they need no shape rules of their own.
  library.def(
      "layer_norm(Tensor x, Tensor weight, Tensor? bias, float eps, bool zero_centered_gamma) "
      "-> Tensor",
      layer_norm);
  library.def("rms_norm(Tensor x, Tensor weight, float eps, bool zero_centered_gamma) -> Tensor",
              rms_norm);
  library.def(
      "add_layer_norm(Tensor x, Tensor residual, Tensor weight, Tensor? bias, float eps, "
      "bool zero_centered_gamma) -> (Tensor, Tensor)",
      add_layer_norm);
  library.def(
      "add_rms_norm(Tensor x, Tensor residual, Tensor weight, float eps, "
      "bool zero_centered_gamma) -> (Tensor, Tensor)",
      add_rms_norm);
  for (const char* op : {"layer_norm", "rms_norm", "add_layer_norm", "add_rms_norm"}) {
    register_autocast(library, op, CastTo::kFloat32);
  }
}

}  // namespace fusedops
