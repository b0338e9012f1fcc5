#pragma once

// Arithmetic in kernels/common is compiled for the host and for the GPU, and gives the same bits on
// both: the build turns multiply-add contraction off (-ffp-contract=off, --fmad=false).

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define TILEMEANS_HOST_DEVICE __host__ __device__
#define TILEMEANS_RARELY_CALLED __host__ __device__ __noinline__
#else
#define TILEMEANS_HOST_DEVICE
#define TILEMEANS_RARELY_CALLED [[gnu::noinline]]
#endif

namespace tilemeans::detail {

__extension__ using Int128 = __int128;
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

/// Bits that are ordered as the values are. The value is not NaN.
TILEMEANS_HOST_DEVICE inline std::uint64_t ordered_bits(double value) {
  const std::uint64_t bits = bits_of(value);
  return bits >> 63 != 0 ? ~bits : bits | std::uint64_t{1} << 63;
}

TILEMEANS_HOST_DEVICE inline double double_from_ordered_bits(std::uint64_t bits) {
  return double_from_bits(bits >> 63 != 0 ? bits ^ std::uint64_t{1} << 63 : ~bits);
}

TILEMEANS_HOST_DEVICE constexpr double square(double value) { return value * value; }

// Device code cannot call std::min and std::max.
template <class T>
TILEMEANS_HOST_DEVICE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TILEMEANS_HOST_DEVICE constexpr T greater(T a, T b) {
  return a < b ? b : a;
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
