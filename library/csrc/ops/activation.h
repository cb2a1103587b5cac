#pragma once

#include "operands.h"

namespace fusedops {

// Checks the operands and runs the kernel.
Tensor bias_activation(const Tensor& x, const OptionalTensor& bias, std::string name);

}  // namespace fusedops
