#include "kernels.h"

#define FUSEDOPS_QUOTE(major, minor, build) #major "." #minor "." #build
#define FUSEDOPS_DOTTED(major, minor, build) FUSEDOPS_QUOTE(major, minor, build)

const char* fusedops::cuda::nvcc_version() {
  return FUSEDOPS_DOTTED(__CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__, __CUDACC_VER_BUILD__);
}
