#include <cmath>

#include "column_sums.h"
#include "kernels.h"
#include "rows.h"

namespace fusedops::cpu {
namespace {

// Sums short blocks in float32 lanes and the blocks in float64, so error doesn't grow with width.
template <typename Term>
float average(int64_t width, Term term) {
  constexpr int64_t kBlock = 256;
  double total = 0;
  for (int64_t begin = 0; begin < width; begin += kBlock) {
    const int64_t end = std::min(begin + kBlock, width);
    float block = 0;
#pragma omp simd reduction(+ : block)
    for (int64_t i = begin; i < end; ++i) block += term(i);
    total += block;
  }
  return static_cast<float>(total / width);
}

// In a constant row, rstd would magnify the first estimate's rounding into a visible output.
float mean_of(const float* x, int64_t width) {
  const float estimate = average(width, [=](int64_t i) { return x[i]; });
  return estimate + average(width, [=](int64_t i) { return x[i] - estimate; });
}

FUSEDOPS_VECTORIZED
void forward_rows(const NormForward& args, const float* gamma, const float* bias, int64_t begin,
                  int64_t end) {
  const int64_t width = args.width;
  Row buffer(2 * width);
  float* x = buffer.data();
  float* residual = x + width;

  for (int64_t row = begin; row < end; ++row) {
    const int64_t offset = row * width;
    widen(args.dtype, args.input, offset, width, x);
    if (args.residual) {
      widen(args.dtype, args.residual, offset, width, residual);
      for (int64_t i = 0; i < width; ++i) x[i] += residual[i];
      narrow(args.dtype, x, args.sum, offset, width);
      widen(args.dtype, args.sum, offset, width, x);  // backward will see the rounded sum
    }

    const float mean = args.centered ? mean_of(x, width) : 0.0f;
    const float variance = average(width, [=](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    const float rstd = 1.0f / std::sqrt(variance + args.eps);
    if (args.mean) args.mean[row] = mean;
    if (args.rstd) args.rstd[row] = rstd;

    for (int64_t i = 0; i < width; ++i) x[i] = (x[i] - mean) * rstd * gamma[i] + bias[i];
    narrow(args.dtype, x, args.output, offset, width);
  }
}

FUSEDOPS_VECTORIZED
void backward_rows(const NormBackward& args, const float* gamma, int64_t begin, int64_t end,
                   float* grad_weight, float* grad_bias) {
  const int64_t width = args.width;
  Row buffer(2 * width);
  float* x = buffer.data();
  float* g = x + width;

  for (int64_t row = begin; row < end; ++row) {
    const int64_t offset = row * width;
    const float mean = args.centered ? args.mean[row] : 0.0f;
    const float rstd = args.rstd[row];
    widen(args.dtype, args.input, offset, width, x);
    widen(args.dtype, args.grad_output, offset, width, g);

#pragma omp simd
    for (int64_t i = 0; i < width; ++i) {
      x[i] = (x[i] - mean) * rstd;
      grad_weight[i] += g[i] * x[i];
      grad_bias[i] += g[i];
      g[i] *= gamma[i];
    }
    const float shift = args.centered ? average(width, [=](int64_t i) { return g[i]; }) : 0.0f;
    const float slope = average(width, [=](int64_t i) { return g[i] * x[i]; });
    for (int64_t i = 0; i < width; ++i) g[i] = rstd * (g[i] - shift - x[i] * slope);

    if (args.grad_sum) {
      widen(args.dtype, args.grad_sum, offset, width, x);
      for (int64_t i = 0; i < width; ++i) g[i] += x[i];
    }
    narrow(args.dtype, g, args.grad_input, offset, width);
  }
}

}  // namespace

void run(const NormForward& args, ParallelFor parallel_for) {
  const Row gamma = widen_parameter(args.dtype, args.weight, args.width, args.gamma_offset);
  const Row bias = widen_parameter(args.dtype, args.bias, args.width);
  const auto task = [&](int64_t begin, int64_t end) {
    forward_rows(args, gamma.data(), bias.data(), begin, end);
  };
  parallel_for(args.rows, row_grain(args.width), std::ref(task));  // a copy would be allocated
}

void run(const NormBackward& args, ParallelFor parallel_for) {
  const Row gamma = widen_parameter(args.dtype, args.weight, args.width, args.gamma_offset);
  ColumnSums sums(args.rows, 2 * args.width);
  sums.accumulate(parallel_for, [&](int64_t begin, int64_t end, float* partial) {
    backward_rows(args, gamma.data(), begin, end, partial, partial + args.width);
  });
  sums.store(0, args.width, args.dtype, args.grad_weight);
  if (args.grad_bias) sums.store(args.width, args.width, args.dtype, args.grad_bias);
}

}  // namespace fusedops::cpu
