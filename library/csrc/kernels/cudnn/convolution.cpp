#include "convolution.h"

#include <algorithm>
#include <climits>
#include <map>
#include <mutex>
#include <numeric>
#include <tuple>

#include "plan.h"

namespace fusedops::cudnn {
namespace {

// The passes differ only in which of the three tensors they write, and in their attributes' names.
struct Pass {
  cudnnBackendDescriptorType_t kind;
  Descriptor::Name input, weight, output, geometry, alpha, beta;
};

constexpr Pass kForward = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
constexpr Pass kInputGradient = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                                 CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
constexpr Pass kWeightGradient = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};

// Some images of the batch, which cuDNN takes in one call.
struct Part {
  int64_t images;
  int64_t alignment;    // of where their input and output begin, in bytes
  bool adds_to_result;  // as the weight's gradient does after the first part
};

Descriptor describe_tensor(const Convolution& c, int64_t id, const std::array<int64_t, 4>& sizes,
                           int64_t alignment) {
  const auto type = c.dtype == DType::kFloat32   ? CUDNN_DATA_FLOAT
                    : c.dtype == DType::kFloat16 ? CUDNN_DATA_HALF
                                                 : CUDNN_DATA_BFLOAT16;
  const auto [count, channels, height, width] = sizes;
  const int64_t each = channels * height * width;
  const std::array<int64_t, 4> channels_first = {each, height * width, width, 1};
  const std::array<int64_t, 4> channels_last = {each, 1, width * channels, channels};
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, c.channels_last ? channels_last : channels_first)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment)
      .finalize();
}

Descriptor describe_geometry(const Convolution& c) {
  const auto arithmetic = CUDNN_DATA_FLOAT;
  const auto mode = CUDNN_CROSS_CORRELATION;
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &arithmetic)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2)
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, c.padding)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, c.padding)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, c.dilation)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, c.stride)
      .finalize();
}

// cuDNN works out the groups from the channels of the input and the weight.
Descriptor describe_operation(const Pass& pass, const Convolution& c, const Part& part) {
  const float alpha = 1, beta = part.adds_to_result ? 1 : 0;
  auto input = c.input, output = c.output;
  input[0] = output[0] = part.images;
  return Descriptor(pass.kind)
      .set(pass.input, describe_tensor(c, kTensorIds[0], input, part.alignment))
      .set(pass.weight, describe_tensor(c, kTensorIds[1], c.weight, kAlignment))
      .set(pass.output, describe_tensor(c, kTensorIds[2], output, part.alignment))
      .set(pass.geometry, describe_geometry(c))
      .set(pass.alpha, CUDNN_TYPE_FLOAT, &alpha)
      .set(pass.beta, CUDNN_TYPE_FLOAT, &beta)
      .finalize();
}

auto key_of(const Pass& pass, const Convolution& c, const Part& part) {
  return std::tuple(pass.kind, part.images, part.alignment, part.adds_to_result, c.dtype, c.input,
                    c.weight, c.stride, c.padding, c.dilation, c.channels_last, c.allow_tf32);
}

using Plans = std::map<decltype(key_of({}, {}, {})), Plan>;

// Threads may not share a plan, and torch lends a handle to one thread at a time.
Plans& plans_of(cudnnHandle_t handle) {
  static auto& tables = *new std::map<cudnnHandle_t, Plans>;  // at exit, cuDNN may already be gone
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return tables[handle];
}

// Making a plan takes far longer than a small convolution does.
const Plan& plan_for(const Pass& pass, const Convolution& c, const Part& part,
                     cudnnHandle_t handle) {
  constexpr size_t kMostPlans = 4096;
  Plans& plans = plans_of(handle);
  const auto key = key_of(pass, c, part);
  if (const auto known = plans.find(key); known != plans.end()) return known->second;

  if (plans.size() == kMostPlans) plans.clear();
  const bool allow_tensor_cores = c.dtype != DType::kFloat32 || c.allow_tf32;
  const Plan plan(describe_operation(pass, c, part), allow_tensor_cores, handle);
  return plans.emplace(key, plan).first->second;
}

// cuDNN indexes with 32 bits, so a larger batch goes in parts.
void run(const Pass& pass, const Convolution& c, const Pointers& tensors, cudnnHandle_t handle,
         cuda::Queue& queue) {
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
  const auto [input, weight, output] = tensors;
  for (int64_t first = 0; first < c.input[0]; first += step) {
    const int64_t into_input = first * input_size * element_bytes;
    const int64_t into_output = first * output_size * element_bytes;
    const Part part = {std::min(step, c.input[0] - first),
                       std::gcd(std::gcd(into_input, into_output), kAlignment),
                       first > 0 && pass.kind == kWeightGradient.kind};
    const Pointers of_part = {static_cast<const char*>(input) + into_input, weight,
                              static_cast<const char*>(output) + into_output};
    plan_for(pass, c, part, handle).run(of_part, handle, queue);
  }
}

}  // namespace

void forward(const Convolution& convolution, const void* input, const void* weight, void* output,
             cudnnHandle_t handle, cuda::Queue& queue) {
  run(kForward, convolution, {input, weight, output}, handle, queue);
}

void input_gradient(const Convolution& convolution, const void* grad_output, const void* weight,
                    void* grad_input, cudnnHandle_t handle, cuda::Queue& queue) {
  run(kInputGradient, convolution, {grad_input, weight, grad_output}, handle, queue);
}

void weight_gradient(const Convolution& convolution, const void* grad_output, const void* input,
                     void* grad_weight, cudnnHandle_t handle, cuda::Queue& queue) {
  run(kWeightGradient, convolution, {input, grad_weight, grad_output}, handle, queue);
}

}  // namespace fusedops::cudnn
