// nvcc takes a second to start on each file, so these kernels share a translation unit. Those of
// norm_forward.cu are nearly as many, and compile beside it.
#include "activation_backward.cu"
#include "activation_forward.cu"
#include "channel_bias_relu.cu"
#include "norm_backward.cu"
#include "sum_columns.cu"
#include "version.cu"
