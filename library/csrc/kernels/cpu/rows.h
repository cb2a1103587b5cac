// The CPU kernels widen a row to float32, work on it in cache and narrow it again, so their
// arithmetic is compiled once rather than once for each dtype.
#pragma once

#include <algorithm>
#include <vector>

#include "../dtype.h"

// Compiles a function, with all that it calls, for AVX2 too; the loader picks the version.
#if defined(__x86_64__) && !defined(__clang__)
#define FUSEDOPS_VECTORIZED __attribute__((flatten, target_clones("avx2", "default")))
#else
#define FUSEDOPS_VECTORIZED __attribute__((flatten))
#endif

namespace fusedops::cpu {

using Row = std::vector<float>;

// Convert `count` elements of `tensor`, starting at element `offset`.
void widen(DType dtype, const void* tensor, int64_t offset, int64_t count, float* values);
void narrow(DType dtype, const float* values, void* tensor, int64_t offset, int64_t count);

// A weight or bias as float32, plus a constant. An absent one counts as zeros.
inline Row widen_parameter(DType dtype, const void* parameter, int64_t width, float plus = 0.0f) {
  Row row(width);
  if (parameter) widen(dtype, parameter, 0, width, row.data());
  for (float& value : row) value += plus;
  return row;
}

// The fewest rows that are worth waking a thread for.
inline int64_t row_grain(int64_t width) { return ceil_div(16384, width); }

}  // namespace fusedops::cpu
