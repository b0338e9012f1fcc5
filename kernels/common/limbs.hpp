#pragma once

// Exact sums in carry-free integer limbs. A term's magnitude is cut into pieces of `bits` bits,
// and each piece is added, with the term's sign, to a 64-bit limb of its own. Limbs never carry,
// so terms can be added and removed in any order, by atomics too.

#include <cstdint>

#include "kernels/common/portable.hpp"

namespace tilemeans::detail {

/// Two's complement, but unsigned so that it wraps; the type that CUDA's atomicAdd takes.
using Limb = unsigned long long;

inline constexpr int most_limb_bits = 51;

/// Limb i counts units of 2^(lowest + i * bits).
struct LimbFormat {
  int lowest = 0;
  int bits = 32;
  int limbs = 1;

  friend bool operator==(const LimbFormat&, const LimbFormat&) = default;
};

/// Holds any sum of finite values or products: from the lowest bit of a product of subnormals to 64
/// bits above the largest product. Its limbs must carry after 2^30 terms.
inline constexpr LimbFormat widest_format{.lowest = -2148, .bits = 32, .limbs = 134};

/// A sum held in limbs that lie `stride` apart.
struct LimbView {
  const Limb* limbs = nullptr;
  std::int64_t stride = 1;
  LimbFormat format{};

  TILEMEANS_HOST_DEVICE std::int64_t operator[](int index) const {
    return static_cast<std::int64_t>(limbs[index * stride]);
  }
  /// Of the unit that a limb counts.
  TILEMEANS_HOST_DEVICE int exponent(int index) const {
    return format.lowest + index * format.bits;
  }
};

/// A finite value as +-mantissa * 2^exponent.
struct Dyadic {
  std::uint64_t mantissa;
  int exponent;
  bool negative;
};

TILEMEANS_HOST_DEVICE inline Dyadic to_dyadic(double value) {
  const std::uint64_t bits = bits_of(value);
  const int biased = static_cast<int>((bits >> 52) & 0x7ff);
  const std::uint64_t fraction = bits & ((std::uint64_t{1} << 52) - 1);
  if (biased == 0) return {fraction, -1074, (bits >> 63) != 0};
  return {fraction | (std::uint64_t{1} << 52), biased - 1075, (bits >> 63) != 0};
}

/// Calls add(limb index, piece) for the pieces of +-magnitude * 2^exponent, which `format` covers.
template <class Unsigned, class Add>
TILEMEANS_HOST_DEVICE void for_each_piece(Unsigned magnitude, int exponent, bool negative,
                                          LimbFormat format, Add add) {
  if (magnitude == 0) return;
  int position = exponent - format.lowest;
  if (position < 0) {
    magnitude >>= -position;  // Drops only zeros.
    position = 0;
  }
  const Limb mask = (Limb{1} << format.bits) - 1;
  int limb = position / format.bits;
  for (int offset = position % format.bits; magnitude != 0; offset = 0, ++limb) {
    const Limb piece = (static_cast<Limb>(magnitude) << offset) & mask;
    if (piece != 0) add(limb, negative ? Limb{0} - piece : piece);
    magnitude >>= format.bits - offset;
  }
}

/// The pieces of `value`. Removing a term is adding its negative.
template <class Add>
TILEMEANS_HOST_DEVICE void split_value(double value, LimbFormat format, Add add) {
  const Dyadic term = to_dyadic(value);
  for_each_piece(term.mantissa, term.exponent, term.negative, format, add);
}

/// The pieces of the unrounded product, so that a weight of 3 equals three copies of a row.
template <class Add>
TILEMEANS_HOST_DEVICE void split_product(double value, double weight, LimbFormat format, Add add) {
  const Dyadic a = to_dyadic(value);
  const Dyadic b = to_dyadic(weight);
  for_each_piece(static_cast<Uint128>(a.mantissa) * b.mantissa, a.exponent + b.exponent,
                 a.negative != b.negative, format, add);
}

/// One cluster's sums as a record of limbs: limb i of feature f at [i * features + f], then the
/// limbs of its total weight (each row weighs 1 if there are no weights).
struct SumLayout {
  std::int64_t features = 0;
  LimbFormat values{};
  LimbFormat weight{};

  TILEMEANS_HOST_DEVICE std::int64_t weight_offset() const { return features * values.limbs; }
  TILEMEANS_HOST_DEVICE std::int64_t record_limbs() const { return weight_offset() + weight.limbs; }

  friend bool operator==(const SumLayout&, const SumLayout&) = default;
};

}  // namespace tilemeans::detail
