#include "linear.h"

#include <ATen/ops/linear_native.h>

#include "autocast.h"
#include "dispatch.h"

namespace fusedops {
namespace {

// ATen's linear only calls other ops, so plain tensors need no trip through the dispatcher to it.
Tensor linear_if_fitting(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const at::ScalarType type = x.scalar_type();
  const bool weight_fits = is_supported(type) && weight.scalar_type() == type && x.dim() > 0 &&
                           weight.dim() == 2 && weight.size(1) == x.size(-1);
  if (!weight_fits) return {};
  if (!bias.defined()) return at::native::linear(x.contiguous(), weight);
  const bool bias_fits =
      bias.scalar_type() == type && bias.dim() == 1 && bias.size(0) == weight.size(0);
  return bias_fits ? at::native::linear(x.contiguous(), weight, bias) : Tensor();
}

}  // namespace

Tensor try_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (!are_plain(x, weight, bias)) return {};
  const std::optional<at::ScalarType> type = autocast_type(x.device());
  if (!type) return linear_if_fitting(x, weight, bias);
  return linear_if_fitting(cast(x, *type), cast(weight, *type), cast(bias, *type));
}

}  // namespace fusedops
