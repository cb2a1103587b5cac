// Each thread walks a fixed set of rows and keeps float32 partial sums of the parameter gradients
// in registers, for `sum_columns` to finish. Where a row fits on chip, the data is read only once.
#include <cuda_pipeline_primitives.h>

#include "launch.cuh"
#include "row_reducer.cuh"
#include "tiling.cuh"

namespace fusedops::cuda {
namespace {

constexpr int kPacksPerThread = 4;
constexpr int kMaxThreads = 512;  // leaves 128 registers a thread; the accumulators take 64
constexpr int kStages = 2;
constexpr int kStaticSharedBytes = 1024;  // room for RowReducer

// Each is [count, width].
struct Partials {
  int count;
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
// The accumulators leave no registers to prefetch into, so the next rows travel to a ring in shared
// memory by cp.async meanwhile. A thread reads only the packs that it copied itself.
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

  // The whole block makes the same trips, for the barriers; rows past the end are idle.
  for (int turn = 0; row - threadIdx.y < args.rows; row += stride, turn = (turn + 1) % kStages) {
    const RowStatistics statistics = upcoming;
    upcoming = statistics_of(row + stride);
    prefetch(row + (kStages - 1) * stride, stage_at((turn + kStages - 1) % kStages));
    __pipeline_wait_prior(kStages - 1);
    __syncthreads();  // for speed alone: warps that stay in step keep their accesses together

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

// Any other row takes two kernels. The first goes along the rows, for the two averages.
template <typename T, int N, bool kCentered>
__global__ void __launch_bounds__(kMaxThreads)
    norm_backward_averages(const NormBackward args, Floats<2>* averages) {
  using P = Pack<T, N>;
  const int64_t packs = args.width / N;
  RowReducer<2> reducer;

  for (int64_t row = blockIdx.x; row < args.rows; row += gridDim.x) {
    const RowStatistics statistics = load_statistics<kCentered>(args, row);
    Floats<2> sums = {};
#pragma unroll 2
    for (int64_t column = threadIdx.x; column < packs; column += blockDim.x) {
      const int64_t at = row * packs + column;
      Terms<T, N, kCentered>(args, statistics, column, P::load(args.input, at),
                             P::load(args.grad_output, at))
          .add_to_row_sums(sums);
    }
    sums = reducer.sum(sums);
    if (threadIdx.x == 0) averages[row] = {sums[0] / args.width, sums[1] / args.width};
  }
}

// The second goes down the columns, for all three gradients.
template <typename T, int N, bool kCentered>
__global__ void __launch_bounds__(Tiling::kThreads)
    norm_backward_columns(const NormBackward args, const Tiling tiling, const Floats<2>* averages,
                          const Partials partials) {
  using P = Pack<T, N>;
  const int64_t column = tiling.column(), lane = tiling.lane();
  if (column >= tiling.packs) return;

  Floats<N> grad_weight = {}, grad_bias = {};
#pragma unroll 1
  for (int64_t row = lane; row < args.rows; row += partials.count) {
    const int64_t at = row * tiling.packs + column;
    const RowStatistics statistics = load_statistics<kCentered>(args, row);
    const Floats<2> average = averages[row];
    const Terms<T, N, kCentered> terms(args, statistics, column, P::load(args.input, at),
                                       P::load(args.grad_output, at));
    const Floats<N> grad_sum = load_or_zeros<T, N>(args.grad_sum, at);
    terms.add_to_column_sums(grad_weight, grad_bias);
    terms.grad_input(statistics.rstd, average[0], average[1], grad_sum).store(args.grad_input, at);
  }

  const int64_t at = lane * tiling.packs + column;
  reinterpret_cast<Floats<N>*>(partials.weight)[at] = grad_weight;
  if (partials.bias) reinterpret_cast<Floats<N>*>(partials.bias)[at] = grad_bias;
}

Partials allocate_partials(int count, const NormBackward& args, Queue& queue) {
  const int64_t size = count * args.width;
  float* scratch = queue.scratch(args.grad_bias ? 2 * size : size);
  return {count, scratch, args.grad_bias ? scratch + size : nullptr};
}

cudaError_t finish(const Partials& partials, const NormBackward& args, Queue& queue) {
  FUSEDOPS_TRY(cudaGetLastError());
  const auto sum = [&](const float* partial, void* gradient) {
    return sum_columns(partial, partials.count, args.width, args.dtype, gradient, queue);
  };
  FUSEDOPS_TRY(sum(partials.weight, args.grad_weight));
  return args.grad_bias ? sum(partials.bias, args.grad_bias) : cudaSuccess;
}

template <typename T, int N, bool kCentered>
cudaError_t launch_two_passes(const NormBackward& args, Queue& queue) {
  const Tiling tiling(args.width / N);
  const int threads = threads_for(tiling.packs, kPacksPerThread, kMaxThreads);
  auto* averages = reinterpret_cast<Floats<2>*>(queue.scratch(2 * args.rows));
  norm_backward_averages<T, N, kCentered>
      <<<std::min<int64_t>(args.rows, INT_MAX), threads, 0, queue.stream()>>>(args, averages);
  FUSEDOPS_TRY(cudaGetLastError());

  const auto kernel = norm_backward_columns<T, N, kCentered>;
  int bands;
  FUSEDOPS_TRY(tiling.bands_for_column_sums(kernel, args.rows, &bands));
  const Partials partials = allocate_partials(bands * tiling.block.y, args, queue);
  kernel<<<bands * tiling.blocks_per_band, tiling.block, 0, queue.stream()>>>(args, tiling,
                                                                              averages, partials);
  return finish(partials, args, queue);
}

template <typename T, bool kCentered>
cudaError_t launch(const NormBackward& args, Queue& queue) {
  constexpr int N = kFullPack<T>;
  if (args.width % N != 0) return launch_two_passes<T, 1, kCentered>(args, queue);

  int shared_limit;
  FUSEDOPS_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, &shared_limit));
  shared_limit -= kStaticSharedBytes;
  const int64_t packs = args.width / N;
  const int64_t row_bytes = kStages * (args.grad_sum ? 3 : 2) * args.width * sizeof(T);
  const int threads = threads_for(packs, kPacksPerThread, kMaxThreads);
  if (packs > threads * kPacksPerThread || row_bytes > shared_limit) {
    return launch_two_passes<T, N, kCentered>(args, queue);
  }

  const auto kernel = norm_backward_resident<T, kCentered>;
  FUSEDOPS_TRY(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit));
  const dim3 block(threads, std::min<int>(kMaxThreads / threads, shared_limit / row_bytes));
  const size_t shared_bytes = block.y * row_bytes;
  int blocks;
  FUSEDOPS_TRY(resident_blocks(kernel, block, shared_bytes, &blocks));
  blocks = std::min<int64_t>(blocks, ceil_div(args.rows, block.y));

  const Partials partials = allocate_partials(blocks, args, queue);
  kernel<<<blocks, block, shared_bytes, queue.stream()>>>(args, partials);
  return finish(partials, args, queue);
}

}  // namespace

cudaError_t run(const NormBackward& args, Queue& queue) {
  return with_element_type(args.dtype, [&](auto element) {
    using T = decltype(element);
    return args.centered ? launch<T, true>(args, queue) : launch<T, false>(args, queue);
  });
}

}  // namespace fusedops::cuda
