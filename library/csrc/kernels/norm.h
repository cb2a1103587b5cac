// LayerNorm and RMSNorm over the rows of a [rows, width] matrix.
//
//   x_hat  = (input - mean) * rstd          RMSNorm takes mean = 0
//   output = x_hat * gamma + bias           gamma = weight + gamma_offset
//
// With g = grad_output * gamma, and averages taken along the row:
//
//   grad_input  = rstd * (g - avg(g) - x_hat * avg(g * x_hat))    RMSNorm drops avg(g)
//   grad_weight = sum over rows of grad_output * x_hat
//   grad_bias   = sum over rows of grad_output
#pragma once

#include "dtype.h"

namespace fusedops {

// What the forward pass keeps of a row for the backward pass.
struct RowStatistics {
  float mean;  // zero unless centered
  float rstd;
};

struct NormForward {
  DType dtype;
  int64_t rows, width;
  bool centered;  // LayerNorm, as opposed to RMSNorm
  float gamma_offset;
  float eps;
  const void* input;
  const void* residual;  // optional; input + residual is rounded, stored in `sum` and normalised
  const void* weight;
  const void* bias;  // optional, and only if centered
  void* output;
  void* sum;
  float* mean;  // [rows]; optional, and only if centered
  float* rstd;  // [rows]; optional
};

struct NormBackward {
  DType dtype;
  int64_t rows, width;
  bool centered;
  float gamma_offset;
  const void* grad_output;
  const void* grad_sum;  // optional; added to grad_input
  const void* input;     // what was normalised: the forward pass's `sum`, if it had a residual
  const void* weight;
  const float* mean;
  const float* rstd;
  void* grad_input;
  void* grad_weight;
  void* grad_bias;  // optional, and only if centered
};

}  // namespace fusedops
