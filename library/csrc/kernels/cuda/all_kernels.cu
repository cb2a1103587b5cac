// nvcc takes seconds to start on each file, so the kernels share one translation unit.
#include "activation_backward.cu"
#include "activation_forward.cu"
#include "channel_bias_relu.cu"
#include "norm_backward.cu"
#include "norm_forward.cu"
#include "sum_columns.cu"
#include "version.cu"
