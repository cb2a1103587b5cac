// One pass over the data yields all three gradients. The grid is persistent: a block walks a fixed
// set of rows and leaves float32 partial sums of the parameter gradients for `sum_columns`.
#include <cuda_pipeline_primitives.h>

#include "launch.cuh"
#include "row_reducer.cuh"

namespace fusedops::cuda {
namespace {

constexpr int kPacksPerThread = 4;
constexpr int kMaxThreads = 512;  // leaves 128 registers a thread; the accumulators take 64
constexpr int kWarpPacks = kPacksPerThread * kWarpSize;
constexpr int kStages = 2;  // the row in work, and the next
constexpr int kStaticSharedBytes = 1024;  // room for RowReducer

// Each is [gridDim.x, width].
struct Partials {
  float* weight;
  float* bias;  // null if there is no bias
};

struct RowStatistics {
  float mean, rstd;
};

template <bool kCentered>
__device__ RowStatistics load_statistics(const NormBackward& args, int64_t row) {
  return {kCentered ? args.mean[row] : 0.0f, args.rstd[row]};
}

// The terms of the formulas in norm.h, for one pack.
template <typename T, int N, bool kCentered>
struct Terms {
  Floats<N> x_hat, grad_output, g;

  __device__ Terms(const NormBackward& args, RowStatistics row, Pack<T, N> weight,
                   Pack<T, N> input, Pack<T, N> grad)
      : x_hat(input.widen()), grad_output(grad.widen()), g(weight.widen()) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      x_hat[i] = (x_hat[i] - row.mean) * row.rstd;
      // Never contracted into an FMA, so that g is the same number in the sums and in grad_input.
      g[i] = __fmul_rn(grad_output[i], g[i] + args.gamma_offset);
    }
  }

  __device__ void add_to_row_sums(Floats<2>& sums) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if constexpr (kCentered) sums[0] += g[i];
      sums[1] += g[i] * x_hat[i];
    }
  }

  __device__ void add_to_column_sums(Floats<N>& grad_weight, Floats<N>& grad_bias) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      grad_weight[i] += grad_output[i] * x_hat[i];
      if constexpr (kCentered) grad_bias[i] += grad_output[i];
    }
  }

  __device__ Floats<N> grad_input(float rstd, float shift, float slope) const {
    Floats<N> grad;
#pragma unroll
    for (int i = 0; i < N; ++i) grad[i] = rstd * (g[i] - shift - x_hat[i] * slope);
    return grad;
  }
};

// Rows of whole packs that fit in shared memory, blockDim.y of them at a time.
//
// The accumulators leave no registers to prefetch into, so the next rows travel to shared memory
// by cp.async meanwhile. A thread reads only the packs that it copied, so the ring needs no
// barrier. A warp takes one stretch of the row, which makes the offsets of a thread's packs
// constants: otherwise this kernel would wait for its address arithmetic, not for memory.
template <typename T, bool kCentered>
__global__ void __launch_bounds__(kMaxThreads)
    norm_backward_resident(const NormBackward args, const Partials partials) {
  constexpr int N = kFullPack<T>;
  // [warp][kStages][input, grad_output, grad_sum?][kWarpPacks], then the weight.
  extern __shared__ uint4 ring[];
  const int packs = args.width / N;
  const int stage_packs = (args.grad_sum ? 3 : 2) * kWarpPacks;
  const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
  const int lane = threadIdx.x % kWarpSize;
  const int first_column = threadIdx.x / kWarpSize * kWarpPacks + lane;
  const int64_t stride = int64_t{gridDim.x} * blockDim.y;
  uint4* const stages = ring + thread / kWarpSize * kStages * stage_packs + lane;
  uint4* const weight = ring + threads / kWarpSize * kStages * stage_packs + first_column;

  const auto for_each_slot = [&](auto visit) {
#pragma unroll
    for (int slot = 0; slot < kPacksPerThread; ++slot) {
      if (slot * kWarpSize < packs - first_column) visit(slot, slot * kWarpSize);
    }
  };
  const auto copy = [&](uint4* to, const void* tensor, int64_t row) {
    const uint4* from = static_cast<const uint4*>(tensor) + row * packs + first_column;
    for_each_slot([&](int, int offset) {
      __pipeline_memcpy_async(to + offset, from + offset, sizeof(uint4));
    });
  };
  const auto prefetch = [&](int64_t row, uint4* stage) {
    if (row < args.rows) {
      copy(stage, args.input, row);
      copy(stage + kWarpPacks, args.grad_output, row);
      if (args.grad_sum) copy(stage + 2 * kWarpPacks, args.grad_sum, row);
    }
    __pipeline_commit();
  };
  const auto statistics_of = [&](int64_t row) {
    return load_statistics<kCentered>(args, min(row, args.rows - 1));
  };

  int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  RowStatistics upcoming = statistics_of(row);
  // The weight stays in shared memory; reading it through the L1 cache costs an H200 up to 5%.
  if (threadIdx.y == 0) copy(weight, args.weight, 0);
  prefetch(row, stages);
  __pipeline_wait_prior(0);
  __syncthreads();

  Floats<N> grad_weight[kPacksPerThread] = {}, grad_bias[kPacksPerThread] = {};
  RowReducer<2> reducer;
  const float inverse_width = 1.0f / args.width;

  // The whole block makes the same trips, for the reducer's barrier; rows past the end are idle.
  for (int turn = 0; row - threadIdx.y < args.rows; row += stride, turn ^= 1) {
    const RowStatistics statistics = upcoming;
    upcoming = statistics_of(row + stride);
    prefetch(row + stride, stages + (turn ^ 1) * stage_packs);
    __pipeline_wait_prior(1);

    const uint4* stage = stages + turn * stage_packs;
    const auto terms_at = [&](int offset) {
      return Terms<T, N, kCentered>(args, statistics, {weight[offset]}, {stage[offset]},
                                    {stage[kWarpPacks + offset]});
    };
    Floats<2> sums = {};
    if (row < args.rows) {
      for_each_slot([&](int slot, int offset) {
        const auto terms = terms_at(offset);
        terms.add_to_row_sums(sums);
        terms.add_to_column_sums(grad_weight[slot], grad_bias[slot]);
      });
    }
    sums = reducer.sum(sums);
    if (row >= args.rows) continue;

    const float shift = kCentered ? sums[0] * inverse_width : 0.0f, slope = sums[1] * inverse_width;
    uint4* grad_input = static_cast<uint4*>(args.grad_input) + row * packs + first_column;
    for_each_slot([&](int, int offset) {
      Floats<N> grad = terms_at(offset).grad_input(statistics.rstd, shift, slope);
      if (args.grad_sum) grad += Pack<T>::load(stage, 2 * kWarpPacks + offset).widen();
      Pack<T>::narrow(grad).store(grad_input, offset);
    });
  }

  // The ring is idle now. Use it to fold the block's blockDim.y sets of accumulators into one.
  const auto fold = [&](const Floats<N>(&accumulators)[kPacksPerThread], float* partial) {
    const int width = args.width;
    float* sets = reinterpret_cast<float*>(ring);
    __syncthreads();
    auto* own = reinterpret_cast<Floats<N>*>(sets + threadIdx.y * width) + first_column;
    for_each_slot([&](int slot, int offset) { own[offset] = accumulators[slot]; });
    __syncthreads();
#pragma unroll 1
    for (int i = thread; i < width; i += threads) {
      float total = 0;
#pragma unroll 1
      for (int set = 0; set < blockDim.y; ++set) total += sets[set * width + i];
      partial[blockIdx.x * args.width + i] = total;
    }
  };
  fold(grad_weight, partials.weight);
  if (kCentered && partials.bias) fold(grad_bias, partials.bias);
}

// Any other row: it is read twice, and the partial sums grow in global memory.
template <typename T, int N, bool kCentered>
__global__ void __launch_bounds__(kMaxThreads)
    norm_backward_streaming(const NormBackward args, const Partials partials) {
  using P = Pack<T, N>;
  const int64_t packs = args.width / N;
  auto* weight_sums = reinterpret_cast<Floats<N>*>(partials.weight);
  auto* bias_sums = reinterpret_cast<Floats<N>*>(partials.bias);
  RowReducer<2> reducer;

  for (int64_t row = blockIdx.x; row < args.rows; row += gridDim.x) {
    const RowStatistics statistics = load_statistics<kCentered>(args, row);
    const int64_t start = row * packs;
    const bool first_row = row == blockIdx.x;
    const auto terms_at = [&](int64_t column) {
      return Terms<T, N, kCentered>(args, statistics, P::load(args.weight, column),
                                    P::load(args.input, start + column),
                                    P::load(args.grad_output, start + column));
    };

    Floats<2> sums = {};
#pragma unroll 1
    for (int64_t column = threadIdx.x; column < packs; column += blockDim.x) {
      const int64_t at = blockIdx.x * packs + column;
      Floats<N> grad_weight = first_row ? Floats<N>{} : weight_sums[at];
      Floats<N> grad_bias = first_row || !bias_sums ? Floats<N>{} : bias_sums[at];
      const auto terms = terms_at(column);
      terms.add_to_row_sums(sums);
      terms.add_to_column_sums(grad_weight, grad_bias);
      weight_sums[at] = grad_weight;
      if (bias_sums) bias_sums[at] = grad_bias;
    }
    sums = reducer.sum(sums);
    const float shift = kCentered ? sums[0] / args.width : 0.0f, slope = sums[1] / args.width;
#pragma unroll 1
    for (int64_t column = threadIdx.x; column < packs; column += blockDim.x) {
      Floats<N> grad = terms_at(column).grad_input(statistics.rstd, shift, slope);
      if (args.grad_sum) grad += P::load(args.grad_sum, start + column).widen();
      P::narrow(grad).store(args.grad_input, start + column);
    }
  }
}

using Kernel = void (*)(NormBackward, Partials);

cudaError_t launch(Kernel kernel, dim3 block, size_t shared_bytes, const NormBackward& args,
                   Queue& queue) {
  int blocks;
  FUSEDOPS_TRY(resident_blocks(kernel, block, shared_bytes, &blocks));
  blocks = std::min<int64_t>(blocks, ceil_div(args.rows, block.y));

  const int64_t size = blocks * args.width;
  float* scratch = queue.scratch(args.grad_bias ? 2 * size : size);
  const Partials partials = {scratch, args.grad_bias ? scratch + size : nullptr};
  kernel<<<blocks, block, shared_bytes, queue.stream()>>>(args, partials);
  FUSEDOPS_TRY(cudaGetLastError());

  const auto finish = [&](const float* partial, void* gradient) {
    return sum_columns(partial, blocks, args.width, args.dtype, gradient, queue);
  };
  FUSEDOPS_TRY(finish(partials.weight, args.grad_weight));
  return args.grad_bias ? finish(partials.bias, args.grad_bias) : cudaSuccess;
}

template <typename T, bool kCentered>
cudaError_t choose_and_launch(const NormBackward& args, Queue& queue) {
  constexpr int N = kFullPack<T>;
  if (args.width % N != 0) {
    const int threads = threads_for(args.width, kPacksPerThread, kMaxThreads);
    return launch(norm_backward_streaming<T, 1, kCentered>, threads, 0, args, queue);
  }

  int shared_limit;
  FUSEDOPS_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, &shared_limit));
  shared_limit -= kStaticSharedBytes;
  const int64_t packs = args.width / N;
  const int threads = threads_for(packs, kPacksPerThread, kMaxThreads);
  const int weight_bytes = threads * kPacksPerThread * sizeof(uint4);
  const int row_bytes = kStages * (args.grad_sum ? 3 : 2) * weight_bytes;
  const int rows = std::min(kMaxThreads / threads, (shared_limit - weight_bytes) / row_bytes);
  if (packs > threads * kPacksPerThread || rows < 1) {
    return launch(norm_backward_streaming<T, N, kCentered>, threads, 0, args, queue);
  }

  const Kernel kernel = norm_backward_resident<T, kCentered>;
  FUSEDOPS_TRY(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit));
  return launch(kernel, dim3(threads, rows), rows * row_bytes + weight_bytes, args, queue);
}

}  // namespace

cudaError_t run(const NormBackward& args, Queue& queue) {
  return with_element_type(args.dtype, [&](auto element) {
    using T = decltype(element);
    return args.centered ? choose_and_launch<T, true>(args, queue)
                         : choose_and_launch<T, false>(args, queue);
  });
}

}  // namespace fusedops::cuda
