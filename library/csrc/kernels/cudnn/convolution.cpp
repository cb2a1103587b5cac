// The algorithms are fixed, not searched for. These are the deterministic implicit GEMMs, so a
// result is repeatable and rounds like a matrix product, which Winograd and FFT do not.
#include "convolution.h"

#include <algorithm>
#include <climits>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <tuple>

namespace fusedops::cudnn {
namespace {

constexpr float kOne = 1, kZero = 0;

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("fusedops.conv2d_bias_relu: ") + call + " returned " +
                           cudnnGetErrorString(status));
}

#define FUSEDOPS_CUDNN(function, ...) check(function(__VA_ARGS__), #function)

template <typename Struct>
using Owned = std::unique_ptr<Struct, cudnnStatus_t (*)(Struct*)>;

template <typename Struct>
Owned<Struct> create(cudnnStatus_t (*make)(Struct**), cudnnStatus_t (*destroy)(Struct*)) {
  Struct* descriptor;
  check(make(&descriptor), "creating a descriptor");
  return {descriptor, destroy};
}

struct Descriptors {
  Owned<cudnnTensorStruct> input =
      create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  Owned<cudnnTensorStruct> output =
      create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  Owned<cudnnFilterStruct> weight =
      create(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  Owned<cudnnConvolutionStruct> operation =
      create(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);

  int batch;

  Descriptors(const Convolution& c, int batch) : batch(batch) {
    const auto layout = c.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    const auto type = c.dtype == DType::kFloat32   ? CUDNN_DATA_FLOAT
                      : c.dtype == DType::kFloat16 ? CUDNN_DATA_HALF
                                                   : CUDNN_DATA_BFLOAT16;
    // cuDNN's default for float32 is to allow TF32; FMA_MATH is how to refuse it.
    const auto math = c.dtype != DType::kFloat32 ? CUDNN_TENSOR_OP_MATH
                      : c.allow_tf32             ? CUDNN_DEFAULT_MATH
                                                 : CUDNN_FMA_MATH;
    FUSEDOPS_CUDNN(cudnnSetTensor4dDescriptor, input.get(), layout, type, batch, c.input[1],
                   c.input[2], c.input[3]);
    FUSEDOPS_CUDNN(cudnnSetTensor4dDescriptor, output.get(), layout, type, batch, c.output[1],
                   c.output[2], c.output[3]);
    FUSEDOPS_CUDNN(cudnnSetFilter4dDescriptor, weight.get(), type, layout, c.weight[0], c.weight[1],
                   c.weight[2], c.weight[3]);
    FUSEDOPS_CUDNN(cudnnSetConvolution2dDescriptor, operation.get(), c.padding[0], c.padding[1],
                   c.stride[0], c.stride[1], c.dilation[0], c.dilation[1], CUDNN_CROSS_CORRELATION,
                   CUDNN_DATA_FLOAT);
    FUSEDOPS_CUDNN(cudnnSetConvolutionGroupCount, operation.get(), c.groups);
    FUSEDOPS_CUDNN(cudnnSetConvolutionMathType, operation.get(), math);
  }
};

// Where a part of the batch begins, in bytes.
struct Offsets {
  int64_t input, output;
};

// cuDNN indexes with 32 bits, so a larger batch goes in parts.
template <typename Pass>
void for_each_part(const Convolution& c, Pass pass) {
  const int64_t input_size = c.input[1] * c.input[2] * c.input[3];
  const int64_t output_size = c.output[1] * c.output[2] * c.output[3];
  int64_t step = INT_MAX / std::max(input_size, output_size);
  if (step == 0) {
    throw std::runtime_error(
        "fusedops.conv2d_bias_relu: on CUDA, one image and its output must "
        "each have fewer than 2^31 elements");
  }
  if (step > kAlignment) step -= step % kAlignment;  // keeps every part aligned

  const int64_t element_bytes = c.dtype == DType::kFloat32 ? 4 : 2;
  for (int64_t first = 0; first < c.input[0]; first += step) {
    pass(Descriptors(c, std::min(step, c.input[0] - first)),
         Offsets{first * input_size * element_bytes, first * output_size * element_bytes});
  }
}

const void* advance(const void* data, int64_t bytes) {
  return static_cast<const char*>(data) + bytes;
}
void* advance(void* data, int64_t bytes) { return static_cast<char*>(data) + bytes; }

void* workspace(cuda::Queue& queue, size_t bytes) {
  return queue.scratch(ceil_div(bytes, sizeof(float)));
}

// Calls `ask()` once for each convolution, since cuDNN takes longer to answer than a small
// convolution takes to run. Each `ask` has a table of its own in each thread.
template <typename Ask>
auto remembered(const Convolution& c, int batch, cudnnHandle_t handle, Ask ask) {
  constexpr size_t kMostAnswers = 1024;
  auto key = std::tuple(handle, batch, c.dtype, c.input, c.weight, c.stride, c.padding, c.dilation,
                        c.groups, c.channels_last, c.allow_tf32);
  thread_local std::map<decltype(key), decltype(ask())> answers;
  if (const auto known = answers.find(key); known != answers.end()) return known->second;
  if (answers.size() == kMostAnswers) answers.clear();
  return answers[key] = ask();
}

std::pair<cudnnConvolutionFwdAlgo_t, size_t> choose_forward(cudnnHandle_t handle,
                                                            const Descriptors& d) {
  size_t bytes;
  auto algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  const auto query = [&] {
    return cudnnGetConvolutionForwardWorkspaceSize(handle, d.input.get(), d.weight.get(),
                                                   d.operation.get(), d.output.get(), algorithm,
                                                   &bytes);
  };
  if (query() != CUDNN_STATUS_SUCCESS) {  // the slower form takes more shapes
    algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    check(query(), "cudnnGetConvolutionForwardWorkspaceSize");
  }
  return {algorithm, bytes};
}

}  // namespace

void forward(const Convolution& convolution, const void* input, const void* weight, void* output,
             cudnnHandle_t handle, cuda::Queue& queue) {
  for_each_part(convolution, [&](const Descriptors& d, Offsets offsets) {
    const auto [algorithm, bytes] =
        remembered(convolution, d.batch, handle, [&] { return choose_forward(handle, d); });
    FUSEDOPS_CUDNN(cudnnConvolutionForward, handle, &kOne, d.input.get(),
                   advance(input, offsets.input), d.weight.get(), weight, d.operation.get(),
                   algorithm, workspace(queue, bytes), bytes, &kZero, d.output.get(),
                   advance(output, offsets.output));
  });
}

void input_gradient(const Convolution& convolution, const void* grad_output, const void* weight,
                    void* grad_input, cudnnHandle_t handle, cuda::Queue& queue) {
  constexpr auto kAlgorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
  for_each_part(convolution, [&](const Descriptors& d, Offsets offsets) {
    const size_t bytes = remembered(convolution, d.batch, handle, [&] {
      size_t needed;
      FUSEDOPS_CUDNN(cudnnGetConvolutionBackwardDataWorkspaceSize, handle, d.weight.get(),
                     d.output.get(), d.operation.get(), d.input.get(), kAlgorithm, &needed);
      return needed;
    });
    FUSEDOPS_CUDNN(cudnnConvolutionBackwardData, handle, &kOne, d.weight.get(), weight,
                   d.output.get(), advance(grad_output, offsets.output), d.operation.get(),
                   kAlgorithm, workspace(queue, bytes), bytes, &kZero, d.input.get(),
                   advance(grad_input, offsets.input));
  });
}

void weight_gradient(const Convolution& convolution, const void* grad_output, const void* input,
                     void* grad_weight, cudnnHandle_t handle, cuda::Queue& queue) {
  constexpr auto kAlgorithm = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;
  for_each_part(convolution, [&](const Descriptors& d, Offsets offsets) {
    const size_t bytes = remembered(convolution, d.batch, handle, [&] {
      size_t needed;
      FUSEDOPS_CUDNN(cudnnGetConvolutionBackwardFilterWorkspaceSize, handle, d.input.get(),
                     d.output.get(), d.operation.get(), d.weight.get(), kAlgorithm, &needed);
      return needed;
    });
    const float* keep_earlier_parts = offsets.input == 0 ? &kZero : &kOne;
    FUSEDOPS_CUDNN(cudnnConvolutionBackwardFilter, handle, &kOne, d.input.get(),
                   advance(input, offsets.input), d.output.get(),
                   advance(grad_output, offsets.output), d.operation.get(), kAlgorithm,
                   workspace(queue, bytes), bytes, keep_earlier_parts, d.weight.get(), grad_weight);
  });
}

}  // namespace fusedops::cudnn
