// Starting nvcc takes seconds, so the kernels share two translation units of about equal work.
#include "../activation_forward.cu"
#include "../channel_bias_relu.cu"
#include "../norm_forward.cu"
#include "../version.cu"
