#pragma once

#include <cstring>

#ifdef __CUDACC__
#define FUSEDOPS_INLINE __host__ __device__ __forceinline__
#else
#define FUSEDOPS_INLINE inline
#endif

namespace fusedops {

// std::bit_cast, for C++17 and for device code.
template <typename To, typename From>
FUSEDOPS_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

}  // namespace fusedops
