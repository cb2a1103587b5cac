#pragma once

#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAGuard.h>

#include "../kernels/cuda/kernels.h"
#include "operands.h"

namespace fusedops {

// Makes a device current while it lives, and lends kernels that device's stream and allocator.
class CurrentStream final : public cuda::Queue {
 public:
  explicit CurrentStream(at::Device device) : guard_(device) {}

  cudaStream_t stream() const override { return c10::cuda::getCurrentCUDAStream(); }

  // The caching allocator reuses a freed block only behind the work already on its stream.
  float* scratch(int64_t count) override {
    buffers_.push_back(at::empty({count}, at::device(guard_.current_device()).dtype(at::kFloat)));
    return pointer<float>(buffers_.back());
  }

 private:
  c10::cuda::CUDAGuard guard_;
  std::vector<Tensor> buffers_;
};

}  // namespace fusedops
