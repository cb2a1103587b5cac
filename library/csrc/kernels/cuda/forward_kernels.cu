// nvcc takes a second to start on each file, so the kernels share two translation units. Each takes
// about as long as the ops do, and the three compile side by side.
#include "activation_forward.cu"
#include "channel_bias_relu.cu"
#include "norm_forward.cu"
#include "version.cu"
