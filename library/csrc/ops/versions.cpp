#include <cudnn.h>
#include <torch/library.h>
#include <torch/version.h>

#include "../kernels/cuda/kernels.h"

namespace fusedops {
namespace {

int loaded_cudnn(libraryPropertyType part) {
  int value;
  const cudnnStatus_t status = cudnnGetProperty(part, &value);
  TORCH_CHECK(status == CUDNN_STATUS_SUCCESS,
              "fusedops: cuDNN did not give its version: ", cudnnGetErrorString(status));
  return value;
}

// In the order of fusedops.BuildInfo's fields.
std::vector<std::string> versions() {
  return {c10::str(TORCH_VERSION_MAJOR, ".", TORCH_VERSION_MINOR, ".", TORCH_VERSION_PATCH),
          cuda::nvcc_version(), c10::str(CUDNN_MAJOR, ".", CUDNN_MINOR, ".", CUDNN_PATCHLEVEL),
          c10::str(loaded_cudnn(MAJOR_VERSION), ".", loaded_cudnn(MINOR_VERSION), ".",
                   loaded_cudnn(PATCH_LEVEL))};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusedops, library) { library.def("versions() -> str[]", versions); }

}  // namespace fusedops
