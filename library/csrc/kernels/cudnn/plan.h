// One of cuDNN's engines, chosen for an operation and ready to run.
#pragma once

#include <algorithm>

#include "../cuda/kernels.h"
#include "descriptor.h"

namespace fusedops::cudnn {

// An operation's three tensors, and the ids by which its descriptors must know them.
using Pointers = std::array<const void*, 3>;
constexpr std::array<int64_t, 3> kTensorIds = {'x', 'w', 'y'};

// Engine configurations, the most promising first.
inline std::vector<Descriptor> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
  if (heuristics.try_to_finalize() != CUDNN_STATUS_SUCCESS) return {};

  const auto read_into = [&](std::vector<cudnnBackendDescriptor_t>& results) {
    return heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                          results.data(), results.size());
  };
  std::vector<Descriptor> configurations;
  std::vector<cudnnBackendDescriptor_t> raw;
  const int64_t most = read_into(raw);
  for (int64_t i = 0; i < most; ++i) {
    raw.push_back(configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).raw());
  }
  configurations.erase(configurations.begin() + std::min(read_into(raw), most),
                       configurations.end());
  return configurations;
}

template <typename Note>
std::vector<Note> notes_of(const Descriptor& configuration, Descriptor::Name name,
                           Descriptor::Type type) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t raw = engine.raw();
  configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &raw);

  constexpr int64_t kRoom = 32;  // the cuDNN that is loaded may know more notes than its header
  std::vector<Note> notes(kRoom);
  notes.resize(std::min(engine.get(name, type, notes.data(), kRoom), kRoom));
  return notes;
}

// A kernel that is compiled for a plan ends with it, though a CUDA graph may still hold that
// kernel.
inline bool is_precompiled(const Descriptor& configuration) {
  const auto notes = notes_of<cudnnBackendBehaviorNote_t>(
      configuration, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  return std::count(notes.begin(), notes.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

// Whether results are repeatable, and round as a matrix product's do.
inline bool is_sound(const Descriptor& configuration, bool allow_tensor_cores) {
  const auto notes = notes_of<cudnnBackendNumericalNote_t>(
      configuration, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
  return std::all_of(notes.begin(), notes.end(), [&](auto note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return allow_tensor_cores;
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD: return false;
      default: return true;
    }
  });
}

class Plan {
 public:
  // Takes the first sound engine that cuDNN's heuristics suggest. None is timed, so every process
  // makes the same choice.
  Plan(const Descriptor& operation, bool allow_tensor_cores, cudnnHandle_t handle) {
    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle)
        .finalize();
    for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& configuration : suggestions(graph_, mode)) {
        if (!is_sound(configuration, allow_tensor_cores) || !is_precompiled(configuration))
          continue;
        if (try_to_build(configuration, handle)) return;
      }
    }
    throw std::runtime_error(
        "fusedops.conv2d_bias_relu: cuDNN has no engine for this convolution that is both "
        "deterministic and as precise as a matrix product");
  }

  void run(const Pointers& tensors, cudnnHandle_t handle, cuda::Queue& queue) const {
    const void* workspace =
        workspace_bytes_ > 0 ? queue.scratch(ceil_div(workspace_bytes_, sizeof(float))) : nullptr;
    Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kTensorIds)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, tensors.data(),
             tensors.size())
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &workspace)
        .finalize();
    check(cudnnBackendExecute(handle, plan_.raw(), arguments.raw()), "running the convolution");
  }

 private:
  bool try_to_build(const Descriptor& configuration, cudnnHandle_t handle) {
    plan_ = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan_.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &handle);
    if (plan_.try_to_finalize() != CUDNN_STATUS_SUCCESS) return false;
    plan_.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &workspace_bytes_);
    return true;
  }

  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  int64_t workspace_bytes_ = 0;
};

}  // namespace fusedops::cudnn
