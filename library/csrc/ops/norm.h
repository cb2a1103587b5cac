#pragma once

#include "operands.h"

namespace fusedops {

// How a call keeps its rows' mean and rstd, which only the backward pass needs.
enum class Statistics {
  kNone,
  kTogether,  // LayerNorm's means are a second row of `rstd`, which spares an allocation
  kApart,     // in a tensor each, as the op `norm` returns them
};

struct NormOptions {
  double eps;
  bool centered;
  bool zero_centered_gamma;
  Statistics statistics = Statistics::kNone;
};

// A tensor that the call has no use for may be undefined.
struct NormResults {
  Tensor output, sum, mean, rstd;

  // An op can't return None, so here such a tensor is empty instead.
  std::tuple<Tensor, Tensor, Tensor, Tensor> with_placeholders() &&;
};

// Checks the operands and runs the kernel.
NormResults run_norm(const Tensor& x, const OptionalTensor& residual, const Tensor& weight,
                     const OptionalTensor& bias, const NormOptions& options);

// Checks the operands and runs the kernel, which returns the gradients of (x, weight, bias).
// `mean` and `rstd` are those of NormResults.
std::tuple<Tensor, Tensor, Tensor> norm_backward(const Tensor& grad_output,
                                                 const OptionalTensor& grad_sum, const Tensor& x,
                                                 const Tensor& weight, const OptionalTensor& mean,
                                                 const Tensor& rstd, bool has_bias, bool centered,
                                                 bool zero_centered_gamma);

}  // namespace fusedops
