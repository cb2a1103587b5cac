// The second of the two translation units: see forward.cu.
#include "../activation_backward.cu"
#include "../norm_backward.cu"
#include "../sum_columns.cu"
