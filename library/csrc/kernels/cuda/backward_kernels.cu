// The other half of the kernels: see forward_kernels.cu.
#include "activation_backward.cu"
#include "norm_backward.cu"
#include "sum_columns.cu"
