// The unit of memory traffic: N neighbouring elements, moved by one instruction.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "../bits.h"
#include "../dtype.h"

namespace fusedops::cuda {

// Elements in a 16-byte pack. What doesn't fill one is moved in packs of one, or of two.
template <typename T>
constexpr int kFullPack = kAlignment / sizeof(T);

template <int N>
struct alignas(N < 4 ? 4 * N : 16) Floats {
  float values[N];
  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
  __device__ Floats widen() const { return *this; }  // so that it can stand in for a Pack
  __device__ void operator+=(const Floats& other) {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] += other[i];
  }
};

// Stays in its storage format until it is used, which halves the registers of 16-bit data.
template <typename T, int N = kFullPack<T>>
struct Pack {
  static_assert(N == 1 || N * sizeof(T) == 4 || N == kFullPack<T>);
  using Bits = std::conditional_t<N == 1, T, std::conditional_t<N == 2, uint32_t, uint4>>;
  Bits bits;

  // `index` counts packs, not elements.
  static __device__ Pack load(const void* tensor, int64_t index) {
    return {static_cast<const Bits*>(tensor)[index]};
  }

  // For a load before await_previous_kernel, when the L1 cache may still hold stale lines.
  static __device__ Pack load_from_l2(const void* tensor, int64_t index) {
    return {__ldcg(static_cast<const Bits*>(tensor) + index)};
  }

  __device__ void store(void* tensor, int64_t index) const {
    static_cast<Bits*>(tensor)[index] = bits;
  }

  // The N elements that start `skip` elements into this pack, and end in `next`.
  __device__ Pack shifted(int skip, Pack next) const {
    uint32_t words[] = {bits.x,      bits.y,      bits.z,      bits.w,
                        next.bits.x, next.bits.y, next.bits.z, next.bits.w};
    // Shifts by 8, 4 and 2 bytes in turn, because registers can't be indexed by a variable.
    const int bytes = skip * sizeof(T);
#pragma unroll
    for (int i = 0; i < 6; ++i) words[i] = bytes & 8 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; ++i) words[i] = bytes & 4 ? words[i + 1] : words[i];
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], bytes % 4 * 8);
    return {make_uint4(words[0], words[1], words[2], words[3])};
  }

  // Call this in a loop to stop the compiler from widening once, before it, into more registers.
  __device__ void keep_narrow() {
    if constexpr (N > 2) asm volatile("" : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w));
  }

  __device__ Floats<N> widen() const {
    if constexpr (std::is_same_v<T, float>) {
      return bit_cast<Floats<N>>(bits);
    } else if constexpr (N == 1) {
      if constexpr (std::is_same_v<T, __half>)
        return {__half2float(bits)};
      else
        return {__bfloat162float(bits)};
    } else if constexpr (N == 2) {
      return bit_cast<Floats<2>>(widen_pair(bits));
    } else {
      const float2 a = widen_pair(bits.x), b = widen_pair(bits.y);
      const float2 c = widen_pair(bits.z), d = widen_pair(bits.w);
      return {a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y};
    }
  }

  static __device__ Pack narrow(const Floats<N>& f) {
    if constexpr (std::is_same_v<T, float>) {
      return {bit_cast<Bits>(f)};
    } else if constexpr (N == 1) {
      if constexpr (std::is_same_v<T, __half>)
        return {__float2half_rn(f[0])};
      else
        return {__float2bfloat16_rn(f[0])};
    } else if constexpr (N == 2) {
      return {narrow_pair(f[0], f[1])};
    } else {
      return {make_uint4(narrow_pair(f[0], f[1]), narrow_pair(f[2], f[3]), narrow_pair(f[4], f[5]),
                         narrow_pair(f[6], f[7]))};
    }
  }

 private:
  static __device__ float2 widen_pair(uint32_t pair) {
    if constexpr (std::is_same_v<T, __half>)
      return __half22float2(bit_cast<__half2>(pair));
    else
      return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
  }

  static __device__ uint32_t narrow_pair(float a, float b) {
    if constexpr (std::is_same_v<T, __half>)
      return bit_cast<uint32_t>(__floats2half2_rn(a, b));
    else
      return bit_cast<uint32_t>(__floats2bfloat162_rn(a, b));
  }
};

// A pack of an optional tensor as float32; zeros if the tensor is absent.
template <typename T, int N>
__device__ Floats<N> load_or_zeros(const void* tensor, int64_t index) {
  return tensor ? Pack<T, N>::load(tensor, index).widen() : Floats<N>{};
}

}  // namespace fusedops::cuda
