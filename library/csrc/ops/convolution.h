#pragma once

#include <array>

#include "operands.h"

namespace fusedops {

// Throws unless there are two values, and neither is below `lowest`.
std::array<int64_t, 2> pair_of(const char* name, at::IntArrayRef values, int64_t lowest);

// Checks the operands and runs the kernels.
Tensor conv2d_bias_relu(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                        at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                        int64_t groups, bool channels_last);

// The gradients of (x, weight) for the convolution alone.
std::tuple<Tensor, Tensor> conv2d_backward(const Tensor& grad_output, const Tensor& x,
                                           const Tensor& weight, at::IntArrayRef stride,
                                           at::IntArrayRef padding, at::IntArrayRef dilation,
                                           int64_t groups, bool channels_last, bool for_x,
                                           bool for_weight);

}  // namespace fusedops
