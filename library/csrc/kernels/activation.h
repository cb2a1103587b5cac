// Bias + activation over a matrix whose output is [rows, width].
//
// A gated activation reads [rows, 2 * width] and computes f(left half) * right half.
#pragma once

#include "dtype.h"

namespace fusedops {

enum class Activation { kGelu, kRelu, kSquaredRelu, kGeglu, kReglu, kSwiglu };

constexpr bool is_gated(Activation activation) {
  return activation == Activation::kGeglu || activation == Activation::kReglu ||
         activation == Activation::kSwiglu;
}

struct ActivationForward {
  DType dtype;
  int64_t rows, width;
  Activation activation;
  const void* input;
  const void* bias;  // optional; as wide as the input
  void* output;
};

struct ActivationBackward {
  DType dtype;
  int64_t rows, width;
  Activation activation;
  const void* grad_output;
  const void* input;
  const void* bias;  // optional
  void* grad_input;
  void* grad_bias;  // given exactly when `bias` is
};

// The epilogue of a convolution: data = relu(data + bias[channel]), in place.
struct ChannelBiasRelu {
  DType dtype;
  int64_t size, channels;
  int64_t channel_stride;  // height * width, or 1 for channels-last
  const void* bias;        // optional
  void* data;
};

}  // namespace fusedops
