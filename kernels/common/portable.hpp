#pragma once

// Arithmetic in kernels/common is compiled for the host and for the GPU, and gives the same bits on
// both: the build turns multiply-add contraction off (-ffp-contract=off, --fmad=false).

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define TILEMEANS_HOST_DEVICE __host__ __device__
#else
#define TILEMEANS_HOST_DEVICE
#endif

namespace tilemeans::detail {

__extension__ using Uint128 = unsigned __int128;

TILEMEANS_HOST_DEVICE inline std::uint64_t bits_of(double value) {
  std::uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

TILEMEANS_HOST_DEVICE inline double double_from_bits(std::uint64_t bits) {
  double value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/// 2^exponent, for exponents of normal numbers (-1022 to 1023).
TILEMEANS_HOST_DEVICE inline double power_of_two(int exponent) {
  return double_from_bits(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

template <class T>
TILEMEANS_HOST_DEVICE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
TILEMEANS_HOST_DEVICE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace tilemeans::detail
