#pragma once

namespace fusedops::cuda {

// Divides by a count. The operator would put a chain of some twenty instructions behind every sum.
class Divisor {
 public:
  __device__ explicit Divisor(float count) : count_(count) {
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse_) : "f"(count));
  }

  // One step of correction makes a quotient exact if float32 can hold it.
  __device__ float divide(float sum) const {
    const float estimate = sum * inverse_;
    return isinf(estimate) ? estimate : fmaf(fmaf(-estimate, count_, sum), inverse_, estimate);
  }

 private:
  float count_, inverse_;
};

}  // namespace fusedops::cuda
