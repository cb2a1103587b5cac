#pragma once

#include "operands.h"

namespace fusedops {

// fusedops.linear for plain tensors that fit together; `bias` may be undefined. For any others the
// result is undefined, and layers.py takes over. This is no op, so that tracers see ATen's linear.
Tensor try_linear(const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace fusedops
