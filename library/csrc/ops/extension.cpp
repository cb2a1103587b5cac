// The only file that is compiled against torch. Parsing torch's headers costs more than any of
// these sources does, so they share one translation unit.
#define AT_PER_OPERATOR_HEADERS  // or autograd's headers would include every op of ATen

#include "../kernels/cudnn/convolution.cpp"
#include "activation.cpp"
#include "activation_autograd.cpp"
#include "autocast.cpp"
#include "autograd.cpp"
#include "convolution.cpp"
#include "convolution_autograd.cpp"
#include "linear.cpp"
#include "norm.cpp"
#include "norm_autograd.cpp"
#include "operands.cpp"
#include "python_module.cpp"
#include "versions.cpp"
