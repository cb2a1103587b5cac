// The variance is taken around the mean, in a second pass: E[x^2] - E[x]^2 cancels badly when the
// mean is large. The main kernel keeps the row in registers, so that pass costs no memory traffic.
#include "launch.cuh"
#include "row_reducer.cuh"

namespace fusedops::cuda {
namespace {

constexpr int kPacksPerThread = 4;
constexpr int kMaxThreads = 1024;
constexpr int kWarpRowsPerBlock = 4;  // rows that need only a warp share a block

template <typename T, int N>
__device__ Pack<T, N> add(Pack<T, N> a, Pack<T, N> b) {
  Floats<N> sum = a.widen();
  sum += b.widen();
  return Pack<T, N>::narrow(sum);
}

template <int N>
__device__ float sum_of(const Floats<N>& x, float offset) {
  float sum = x[0] - offset;
#pragma unroll
  for (int i = 1; i < N; ++i) sum += x[i] - offset;
  return sum;
}

template <int N>
__device__ float squared_deviation(const Floats<N>& x, float mean) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) sum += (x[i] - mean) * (x[i] - mean);
  return sum;
}

// Normalises one row. `for_each_pack(f)` calls f(column, values) on this thread's share of it.
template <typename T, int N, bool kCentered, typename ForEachPack>
__device__ void normalize_row(const NormForward& args, int64_t row, RowReducer<1>& reducer,
                              ForEachPack for_each_pack) {
  const float width = args.width;
  const auto average_above = [&](float offset) {
    float sum = 0;
    for_each_pack([&](auto, const Floats<N>& x) { sum += sum_of(x, offset); });
    return reducer.sum({sum})[0] / width;
  };
  float mean = 0;
  if constexpr (kCentered) mean = average_above(0);
  // In a constant row, rstd would magnify the sum's rounding. 16-bit values leave it bits to spare.
  if constexpr (kCentered && std::is_same_v<T, float>) mean += average_above(mean);

  float squares = 0;
  for_each_pack([&](auto, const Floats<N>& x) { squares += squared_deviation(x, mean); });
  const float variance = reducer.sum({squares})[0] / width;
  const float rstd = rsqrtf(variance + args.eps);
  if (threadIdx.x == 0) {
    if constexpr (kCentered) args.mean[row] = mean;
    args.rstd[row] = rstd;
  }

  const int64_t start = row * (args.width / N);
  for_each_pack([&](auto column, Floats<N> x) {
    const Floats<N> weight = Pack<T, N>::load(args.weight, column).widen();
    const Floats<N> bias = load_or_zeros<T, N>(kCentered ? args.bias : nullptr, column);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      x[i] = (x[i] - mean) * rstd * (weight[i] + args.gamma_offset) + bias[i];
    }
    Pack<T, N>::narrow(x).store(args.output, start + column);
  });
}

// Rows of whole packs that fit in a block's registers: each is read once.
template <typename T, bool kCentered>
__global__ void __launch_bounds__(kMaxThreads) norm_forward_resident(const NormForward args) {
  constexpr int N = kFullPack<T>;
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= args.rows) return;  // only one-warp rows, which meet no barrier, share a block
  const int packs = args.width / N;
  const int64_t start = row * packs;

  const auto for_each_slot = [&](auto visit) {
#pragma unroll
    for (int slot = 0; slot < kPacksPerThread; ++slot) {
      const int column = slot * blockDim.x + threadIdx.x;
      if (column < packs) visit(slot, column);
    }
  };

  Pack<T> x[kPacksPerThread];
  for_each_slot([&](int slot, int column) { x[slot] = Pack<T>::load(args.input, start + column); });
  if (args.residual) {
    Pack<T> residual[kPacksPerThread];
    for_each_slot([&](int slot, int column) {
      residual[slot] = Pack<T>::load(args.residual, start + column);
    });
    for_each_slot([&](int slot, int column) {
      x[slot] = add(x[slot], residual[slot]);
      x[slot].store(args.sum, start + column);
    });
  }

  RowReducer<1> reducer;
  normalize_row<T, N, kCentered>(args, row, reducer, [&](auto visit) {
    for_each_slot([&](int slot, int column) { visit(column, x[slot].widen()); });
  });
}

// Any other row: each pass reads it again, from cache if it fits.
template <typename T, int N, bool kCentered>
__global__ void __launch_bounds__(kMaxThreads) norm_forward_streaming(const NormForward args) {
  using P = Pack<T, N>;
  const int64_t packs = args.width / N;
  const void* source = args.residual ? args.sum : args.input;
  RowReducer<1> reducer;

  for (int64_t row = blockIdx.x; row < args.rows; row += gridDim.x) {
    const int64_t start = row * packs;
    if (args.residual) {  // a thread reads back only what it stored, so this needs no barrier
#pragma unroll 1
      for (int64_t at = start + threadIdx.x; at < start + packs; at += blockDim.x) {
        add(P::load(args.input, at), P::load(args.residual, at)).store(args.sum, at);
      }
    }
    normalize_row<T, N, kCentered>(args, row, reducer, [&](auto visit) {
#pragma unroll 1
      for (int64_t column = threadIdx.x; column < packs; column += blockDim.x) {
        visit(column, P::load(source, start + column).widen());
      }
    });
  }
}

template <typename T, bool kCentered>
cudaError_t launch(const NormForward& args, cudaStream_t stream) {
  constexpr int N = kFullPack<T>;
  const bool whole_packs = args.width % N == 0;
  const int64_t packs = whole_packs ? args.width / N : args.width;
  const int threads = threads_for(packs, kPacksPerThread, kMaxThreads);

  if (whole_packs && packs <= threads * kPacksPerThread) {
    const dim3 block(threads, threads == kWarpSize ? kWarpRowsPerBlock : 1);
    norm_forward_resident<T, kCentered><<<ceil_div(args.rows, block.y), block, 0, stream>>>(args);
  } else {
    const auto kernel = whole_packs ? norm_forward_streaming<T, N, kCentered>
                                    : norm_forward_streaming<T, 1, kCentered>;
    kernel<<<std::min<int64_t>(args.rows, INT_MAX), threads, 0, stream>>>(args);
  }
  return cudaGetLastError();
}

}  // namespace

cudaError_t run(const NormForward& args, Queue& queue) {
  return with_element_type(args.dtype, [&](auto element) {
    using T = decltype(element);
    return args.centered ? launch<T, true>(args, queue.stream())
                         : launch<T, false>(args, queue.stream());
  });
}

}  // namespace fusedops::cuda
