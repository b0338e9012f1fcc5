#include "src/base/exact_sum.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/cpu/row_kernels.hpp"
#include "src/base/team.hpp"

namespace tilemeans::detail {
namespace {

__extension__ using Int128 = __int128;

/// An unsigned integer just long enough for any sum in limbs, and just able to divide.
class Magnitude {
 public:
  /// Resolves the carries of `sum` times `sign`; false if that is negative.
  bool assign(LimbView sum, int sign) {
    const int bits = sum.format.bits;
    size_ = sum.format.limbs * bits / 64 + 2;
    std::fill_n(words_.begin(), size_, 0);
    Int128 carry = 0;
    for (int i = 0; i < sum.format.limbs; ++i) {
      carry += Int128{static_cast<std::int64_t>(sum.limbs[i * sum.stride])} * sign;
      place(static_cast<std::uint64_t>(carry) & ((std::uint64_t{1} << bits) - 1), i * bits);
      carry >>= bits;
    }
    place(static_cast<std::uint64_t>(carry), sum.format.limbs * bits);
    trim();
    return carry >= 0;
  }

  int bit_length() const {
    return size_ == 0 ? 0 : 64 * size_ - std::countl_zero(words_[size_ - 1]);
  }

  void shift_left(int bits) {
    const int size = (bit_length() + bits + 63) / 64;
    for (int i = size - 1; i >= 0; --i) words_[i] = bits_from(64 * i - bits);
    size_ = size;
  }

  /// The 64 bits from `position` up, which may be negative.
  std::uint64_t bits_from(int position) const {
    const int index = position >> 6;
    const Uint128 pair = (Uint128{word(index + 1)} << 64) | word(index);
    return static_cast<std::uint64_t>(pair >> (position & 63));
  }

  /// The result must not be negative.
  void subtract_multiple(const Magnitude& other, std::uint64_t times) {
    Uint128 owed = 0;
    for (int i = 0; i < size_; ++i) {
      owed += Uint128{other.word(i)} * times;
      const auto part = static_cast<std::uint64_t>(owed);
      owed = (owed >> 64) + (words_[i] < part ? 1 : 0);
      words_[i] -= part;
    }
    trim();
  }

  bool is_below(const Magnitude& other) const {
    for (int i = std::max(size_, other.size_) - 1; i >= 0; --i) {
      if (word(i) != other.word(i)) return word(i) < other.word(i);
    }
    return false;
  }

 private:
  std::uint64_t word(int index) const { return index >= 0 && index < size_ ? words_[index] : 0; }
  void place(std::uint64_t value, int position) {
    const Uint128 shifted = Uint128{value} << (position % 64);
    words_[position / 64] |= static_cast<std::uint64_t>(shifted);
    words_[position / 64 + 1] |= static_cast<std::uint64_t>(shifted >> 64);
  }
  void trim() {
    while (size_ > 0 && words_[size_ - 1] == 0) --size_;
  }

  std::array<std::uint64_t, 76> words_;
  int size_ = 0;
};

/// (digits + a fraction, which is above 0 if `inexact`) * 2^exponent. `digits` has 56 or 57 bits.
double round_to(DataType type, std::uint64_t digits, bool inexact, int exponent) {
  const bool single = type == DataType::float32;
  const int dropped = std::max(64 - std::countl_zero(digits) - (single ? 24 : 53),
                               (single ? -149 : -1074) - exponent);
  if (dropped > 58) return 0;
  const std::uint64_t half = std::uint64_t{1} << (dropped - 1);
  const std::uint64_t rest = digits & (2 * half - 1);
  std::uint64_t kept = digits >> dropped;
  if (rest > half || (rest == half && (inexact || kept % 2 == 1))) ++kept;
  return std::ldexp(static_cast<double>(kept), exponent + dropped);
}

double long_quotient(LimbView numerator, LimbView denominator, DataType type) {
  Magnitude top;
  Magnitude bottom;
  const bool negative = !top.assign(numerator, 1);
  if (negative) top.assign(numerator, -1);
  if (top.bit_length() == 0) return 0;
  bottom.assign(denominator, 1);

  const int shift = bottom.bit_length() + 56 - top.bit_length();
  (shift >= 0 ? top : bottom).shift_left(std::abs(shift));
  // The leading words give the quotient, or one less.
  const int low = bottom.bit_length() - 63;
  const Uint128 leading = (Uint128{top.bits_from(low + 64)} << 64) | top.bits_from(low);
  auto digits = static_cast<std::uint64_t>(leading / (bottom.bits_from(low) + 1));
  top.subtract_multiple(bottom, digits);
  for (; !top.is_below(bottom); ++digits) top.subtract_multiple(bottom, 1);

  const int exponent = numerator.format.lowest - denominator.format.lowest - shift;
  const double magnitude = round_to(type, digits, top.bit_length() != 0, exponent);
  return negative ? 0.0 - magnitude : magnitude;
}

bool is_short(LimbFormat format) { return format.limbs <= 2 && std::abs(format.lowest) <= 300; }

/// The sum after at most one rounding (none for a single limb), or NaN if that is not cheap to get.
inline double short_sum(LimbView sum) {
  if (!is_short(sum.format)) return NAN;
  double value = 0;
  for (int i = 0; i < sum.format.limbs; ++i) {
    const auto limb = static_cast<double>(static_cast<std::int64_t>(sum.limbs[i * sum.stride]));
    if (std::abs(limb) >= 0x1p53) return NAN;
    value += limb * power_of_two(sum.format.lowest + i * sum.format.bits);
  }
  return value;
}

/// Whether `value`, off by a few float64 ulps, rounds to the same float32 as the true value.
bool rounds_safely_to_float(double value) {
  constexpr std::uint64_t midpoint = std::uint64_t{1} << 28;
  const std::uint64_t below_float = bits_of(value) & (2 * midpoint - 1);
  return std::abs(value) >= 0x1p-125 && (below_float < midpoint - 8 || below_float > midpoint + 8);
}

}  // namespace

LimbFormat limb_format(BitRange range, std::int64_t terms) {
  const int widest =
      std::min(most_limb_bits, std::countl_zero(static_cast<std::uint64_t>(terms)) - 1);
  const int span = std::max(1, range.highest - range.lowest);
  const int limbs = ceil_div(span, widest);
  return {.lowest = range.lowest, .bits = ceil_div(span, limbs), .limbs = limbs};
}

double rounded_quotient(LimbView numerator, LimbView denominator, DataType type) {
  const double quotient = short_sum(numerator) / short_sum(denominator);
  if (!std::isnan(quotient)) {
    if (quotient == 0) return 0;
    if (type == DataType::float32) {
      if (rounds_safely_to_float(quotient)) return static_cast<float>(quotient);
    } else if (numerator.format.limbs == 1 && denominator.format.limbs == 1) {
      return quotient;
    }
  }
  return long_quotient(numerator, denominator, type);
}

void rounded_quotients(LimbView first, LimbView denominator, DataType type,
                       std::span<double> quotients, double* close, bool needs_close) {
  const LimbFormat format = first.format;
  const bool exact_operands = format.limbs == 1 && denominator.format.limbs == 1;
  std::int64_t tried = 0;
  if (is_short(format) && (type == DataType::float32 || exact_operands)) {
    const bool two = format.limbs == 2;
    tried =
        row_kernels(type).divide({.low = first.limbs,
                                  .high = first.limbs + (two ? first.stride : 0),
                                  .low_unit = power_of_two(format.lowest),
                                  .high_unit = two ? power_of_two(format.lowest + format.bits) : 0,
                                  .divisor = short_sum(denominator)},
                                 std::ssize(quotients), close, quotients.data());
  }
  for (std::int64_t i = 0; i < std::ssize(quotients); ++i) {
    if (i < tried && !std::isnan(quotients[i])) continue;
    const LimbView sum{first.limbs + i, first.stride, format};
    close[i] = quotients[i] = rounded_quotient(sum, denominator, type);
    if (!needs_close || type == DataType::float64) continue;
    close[i] = short_sum(sum) / short_sum(denominator);
    if (std::isnan(close[i])) close[i] = long_quotient(sum, denominator, DataType::float64);
  }
}

double rounded(LimbView sum) {
  if (const double value = short_sum(sum); !std::isnan(value)) return value;
  const Limb one = 1;
  return rounded_quotient(sum, {&one}, DataType::float64);
}

void ExactSum::merge(ExactSum other) {
  carry();
  other.carry();
  for (int i = 0; i < format.limbs; ++i) limbs_[i] += other.limbs_[i];
  carry();
}

void ExactSum::merge(Team& team) {
  carry();
  team.reduce<Limb>(limbs_, Reduction::sum);
  carry();
}

void ExactSum::carry() {
  for (int i = 0; i + 1 < format.limbs; ++i) {
    limbs_[i + 1] += static_cast<Limb>(static_cast<std::int64_t>(limbs_[i]) >> format.bits);
    limbs_[i] &= (Limb{1} << format.bits) - 1;
  }
  terms_ = 0;
}

}  // namespace tilemeans::detail
