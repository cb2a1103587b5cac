#pragma once

#include <cstdint>

namespace fusedops {

// How a tensor is stored. Arithmetic is float32 for all three.
enum class DType { kFloat32, kFloat16, kBFloat16 };

// Every pointer handed to a kernel is dense, row-major and aligned to this many bytes.
constexpr int kAlignment = 16;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace fusedops
