// Casts an op's tensors under torch.autocast, as torch does for its own ops.
#pragma once

#include <torch/library.h>

namespace fusedops {

enum class CastTo {
  kFloat32,
  kAutocastType,  // that of matrix products
  kTypeOfX,
};

// The op's first argument must be `x`.
template <CastTo kTarget>
void register_autocast(torch::Library& library, const char* op);

}  // namespace fusedops
