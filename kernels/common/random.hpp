#pragma once

#include <cstdint>

#include "kernels/common/portable.hpp"

namespace tilemeans::detail {

/// SplitMix64's finaliser: a bijection in which every input bit affects every output bit.
TILEMEANS_HOST_DEVICE constexpr std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// Counter-based random numbers: a value depends on the key and its index, not on who asks first.
class RandomStream {
 public:
  RandomStream() = default;
  TILEMEANS_HOST_DEVICE explicit constexpr RandomStream(std::uint64_t seed)
      : key_(mix(seed + step)) {}

  /// An unrelated stream, such as one for each restart or round.
  TILEMEANS_HOST_DEVICE constexpr RandomStream child(std::int64_t index) const {
    return RandomStream(bits(index));
  }

  TILEMEANS_HOST_DEVICE constexpr std::uint64_t bits(std::int64_t index) const {
    return mix(key_ + step * static_cast<std::uint64_t>(index));
  }

  /// From 0 to `limit` - 1.
  TILEMEANS_HOST_DEVICE constexpr std::int64_t below(std::int64_t limit, std::int64_t index) const {
    return static_cast<std::int64_t>((Uint128{bits(index)} * Uint128(limit)) >> 64);
  }

  /// Strictly between 0 and 1.
  TILEMEANS_HOST_DEVICE constexpr double uniform(std::int64_t index) const {
    return static_cast<double>(static_cast<std::int64_t>((bits(index) >> 11) | 1)) * 0x1p-53;
  }

 private:
  static constexpr std::uint64_t step = 0x9e3779b97f4a7c15;

  std::uint64_t key_ = 0;
};

/// -ln(1 - u) for a `uniform` u, to 1e-12, from arithmetic alone: libm differs between systems.
TILEMEANS_HOST_DEVICE inline double exponential_from_uniform(double u) {
  const double x = 1 - u;
  const int exponent = static_cast<int>(bits_of(x * 1.4142135623730951) >> 52) - 1023;
  const double near_one = x * power_of_two(-exponent);
  const double z = (near_one - 1) / (near_one + 1);  // ln(near_one) = 2 atanh(z)
  double series = 0;
  for (int n = 15; n > 0; n -= 2) series = series * (z * z) + 1.0 / n;
  return -(2 * z * series + exponent * 0.6931471805599453);
}

}  // namespace tilemeans::detail
