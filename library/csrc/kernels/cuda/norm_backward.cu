// One pass over the data yields all three gradients. The grid is persistent: a block walks a fixed
// set of rows and leaves float32 partial sums of the parameter gradients for `sum_columns`.
#include <cuda_pipeline_primitives.h>

#include "launch.cuh"
#include "row_reducer.cuh"

namespace fusedops::cuda {
namespace {

constexpr int kPacksPerThread = 4;
constexpr int kMaxThreads = 512;  // leaves 128 registers a thread; the accumulators take 64
constexpr int kStages = 2;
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

  __device__ Terms(const NormBackward& args, RowStatistics row, int64_t column, Pack<T, N> input,
                   Pack<T, N> grad)
      : x_hat(input.widen()),
        grad_output(grad.widen()),
        g(Pack<T, N>::load(args.weight, column).widen()) {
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

  __device__ Pack<T, N> grad_input(float rstd, float shift, float slope, Floats<N> grad) const {
#pragma unroll
    for (int i = 0; i < N; ++i) grad[i] += rstd * (g[i] - shift - x_hat[i] * slope);
    return Pack<T, N>::narrow(grad);
  }
};

// Rows of whole packs that fit in shared memory, blockDim.y of them at a time.
//
// The accumulators leave no registers to prefetch into, so the next rows travel to shared memory
// by cp.async meanwhile. A thread reads only the packs that it copied, so the ring needs no
// barrier.
template <typename T, bool kCentered>
__global__ void __launch_bounds__(kMaxThreads)
    norm_backward_resident(const NormBackward args, const Partials partials) {
  constexpr int N = kFullPack<T>;
  extern __shared__ uint4 ring[];  // [blockDim.y][kStages][input, grad_output, grad_sum?][packs]
  const int packs = args.width / N;
  const int stage_packs = (args.grad_sum ? 3 : 2) * packs;
  const int64_t stride = int64_t{gridDim.x} * blockDim.y;

  const auto stage_at = [&](int stage) {
    return ring + (threadIdx.y * kStages + stage) * stage_packs;
  };
  const auto for_each_slot = [&](int64_t row, auto visit) {
#pragma unroll
    for (int slot = 0; slot < kPacksPerThread; ++slot) {
      const int column = slot * blockDim.x + threadIdx.x;
      if (column < packs && row < args.rows) visit(slot, column);
    }
  };
  const auto prefetch = [&](int64_t row, uint4* stage) {
    for_each_slot(row, [&](int, int column) {
      const auto copy = [&](int position, const void* tensor) {
        __pipeline_memcpy_async(stage + position * packs + column,
                                static_cast<const uint4*>(tensor) + row * packs + column, 16);
      };
      copy(0, args.input);
      copy(1, args.grad_output);
      if (args.grad_sum) copy(2, args.grad_sum);
    });
    __pipeline_commit();
  };
  const auto statistics_of = [&](int64_t row) {
    return load_statistics<kCentered>(args, min(row, args.rows - 1));
  };

  Floats<N> grad_weight[kPacksPerThread] = {}, grad_bias[kPacksPerThread] = {};
  RowReducer<2> reducer;
  int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  RowStatistics upcoming = statistics_of(row);
  for (int stage = 0; stage < kStages - 1; ++stage) prefetch(row + stage * stride, stage_at(stage));

  // The whole block makes the same trips, for the reducer's barrier; rows past the end are idle.
  for (int turn = 0; row - threadIdx.y < args.rows; row += stride, turn = (turn + 1) % kStages) {
    const RowStatistics statistics = upcoming;
    upcoming = statistics_of(row + stride);
    prefetch(row + (kStages - 1) * stride, stage_at((turn + kStages - 1) % kStages));
    __pipeline_wait_prior(kStages - 1);

    const uint4* stage = stage_at(turn);
    const auto terms_at = [&](int column) {
      return Terms<T, N, kCentered>(args, statistics, column, {stage[column]},
                                    {stage[packs + column]});
    };
    Floats<2> sums = {};
    for_each_slot(row, [&](int slot, int column) {
      const auto terms = terms_at(column);
      terms.add_to_row_sums(sums);
      terms.add_to_column_sums(grad_weight[slot], grad_bias[slot]);
    });
    sums = reducer.sum(sums);
    const float shift = kCentered ? sums[0] / args.width : 0.0f, slope = sums[1] / args.width;
    for_each_slot(row, [&](int, int column) {
      const auto grad_sum =
          load_or_zeros<T, N>(args.grad_sum ? stage : nullptr, 2 * packs + column);
      terms_at(column)
          .grad_input(statistics.rstd, shift, slope, grad_sum)
          .store(args.grad_input, row * packs + column);
    });
  }

  // The ring is idle now. Use it to fold the block's blockDim.y sets of accumulators into one.
  const auto fold = [&](const Floats<N>(&accumulators)[kPacksPerThread], float* partial) {
    const int width = args.width;
    float* sets = reinterpret_cast<float*>(ring);
    __syncthreads();
    for_each_slot(0, [&](int slot, int column) {
      reinterpret_cast<Floats<N>*>(sets + threadIdx.y * width)[column] = accumulators[slot];
    });
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.y * blockDim.x + threadIdx.x; i < width; i += blockDim.x * blockDim.y) {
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
      return Terms<T, N, kCentered>(args, statistics, column, P::load(args.input, start + column),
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
      const auto grad_sum = load_or_zeros<T, N>(args.grad_sum, start + column);
      terms_at(column)
          .grad_input(statistics.rstd, shift, slope, grad_sum)
          .store(args.grad_input, start + column);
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
  const int64_t row_bytes = kStages * (args.grad_sum ? 3 : 2) * args.width * sizeof(T);
  const int threads = threads_for(packs, kPacksPerThread, kMaxThreads);
  if (packs > threads * kPacksPerThread || row_bytes > shared_limit) {
    return launch(norm_backward_streaming<T, N, kCentered>, threads, 0, args, queue);
  }

  const Kernel kernel = norm_backward_resident<T, kCentered>;
  FUSEDOPS_TRY(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit));
  const int rows = std::min<int>(kMaxThreads / threads, shared_limit / row_bytes);
  return launch(kernel, dim3(threads, rows), rows * row_bytes, args, queue);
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
