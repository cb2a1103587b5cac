#pragma once

#include "operands.h"

namespace fusedops {

// Checks the operands and runs the kernels.
Tensor conv2d_bias_relu(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                        at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                        int64_t groups, bool channels_last);

}  // namespace fusedops
