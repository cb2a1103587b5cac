#include "../activation_math.h"
#include "column_sums.h"
#include "kernels.h"
#include "rows.h"

namespace fusedops::cpu {
namespace {

int64_t input_width(Activation activation, int64_t width) {
  return is_gated(activation) ? 2 * width : width;
}

void load_biased(DType dtype, const void* input, int64_t row, const Row& bias, float* x) {
  const int64_t width = bias.size();
  widen(dtype, input, row * width, width, x);
  for (int64_t i = 0; i < width; ++i) x[i] += bias[i];
}

FUSEDOPS_VECTORIZED
void forward_rows(const ActivationForward& args, const Row& bias, int64_t begin, int64_t end) {
  const int64_t width = args.width;
  Row buffer(bias.size());
  float* x = buffer.data();

  for (int64_t row = begin; row < end; ++row) {
    load_biased(args.dtype, args.input, row, bias, x);
    with_activation(args.activation, [=](auto function, auto gated) {
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        x[i] = function.forward(x[i]) * (gated ? x[width + i] : 1.0f);
      }
    });
    narrow(args.dtype, x, args.output, row * width, width);
  }
}

FUSEDOPS_VECTORIZED
void backward_rows(const ActivationBackward& args, const Row& bias, int64_t begin, int64_t end,
                   float* grad_bias) {
  const int64_t width = args.width, columns = bias.size();
  Row buffer(columns + width);
  float* x = buffer.data();  // overwritten by its own gradient
  float* grad = x + columns;

  for (int64_t row = begin; row < end; ++row) {
    load_biased(args.dtype, args.input, row, bias, x);
    widen(args.dtype, args.grad_output, row * width, width, grad);
    with_activation(args.activation, [=](auto function, auto gated) {
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        const float left = x[i], upstream = grad[i];
        x[i] = function.backward(left, gated ? upstream * x[width + i] : upstream);
        if (gated) x[width + i] = upstream * function.forward(left);
      }
    });
    for (int64_t i = 0; i < columns; ++i) grad_bias[i] += x[i];
    narrow(args.dtype, x, args.grad_input, row * columns, columns);
  }
}

// A run is one channel's plane, or for channels-last one pixel's channels.
FUSEDOPS_VECTORIZED
void bias_relu_runs(const ChannelBiasRelu& args, const Row& bias, int64_t length, int64_t begin,
                    int64_t end) {
  Row x(length);
  for (int64_t run = begin; run < end; ++run) {
    widen(args.dtype, args.data, run * length, length, x.data());
    if (args.channel_stride == 1) {
      for (int64_t i = 0; i < length; ++i) x[i] = Relu::forward(x[i] + bias[i]);
    } else {
      const float channel_bias = bias[run % args.channels];
      for (int64_t i = 0; i < length; ++i) x[i] = Relu::forward(x[i] + channel_bias);
    }
    narrow(args.dtype, x.data(), args.data, run * length, length);
  }
}

}  // namespace

void run(const ActivationForward& args, ParallelFor parallel_for) {
  const Row bias = widen_parameter(args.dtype, args.bias, input_width(args.activation, args.width));
  parallel_for(args.rows, row_grain(args.width),
               [&](int64_t begin, int64_t end) { forward_rows(args, bias, begin, end); });
}

void run(const ActivationBackward& args, ParallelFor parallel_for) {
  const int64_t columns = input_width(args.activation, args.width);
  const Row bias = widen_parameter(args.dtype, args.bias, columns);
  ColumnSums sums(args.rows, columns);
  sums.accumulate(parallel_for, [&](int64_t begin, int64_t end, float* partial) {
    backward_rows(args, bias, begin, end, partial);
  });
  if (args.grad_bias) sums.store(0, columns, args.dtype, args.grad_bias);
}

void run(const ChannelBiasRelu& args, ParallelFor parallel_for) {
  const Row bias = widen_parameter(args.dtype, args.bias, args.channels);
  const int64_t length = args.channel_stride == 1 ? args.channels : args.channel_stride;
  parallel_for(args.size / length, row_grain(length),
               [&](int64_t begin, int64_t end) { bias_relu_runs(args, bias, length, begin, end); });
}

}  // namespace fusedops::cpu
