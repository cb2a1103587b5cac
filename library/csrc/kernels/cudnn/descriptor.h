// cuDNN's backend API builds everything from descriptors: set the attributes, then finalize.
#pragma once

#include <cudnn.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace fusedops::cudnn {

inline void check(cudnnStatus_t status, const char* step) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("fusedops.conv2d_bias_relu: cuDNN returned ") +
                           cudnnGetErrorString(status) + " when " + step);
}

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind) {
    cudnnBackendDescriptor_t created;
    check(cudnnBackendCreateDescriptor(kind, &created), "creating a descriptor");
    raw_.reset(created, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t raw() const { return raw_.get(); }

  Descriptor& set(Name name, Type type, const void* values, int64_t count = 1) {
    check(cudnnBackendSetAttribute(raw(), name, type, count, values), "setting an attribute");
    return *this;
  }
  Descriptor& set(Name name, int64_t value) { return set(name, CUDNN_TYPE_INT64, &value); }
  template <size_t N>
  Descriptor& set(Name name, const std::array<int64_t, N>& values) {
    return set(name, CUDNN_TYPE_INT64, values.data(), N);
  }
  // cuDNN does not promise to copy a part, so this keeps it alive.
  Descriptor& set(Name name, const Descriptor& part) {
    parts_.push_back(part);
    const cudnnBackendDescriptor_t raw_part = part.raw();
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &raw_part);
  }

  [[nodiscard]] cudnnStatus_t try_to_finalize() const { return cudnnBackendFinalize(raw()); }
  const Descriptor& finalize() const {
    check(try_to_finalize(), "finalizing a descriptor");
    return *this;
  }

  // Fills in up to `room` values, and returns how many there are.
  int64_t get(Name name, Type type, void* values, int64_t room = 1) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(raw(), name, type, room, &count, values),
          "reading an attribute");
    return count;
  }

 private:
  std::shared_ptr<void> raw_;
  std::vector<Descriptor> parts_;
};

}  // namespace fusedops::cudnn
