#include "convolution.h"

#include <ATen/Context.h>
#include <ATen/cudnn/Handle.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <torch/library.h>
#include <torch/version.h>

#include "../kernels/cudnn/convolution.h"
#include "autocast.h"
#include "current_stream.h"

namespace fusedops {
namespace {

constexpr const char* kConvolutionOp = "fusedops.conv2d_bias_relu";

// torch 2.9 gave convolutions a setting of their own, and 2.10 changed how to ask for it.
bool torch_allows_tf32() {
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 10
  return at::globalContext().allowTF32CuDNN(at::Float32Op::CONV);
#elif TORCH_VERSION_MINOR == 9
  return at::globalContext().allowTF32CuDNN("conv");
#else
  return at::globalContext().allowTF32CuDNN();
#endif
}

// On most CPUs, ATen's 16-bit convolutions are slow and keep some of their sums in 16 bits.
Tensor widened(const Tensor& tensor) { return cast(tensor, at::kFloat); }

at::MemoryFormat layout_of(const Tensor& x, bool channels_last) {
  TORCH_CHECK_VALUE(x.dim() == 4 && x.size(1) > 0 && x.size(2) > 0 && x.size(3) > 0, kConvolutionOp,
                    ": x must be (batch, channels, height, width), of which only batch may be 0, ",
                    "but has shape ", x.sizes());
  return channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
}

cudnn::Convolution describe(const Operands& operands, const Tensor& weight, at::IntArrayRef stride,
                            at::IntArrayRef padding, at::IntArrayRef dilation, int64_t groups,
                            bool channels_last) {
  const Tensor& x = operands.x();
  TORCH_CHECK_VALUE(weight.dim() == 4 && weight.numel() > 0, kConvolutionOp,
                    ": weight must have four dimensions, none of them 0, but has shape ",
                    weight.sizes());
  TORCH_CHECK_VALUE(groups > 0 && x.size(1) % groups == 0 && weight.size(0) % groups == 0,
                    kConvolutionOp, ": groups=", groups, " must divide both the ", x.size(1),
                    " input and the ", weight.size(0), " output channels");

  cudnn::Convolution c{
      .dtype = operands.dtype(),
      .input = {x.size(0), x.size(1), x.size(2), x.size(3)},
      .weight = {weight.size(0), x.size(1) / groups, weight.size(2), weight.size(3)},
      .output = {x.size(0), weight.size(0), 0, 0},
      .stride = pair_of("stride", stride, 1),
      .padding = pair_of("padding", padding, 0),
      .dilation = pair_of("dilation", dilation, 1),
      .channels_last = channels_last,
      .allow_tf32 = torch_allows_tf32()};
  for (const int axis : {0, 1}) {
    const int64_t padded = c.input[2 + axis] + 2 * c.padding[axis];
    const int64_t span = c.dilation[axis] * (c.weight[2 + axis] - 1) + 1;
    TORCH_CHECK_VALUE(span <= padded, kConvolutionOp, ": the kernel spans ", span,
                      " pixels, but the padded input has only ", padded);
    c.output[2 + axis] = (padded - span) / c.stride[axis] + 1;
  }
  return c;
}

}  // namespace

std::array<int64_t, 2> pair_of(const char* name, at::IntArrayRef values, int64_t lowest) {
  TORCH_CHECK_VALUE(values.size() == 2 && values[0] >= lowest && values[1] >= lowest,
                    kConvolutionOp, ": ", name, " must be one or two integers of at least ", lowest,
                    ", but is ", values);
  return {values[0], values[1]};
}

Tensor conv2d_bias_relu(const Tensor& x, const Tensor& weight_, const OptionalTensor& bias_,
                        at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                        int64_t groups, bool channels_last) {
  const Operands operands(kConvolutionOp, x, layout_of(x, channels_last));
  const auto c = describe(operands, weight_, stride, padding, dilation, groups, channels_last);
  const Tensor weight = operands.take("weight", weight_, c.weight);
  const Tensor bias = operands.take("bias", bias_, {c.output[1]});
  if (x.size(0) == 0) return operands.allocate(c.output);

  Tensor output;
  if (x.is_cuda()) {
    output = operands.allocate(c.output);
    CurrentStream queue(x.device());
    cudnn::forward(c, pointer(operands.x()), pointer(weight), pointer(output),
                   at::native::getCudnnHandle(), queue);
  } else {
    const c10::impl::ExcludeDispatchKeyGuard keep_dtype(c10::autocast_dispatch_keyset);
    output = operands.adopt(at::convolution(widened(operands.x()), widened(weight), {}, stride,
                                            padding, dilation, /*transposed=*/false,
                                            /*output_padding=*/{0, 0}, groups));
  }
  launch(x.device(),
         ChannelBiasRelu{.dtype = c.dtype,
                         .size = output.numel(),
                         .channels = c.output[1],
                         .channel_stride = channels_last ? 1 : c.output[2] * c.output[3],
                         .bias = pointer(bias),
                         .data = pointer(output)});
  return output;
}

// ATen's gradients are repeatable on CUDA only under a process-wide flag, so these too go straight
// to cuDNN.
std::tuple<Tensor, Tensor> conv2d_backward(const Tensor& grad_output_, const Tensor& x,
                                           const Tensor& weight_, at::IntArrayRef stride,
                                           at::IntArrayRef padding, at::IntArrayRef dilation,
                                           int64_t groups, bool channels_last, bool for_x,
                                           bool for_weight) {
  const Operands operands(kConvolutionOp, x, layout_of(x, channels_last));
  const auto c = describe(operands, weight_, stride, padding, dilation, groups, channels_last);
  const Tensor weight = operands.take("weight", weight_, c.weight);
  const Tensor grad_output = operands.take("grad_output", grad_output_, c.output);

  if (x.is_cpu() && x.size(0) > 0) {
    const auto [grad_x, grad_weight, no_grad_bias] =
        at::convolution_backward(widened(grad_output), widened(operands.x()), widened(weight),
                                 /*bias_sizes=*/{}, stride, padding, dilation, /*transposed=*/false,
                                 /*output_padding=*/{0, 0}, groups, {for_x, for_weight, false});
    return {for_x ? operands.adopt(grad_x) : operands.allocate({0}),
            for_weight ? operands.adopt(grad_weight) : operands.allocate({0})};
  }

  const Tensor grad_x = operands.allocate_if(for_x, c.input);
  const Tensor grad_weight = operands.allocate_if(for_weight, c.weight);
  if (x.size(0) == 0) return {grad_x, grad_weight.zero_()};

  CurrentStream queue(x.device());
  const cudnnHandle_t handle = at::native::getCudnnHandle();
  if (for_x) {
    cudnn::input_gradient(c, pointer(grad_output), pointer(weight), pointer(grad_x), handle, queue);
  }
  if (for_weight) {
    cudnn::weight_gradient(c, pointer(grad_output), pointer(operands.x()), pointer(grad_weight),
                           handle, queue);
  }
  return {grad_x, grad_weight};
}

TORCH_LIBRARY_FRAGMENT(fusedops, library) {
  library.impl_abstract_pystub(kPythonRules);
  library.def(
      "conv2d_bias_relu(Tensor x, Tensor weight, Tensor? bias, int[] stride, int[] padding, "
      "int[] dilation, int groups, bool channels_last) -> Tensor");
  library.def(
      "conv2d_backward(Tensor grad_output, Tensor x, Tensor weight, int[] stride, int[] padding, "
      "int[] dilation, int groups, bool channels_last, bool for_x, bool for_weight) "
      "-> (Tensor, Tensor)");
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA}) {
    library.impl("conv2d_bias_relu", torch::dispatch(key, TORCH_FN(conv2d_bias_relu)));
    library.impl("conv2d_backward", torch::dispatch(key, TORCH_FN(conv2d_backward)));
  }
  register_autocast(library, "conv2d_bias_relu", CastTo::kAutocastType);
}

}  // namespace fusedops
