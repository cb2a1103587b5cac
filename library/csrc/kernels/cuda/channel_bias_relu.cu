#include "../activation_math.h"
#include "launch.cuh"

namespace fusedops::cuda {
namespace {

constexpr int kThreads = 256;

// A pack may straddle channels, so its channel is found once and then counted along.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) channel_bias_relu(const ChannelBiasRelu args) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  await_previous_kernel();
  if (index * N >= args.size) return;
  Floats<N> x = Pack<T, N>::load(args.data, index).widen();

  int64_t position = index * N % args.channel_stride;
  int64_t channel = index * N / args.channel_stride % args.channels;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    x[i] = Relu::forward(x[i] + load_or_zeros<T, 1>(args.bias, channel)[0]);
    if (++position == args.channel_stride) {
      position = 0;
      if (++channel == args.channels) channel = 0;
    }
  }
  Pack<T, N>::narrow(x).store(args.data, index);
}

}  // namespace

cudaError_t run(const ChannelBiasRelu& args, Queue& queue) {
  return with_element_type(args.dtype, [&](auto element) {
    using T = decltype(element);
    const int pack = args.size % kFullPack<T> == 0 ? kFullPack<T> : 1;
    const auto kernel = pack == 1 ? channel_bias_relu<T, 1> : channel_bias_relu<T, kFullPack<T>>;
    return start(kernel, {dim3(ceil_div(args.size / pack, kThreads)), kThreads}, queue, args);
  });
}

}  // namespace fusedops::cuda
