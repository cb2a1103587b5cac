// The activations and their derivatives, written once for the CPU and the GPU.
//
// Comparisons are arranged so that a NaN takes the branch that it takes in PyTorch.
#pragma once

#include <math.h>

#include <type_traits>

#include "activation.h"
#include "bits.h"

namespace fusedops {

// exponential(x, scale) is exp(scale * x); on the GPU, a constant scale costs nothing.
#ifdef __CUDA_ARCH__

// __expf and __fdividef add a rescaling for subnormal results to these instructions, which is
// enough to make a 16-bit GELU on an H200 wait for arithmetic instead of memory.
FUSEDOPS_INLINE float exponential(float x, float scale = 1.0f) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * (scale * 1.44269504f)));
  return x;
}
FUSEDOPS_INLINE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

#else

// libm's expf is a call, which stops a loop from vectorising. This is 2^n * exp(r) with
// |r| <= ln(2) / 2, where the Taylor series to r^7 is good to float32.
FUSEDOPS_INLINE float exponential(float x, float scale = 1.0f) {
  x *= scale;
  constexpr float kRounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
  const float shifted = x * 1.44269504f + kRounder;
  const float n = shifted - kRounder;
  const float r = x - n * kLn2High - n * kLn2Low;
  const float high = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
  const float series = 1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 + r * high)));
  const float result = series * bit_cast<float>((bit_cast<uint32_t>(shifted) + 127) << 23);
  return x < -87.0f ? 0.0f : x > 88.0f ? INFINITY : result;
}
FUSEDOPS_INLINE float reciprocal(float x) { return 1.0f / x; }

#endif

// The exact GELU, x * Phi(x), not the tanh form.
struct Gelu {
  static FUSEDOPS_INLINE float forward(float x) { return x * cdf(x); }
  static FUSEDOPS_INLINE float backward(float x, float grad) {
    return grad * (cdf(x) + x * 0.398942280f * bell(x));
  }

 private:
  static FUSEDOPS_INLINE float bell(float x) { return exponential(x * x, -0.5f); }

  // The normal tail is bell(x) times a smooth factor, here a minimax polynomial in t with relative
  // error 2e-7. Unlike 1 + erf it doesn't cancel for negative x, and backward reuses bell(x).
  static FUSEDOPS_INLINE float cdf(float x) {
    const float t = reciprocal(1.0f + 0.3125f * fabsf(x));
    float factor = 0.0352616646f;
    factor = factor * t - 0.135513855f;
    factor = factor * t + 0.139837024f;
    factor = factor * t - 0.00402037395f;
    factor = factor * t + 0.105122296f;
    factor = factor * t + 0.10976169f;
    factor = factor * t + 0.124888278f;
    factor = factor * t + 0.124663379f;
    const float tail = factor * t * bell(x);
    return x < 0.0f ? tail : 1.0f - tail;
  }
};

struct Relu {
  static FUSEDOPS_INLINE float forward(float x) { return x <= 0.0f ? 0.0f : x; }
  static FUSEDOPS_INLINE float backward(float x, float grad) { return x <= 0.0f ? 0.0f : grad; }
};

struct SquaredRelu {
  static FUSEDOPS_INLINE float forward(float x) { return Relu::forward(x) * Relu::forward(x); }
  static FUSEDOPS_INLINE float backward(float x, float grad) {
    return Relu::backward(x, 2.0f * x * grad);
  }
};

struct Silu {
  static FUSEDOPS_INLINE float forward(float x) { return x * sigmoid(x); }
  static FUSEDOPS_INLINE float backward(float x, float grad) {
    return grad * sigmoid(x) * (1.0f + x * (1.0f - sigmoid(x)));
  }

 private:
  static FUSEDOPS_INLINE float sigmoid(float x) { return reciprocal(1.0f + exponential(-x)); }
};

// Calls `visit(function, gated)`, with both encoded in the arguments' types.
template <typename Visit>
constexpr auto with_activation(Activation activation, Visit visit) {
  switch (activation) {
    case Activation::kGelu: return visit(Gelu{}, std::false_type{});
    case Activation::kRelu: return visit(Relu{}, std::false_type{});
    case Activation::kSquaredRelu: return visit(SquaredRelu{}, std::false_type{});
    case Activation::kGeglu: return visit(Gelu{}, std::true_type{});
    case Activation::kReglu: return visit(Relu{}, std::true_type{});
    case Activation::kSwiglu: return visit(Silu{}, std::true_type{});
  }
  __builtin_unreachable();
}

}  // namespace fusedops
