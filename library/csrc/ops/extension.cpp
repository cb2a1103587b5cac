// The only file that is compiled against torch. Parsing torch's headers costs more than any of
// these sources does, so they share one translation unit.
#include "activation.cpp"
#include "convolution.cpp"
#include "norm.cpp"
#include "operands.cpp"
#include "versions.cpp"
