// Casts an op's tensors under torch.autocast, as torch does for its own ops.
#pragma once

#include <torch/library.h>

#include "operands.h"

namespace fusedops {

// The dtype of matrix products on the CPU or a GPU, if autocast is on there.
std::optional<at::ScalarType> autocast_type(at::Device device);

// A tensor that is undefined or of an unsupported dtype is left as it is, for the op to refuse.
Tensor cast(const Tensor& tensor, at::ScalarType type);

enum class CastTo { kFloat32, kAutocastType, kTypeOfX };

// The op's first argument must be `x`.
void register_autocast(torch::Library& library, const char* op, CastTo target);

}  // namespace fusedops
