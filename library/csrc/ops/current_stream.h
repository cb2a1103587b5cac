#pragma once

#include <c10/cuda/CUDAGuard.h>
#include <c10/util/SmallVector.h>

#include "../kernels/cuda/kernels.h"
#include "operands.h"

namespace fusedops {

// Makes a device current while it lives, and lends kernels that device's stream and allocator.
class CurrentStream final : public cuda::Queue {
 public:
  explicit CurrentStream(at::Device device)
      : guard_(device), stream_(c10::cuda::getCurrentCUDAStream(device.index())) {}

  cudaStream_t stream() const override { return stream_; }

  // The caching allocator reuses a freed block only behind the work already on its stream.
  float* scratch(int64_t count) override {
    buffers_.push_back(uninitialized({count}, at::kFloat, guard_.current_device()));
    return pointer<float>(buffers_.back());
  }

 private:
  c10::cuda::CUDAGuard guard_;
  cudaStream_t stream_;
  c10::SmallVector<Tensor, 4> buffers_;
};

}  // namespace fusedops
