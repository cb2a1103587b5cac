// From tensors to kernels: checks, layout, and the choice of device.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "../kernels/activation.h"
#include "../kernels/norm.h"

namespace fusedops {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

// Where the ops get their shape rules; torch 2.3 insists on being told.
constexpr const char* kPythonRules = "fusedops._registration";

inline bool is_given(const OptionalTensor& tensor) { return tensor && tensor->defined(); }

inline bool is_supported(at::ScalarType type) {
  return type == at::kFloat || type == at::kHalf || type == at::kBFloat16;
}

// Checks an op's tensors against its input `x`, and hands each back as the kernels need it: dense
// and aligned, copied if it wasn't. Layout therefore never changes a result's bits.
class Operands {
 public:
  Operands(const char* op, const Tensor& x, at::MemoryFormat format = at::MemoryFormat::Contiguous);

  const Tensor& x() const { return x_; }
  DType dtype() const { return dtype_; }

  Tensor take(const char* name, const Tensor& tensor, at::IntArrayRef shape) const;
  // An absent tensor comes back undefined.
  Tensor take(const char* name, const OptionalTensor& tensor, at::IntArrayRef shape) const;
  Tensor take_float32(const char* name, const Tensor& tensor, at::IntArrayRef shape) const;

  Tensor allocate(at::IntArrayRef shape) const;
  Tensor allocate_float32(at::IntArrayRef shape) const;
  // An op can't return None, so an output that wasn't asked for is an empty tensor.
  Tensor allocate_if(bool wanted, at::IntArrayRef shape) const;
  // A new result of ATen's as an output: copied, unless it is already as `allocate` would make it.
  Tensor adopt(const Tensor& result) const;

 private:
  Tensor checked(const char* name, const Tensor& tensor, at::IntArrayRef shape,
                 at::ScalarType type) const;
  at::MemoryFormat format_for(at::IntArrayRef shape) const;

  const char* op_;
  at::MemoryFormat format_;
  DType dtype_;
  Tensor x_;
};

// at::empty for the CPU and CUDA, without its two trips through the dispatcher.
Tensor uninitialized(at::IntArrayRef shape, at::ScalarType type, at::Device device,
                     at::MemoryFormat format = at::MemoryFormat::Contiguous);

// Null for a tensor that is absent or empty.
template <typename T = void>
T* pointer(const Tensor& tensor) {
  return tensor.defined() && tensor.numel() > 0 ? static_cast<T*>(tensor.data_ptr()) : nullptr;
}

// Runs a kernel on torch's threads, or on the current stream of a CUDA device.
template <typename Args>
void launch(at::Device device, const Args& args);

}  // namespace fusedops
