// Conversions are branch-free integer code, which vectorises on any instruction set.
#include "rows.h"

#include <cstring>

#include "../bits.h"

namespace fusedops::cpu {
namespace {

constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kHalfInfinity = 0x7c00;
constexpr uint32_t kHalfSmallestNormal = 0x0400;
constexpr uint32_t kHalfRebias = (127 - 15) << 23;

// Drops the low `kBits` bits, rounding to nearest and ties to even.
template <int kBits>
uint32_t round_off(uint32_t bits) {
  return (bits + (1u << (kBits - 1)) - 1 + ((bits >> kBits) & 1)) >> kBits;
}

float from_bfloat16(uint32_t bits) { return bit_cast<float>(bits << 16); }

uint16_t to_bfloat16(float value) {
  return value != value ? 0x7fc0 : round_off<16>(bit_cast<uint32_t>(value));
}

float from_half(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fff;
  const float subnormal = static_cast<int32_t>(magnitude) * 0x1p-24f;
  uint32_t wide = (magnitude << 13) + kHalfRebias;
  wide = magnitude < kHalfSmallestNormal ? bit_cast<uint32_t>(subnormal) : wide;
  wide = magnitude >= kHalfInfinity ? wide | kInfinity : wide;
  return bit_cast<float>(wide | (bits & 0x8000) << 16);
}

uint16_t to_half(float value) {
  const uint32_t bits = bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  // Floats in [0.5, 1) are 2^-24 apart, as subnormal halves are, so this addition rounds for us.
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5f) & 0x7ff;
  uint32_t half = std::min(round_off<13>(magnitude - kHalfRebias), uint32_t{kHalfInfinity});
  half = magnitude < (kHalfSmallestNormal << 13) + kHalfRebias ? subnormal : half;
  half = magnitude > kInfinity ? 0x7e00 : half;
  return half | ((bits >> 16) & 0x8000);
}

}  // namespace

FUSEDOPS_VECTORIZED
void widen(DType dtype, const void* tensor, int64_t offset, int64_t count, float* values) {
  if (dtype == DType::kFloat32) {
    std::memcpy(values, static_cast<const float*>(tensor) + offset, count * sizeof(float));
    return;
  }
  const uint16_t* stored = static_cast<const uint16_t*>(tensor) + offset;
  if (dtype == DType::kFloat16) {
    for (int64_t i = 0; i < count; ++i) values[i] = from_half(stored[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) values[i] = from_bfloat16(stored[i]);
  }
}

FUSEDOPS_VECTORIZED
void narrow(DType dtype, const float* values, void* tensor, int64_t offset, int64_t count) {
  if (dtype == DType::kFloat32) {
    std::memcpy(static_cast<float*>(tensor) + offset, values, count * sizeof(float));
    return;
  }
  uint16_t* stored = static_cast<uint16_t*>(tensor) + offset;
  if (dtype == DType::kFloat16) {
    for (int64_t i = 0; i < count; ++i) stored[i] = to_half(values[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) stored[i] = to_bfloat16(values[i]);
  }
}

}  // namespace fusedops::cpu
