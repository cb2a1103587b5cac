// The derivative of `conv2d_bias_relu`.
#include <ATen/ops/threshold_backward.h>

#include "autocast.h"
#include "autograd.h"
#include "convolution.h"
#include "dispatch.h"

namespace fusedops {
namespace {

struct Geometry {
  at::IntArrayRef stride, padding, dilation;
  int64_t groups;
  bool channels_last;

  // One list is quicker to save than five values, and compiled autograd keeps its numbers constant.
  c10::List<int64_t> packed() const {
    // Fake and meta tensors never meet the kernel's checks.
    const auto step = pair_of("stride", stride, 1), margin = pair_of("padding", padding, 0);
    const auto spacing = pair_of("dilation", dilation, 1);
    return c10::List<int64_t>(
        {step[0], step[1], margin[0], margin[1], spacing[0], spacing[1], groups, channels_last});
  }

  static Geometry unpacked(at::IntArrayRef list) {
    return {list.slice(0, 2), list.slice(2, 2), list.slice(4, 2), list[6], list[7] != 0};
  }
};

Tensor convolution_below_autograd(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                                  const Geometry& geometry) {
  static const Op op("fusedops::conv2d_bias_relu");
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const auto& [stride, padding, dilation, groups, channels_last] = geometry;
  if (are_plain(x, weight, bias)) {
    return conv2d_bias_relu(x, weight, bias, stride, padding, dilation, groups, channels_last);
  }
  return op(x, weight, bias, stride, padding, dilation, groups, channels_last)[0];
}

std::tuple<Tensor, Tensor> convolution_gradients(const Tensor& grad, const Tensor& x,
                                                 const Tensor& weight, const Geometry& geometry,
                                                 bool for_x, bool for_weight) {
  static const Op op("fusedops::conv2d_backward");
  const auto& [stride, padding, dilation, groups, channels_last] = geometry;
  if (can_run_directly(grad, x, weight)) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return conv2d_backward(grad, x, weight, stride, padding, dilation, groups, channels_last, for_x,
                           for_weight);
  }
  const variable_list results =
      op(grad, x, weight, stride, padding, dilation, groups, channels_last, for_x, for_weight);
  return {results[0], results[1]};
}

struct ConvolutionDerivative : Derivative<ConvolutionDerivative> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const OptionalTensor& bias, const Geometry& geometry) {
    Tensor output = convolution_below_autograd(x, weight, bias, geometry);
    context->save_for_backward(list_of(x, weight, output));
    context->saved_data["geometry"] = geometry.packed();
    if (!is_given(bias)) context->saved_data["no_bias"] = true;
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor &x = saved[0], &weight = saved[1], &output = saved[2];
    const std::vector<int64_t> packed = context->saved_data["geometry"].toIntVector();
    const Geometry geometry = Geometry::unpacked(packed);
    const bool for_x = context->needs_input_grad(0), for_weight = context->needs_input_grad(1);
    const bool for_bias = !context->saved_data.count("no_bias") && context->needs_input_grad(2);

    // The bias gradient's bits depend on the layout that it is summed in, so fix that.
    const auto layout =
        geometry.channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
    const Tensor grad = at::threshold_backward(gradients[0], output, 0).contiguous(layout);
    const auto [grad_x, grad_weight] =
        convolution_gradients(grad, x, weight, geometry, for_x, for_weight);
    return {for_x ? grad_x : Tensor(),
            for_weight ? grad_weight : Tensor(),
            for_bias ? cast(grad.sum({0, 2, 3}, false, at::kFloat), grad.scalar_type()) : Tensor(),
            {}};
  }
};

Tensor convolution_autograd(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                            at::IntArrayRef stride, at::IntArrayRef padding,
                            at::IntArrayRef dilation, int64_t groups, bool channels_last) {
  const Geometry geometry{stride, padding, dilation, groups, channels_last};
  if (must_record(x, weight, bias)) return ConvolutionDerivative::apply(x, weight, bias, geometry);
  return convolution_below_autograd(x, weight, bias, geometry);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusedops, library) {
  library.impl("conv2d_bias_relu",
               torch::dispatch(c10::DispatchKey::Autograd, TORCH_FN(convolution_autograd)));
  library.impl("conv2d_backward", refusing_second_derivative());
}

}  // namespace fusedops
