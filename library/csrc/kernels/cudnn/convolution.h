// 2-D convolution through cuDNN. Failures throw std::runtime_error.
//
// Bias and relu are left to ChannelBiasRelu: the relu of cuDNN's own fused call is not bound to
// propagate NaN.
#pragma once

#include <cudnn.h>

#include <array>

#include "../cuda/kernels.h"

namespace fusedops::cudnn {

struct Convolution {
  DType dtype;
  std::array<int64_t, 4> input, weight, output;  // sizes, in NCHW order whatever the layout
  std::array<int64_t, 2> stride, padding, dilation;
  bool channels_last;
  bool allow_tf32;
};

// Each pass writes its last tensor. `handle` must be bound to the queue's stream.
void forward(const Convolution& convolution, const void* input, const void* weight, void* output,
             cudnnHandle_t handle, cuda::Queue& queue);
void input_gradient(const Convolution& convolution, const void* grad_output, const void* weight,
                    void* grad_input, cudnnHandle_t handle, cuda::Queue& queue);
void weight_gradient(const Convolution& convolution, const void* grad_output, const void* input,
                     void* grad_weight, cudnnHandle_t handle, cuda::Queue& queue);

}  // namespace fusedops::cudnn
