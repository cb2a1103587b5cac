// What built the kernels, and for which architecture.
#include "launch.cuh"

#define FUSEDOPS_QUOTE(major, minor, build) #major "." #minor "." #build
#define FUSEDOPS_DOTTED(major, minor, build) FUSEDOPS_QUOTE(major, minor, build)

namespace fusedops::cuda {
namespace {

__global__ void do_nothing() {}

}  // namespace

const char* nvcc_version() {
  return FUSEDOPS_DOTTED(__CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__, __CUDACC_VER_BUILD__);
}

const void* empty_kernel() { return address_of(do_nothing); }

}  // namespace fusedops::cuda
