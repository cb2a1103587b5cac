#include "runtime.h"

#include <map>
#include <tuple>

namespace fusedops::cuda {
namespace {

constexpr int kStaticSharedBytes = 1024;  // RowReducer's and ClusterGather's
constexpr int kFirstToCaptureOverlap = 12030;

// Calls `ask(device, &answer)` only once for each device and key. Each `ask` has a table of its
// own in each thread, so no lock is needed.
template <typename Key, typename Answer, typename Ask>
cudaError_t remembered(const Key& key, Answer* answer, Ask ask) {
  thread_local std::map<std::pair<int, Key>, Answer> answers;
  int device;
  FUSEDOPS_TRY(cudaGetDevice(&device));
  if (const auto known = answers.find({device, key}); known != answers.end()) {
    *answer = known->second;
    return cudaSuccess;
  }
  // Taking the error keeps the caller's next check from reporting it again.
  if (const cudaError_t status = ask(device, answer); status != cudaSuccess) {
    cudaGetLastError();
    return status;
  }
  answers[{device, key}] = *answer;
  return cudaSuccess;
}

cudaLaunchConfig_t config_of(const Grid& grid) {
  return {grid.blocks, grid.threads, static_cast<size_t>(grid.shared_bytes)};
}

int cluster_blocks(const Grid& grid) { return grid.cluster.x * grid.cluster.y; }

cudaLaunchAttribute cluster_shape(const Grid& grid) {
  cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {grid.cluster.x, grid.cluster.y, 1};
  return attribute;
}

cudaLaunchAttribute early_start() {
  cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  return attribute;
}

cudaError_t resident_clusters(const void* kernel, const Grid& grid, const Gpu& gpu, int* count) {
  *count = 0;
  if (!gpu.runs_sm90_code) return cudaSuccess;

  FUSEDOPS_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  cudaLaunchConfig_t config = config_of(grid);
  int largest;
  FUSEDOPS_TRY(cudaOccupancyMaxPotentialClusterSize(&largest, kernel, &config));
  if (largest < cluster_blocks(grid)) return cudaSuccess;
  cudaLaunchAttribute cluster = cluster_shape(grid);
  config.attrs = &cluster;
  config.numAttrs = 1;
  return cudaOccupancyMaxActiveClusters(count, kernel, &config);
}

}  // namespace

cudaError_t current_gpu(Gpu* gpu) {
  return remembered(std::tuple(), gpu, [](int device, Gpu* answer) {
    cudaFuncAttributes compiled;
    int driver, shared_bytes;
    FUSEDOPS_TRY(cudaFuncGetAttributes(&compiled, empty_kernel()));
    FUSEDOPS_TRY(cudaDriverGetVersion(&driver));
    answer->runs_sm90_code = compiled.ptxVersion >= 90;
    answer->can_overlap = answer->runs_sm90_code && driver >= kFirstToCaptureOverlap;

    FUSEDOPS_TRY(
        cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    answer->shared_limit = shared_bytes - kStaticSharedBytes;
    FUSEDOPS_TRY(cudaDeviceGetAttribute(&answer->l2_bytes, cudaDevAttrL2CacheSize, device));
    return cudaDeviceGetAttribute(&answer->multiprocessors, cudaDevAttrMultiProcessorCount, device);
  });
}

cudaError_t resident_count(const void* kernel, const Grid& grid, int* count) {
  const int threads = grid.threads.x * grid.threads.y;
  const std::tuple key(kernel, threads, grid.shared_bytes, cluster_blocks(grid));
  return remembered(key, count, [&](int, int* answer) {
    Gpu gpu;
    FUSEDOPS_TRY(current_gpu(&gpu));
    if (grid.shared_bytes > 0) {  // the limit and not this grid's need, as it holds for every grid
      FUSEDOPS_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        gpu.shared_limit));
    }
    if (cluster_blocks(grid) > 1) return resident_clusters(kernel, grid, gpu, answer);
    FUSEDOPS_TRY(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(answer, kernel, threads, grid.shared_bytes));
    *answer *= gpu.multiprocessors;
    return cudaSuccess;
  });
}

cudaError_t start_kernel(const void* kernel, const Grid& grid, cudaStream_t stream,
                         void** arguments) {
  Gpu gpu;
  FUSEDOPS_TRY(current_gpu(&gpu));
  cudaLaunchAttribute attributes[2];
  cudaLaunchConfig_t config = config_of(grid);
  config.stream = stream;
  config.attrs = attributes;
  if (cluster_blocks(grid) > 1) attributes[config.numAttrs++] = cluster_shape(grid);
  if (gpu.can_overlap && grid.may_start_early) attributes[config.numAttrs++] = early_start();
  cudaLaunchKernelExC(&config, kernel, arguments);
  return cudaGetLastError();
}

}  // namespace fusedops::cuda
