#pragma once

// Quotients of exact sums, rounded once. A floating-point estimate settles nearly all of them. The
// rest are settled by comparing the sums with the midpoints beside the estimate, limb by limb,
// which needs no array and so no stack on a GPU.

#include <cmath>
#include <cstdint>

#include <tilemeans/input.hpp>

#include "kernels/common/limbs.hpp"

namespace tilemeans::detail {

/// a + b, as the rounded sum and exactly what that leaves out.
struct TwoSum {
  TILEMEANS_HOST_DEVICE TwoSum(double a, double b) : sum(a + b) {
    const double from_b = sum - a;
    rest = (a - (sum - from_b)) + (b - from_b);
  }

  double sum;
  double rest = 0;
};

/// The unit of a limb. Where that is out of range, the limb is too small to matter to an estimate,
/// or else spoils it by its `magnitude`.
TILEMEANS_HOST_DEVICE inline double limb_unit(LimbFormat format, int limb) {
  return power_of_two(lesser(greater(format.lowest + limb * format.bits, -900), 900));
}

/// A sum of limbs as high + low. docs/exactness.md bounds the error.
struct SumEstimate {
  double high = 0;
  double low = 0;
  double magnitude = 0;  ///< Of the terms.

  TILEMEANS_HOST_DEVICE void add(Limb limb, double unit) {
    // Each half is placed in a float64's fraction, which unlike a conversion vectorises anywhere.
    const double top = double_from_bits((limb >> 32) ^ 0x4530'0000'8000'0000) - (0x1p84 + 0x1p63);
    const double bottom = double_from_bits((limb & 0xffff'ffff) | 0x4330'0000'0000'0000) - 0x1p52;
    const double whole = top + bottom;
    const TwoSum total(high, whole * unit);
    high = total.sum;
    low += total.rest + (bottom - (whole - top)) * unit;
    magnitude += fabs(whole * unit);
  }

  /// Whether quotients of such sums, and their errors, stay among the normal numbers.
  TILEMEANS_HOST_DEVICE bool is_in_range(double largest = 0x1p400) const {
    return magnitude <= largest && (magnitude >= 0x1p-400 || magnitude == 0);
  }
};

TILEMEANS_HOST_DEVICE inline SumEstimate estimate_sum(LimbView sum) {
  SumEstimate estimate;
  for (int i = 0; i < sum.format.limbs; ++i)
    estimate.add(sum.limbs[i * sum.stride], limb_unit(sum.format, i));
  return estimate;
}

/// Below this magnitude, high + low is the sum itself.
TILEMEANS_HOST_DEVICE inline double estimates_are_exact_below(LimbFormat format) {
  return format.lowest >= -400 && format.limbs <= 256 ? 0x1p96 * limb_unit(format, 0) : 0;
}

/// digits * 2^exponent is a sum, to within 2^-50 of itself.
struct LeadingDigits {
  double digits;
  int exponent;
};

TILEMEANS_HOST_DEVICE inline LeadingDigits leading_digits(LimbView sum) {
  const Int128 full = Int128{1} << (125 - sum.format.bits);
  Int128 digits = 0;
  int next = sum.format.limbs - 1;
  for (; next >= 0 && digits < full && digits > -full; --next) {
    digits = digits * (Int128{1} << sum.format.bits) + sum[next];
  }
  const auto size = static_cast<Uint128>(digits < 0 ? -digits : digits);
  const double value = static_cast<double>(static_cast<std::uint64_t>(size >> 64)) * 0x1p64 +
                       static_cast<double>(static_cast<std::uint64_t>(size));
  return {digits < 0 ? -value : value, sum.exponent(next + 1)};
}

/// The sign of a * `a_sign` - b * `factor` * 2^`exponent`, for a factor below 2^56.
TILEMEANS_HOST_DEVICE inline int compare_sums(LimbView a, int a_sign, LimbView b,
                                              std::int64_t factor, int exponent) {
  constexpr int never = 1 << 30;
  Int128 carried = 0;  // The terms so far, rounded down to a multiple of 2^`at`.
  bool has_rest = false;
  int at = -never;
  for (int i = 0, j = 0; i < a.format.limbs || j < b.format.limbs;) {
    const int next_a = i < a.format.limbs ? a.exponent(i) : never;
    const int next_b = j < b.format.limbs ? b.exponent(j) + exponent : never;
    const int shift = lesser(lesser(next_a, next_b) - at, 127);
    has_rest = has_rest || (static_cast<Uint128>(carried) & ((Uint128{1} << shift) - 1)) != 0;
    carried >>= shift;
    at = lesser(next_a, next_b);
    carried += next_a <= next_b ? Int128{a[i++]} * a_sign : Int128{b[j++]} * -factor;
  }
  return carried < 0 ? -1 : carried > 0 || has_rest ? 1 : 0;
}

/// numerator / denominator, rounded once to `type` (float32 or float64), ties to even. The
/// denominator is positive.
TILEMEANS_RARELY_CALLED inline double exact_quotient(LimbView numerator, LimbView denominator,
                                                     DataType type) {
  const LeadingDigits top = leading_digits(numerator);
  if (top.digits == 0) return 0;
  const LeadingDigits bottom = leading_digits(denominator);
  const double near = ldexp(fabs(top.digits) / bottom.digits, top.exponent - bottom.exponent);

  // Neighbouring values have neighbouring bit patterns, across powers of two as well.
  const bool single = type == DataType::float32;
  const int fraction_bits = single ? 23 : 52;
  const std::uint64_t infinity = std::uint64_t{single ? 0xffU : 0x7ffU} << fraction_bits;
  const auto value_of = [&](std::uint64_t pattern) {
    const int binade = greater(static_cast<int>(pattern >> fraction_bits) - 1, 0);
    return Dyadic{pattern - (static_cast<std::uint64_t>(binade) << fraction_bits),
                  binade + (single ? -149 : -1074), false};
  };
  const auto rounds_above = [&](std::uint64_t pattern) {
    const Dyadic value = value_of(pattern);
    const int side =
        compare_sums(numerator, top.digits < 0 ? -1 : 1, denominator,
                     static_cast<std::int64_t>(2 * value.mantissa + 1), value.exponent - 1);
    return side > 0 || (side == 0 && pattern % 2 == 1);
  };
  std::uint64_t pattern = bits_of(near);
  if (single) {
    const auto narrow = static_cast<float>(lesser(near, 0x1.fffffep127));
    std::uint32_t bits = 0;
    memcpy(&bits, &narrow, sizeof bits);
    pattern = bits;
  }
  const std::uint64_t start = pattern;
  while (pattern < infinity && rounds_above(pattern)) ++pattern;
  while (pattern <= start && pattern > 0 && !rounds_above(pattern - 1)) --pattern;

  const Dyadic value = value_of(pattern);
  const double size = ldexp(static_cast<double>(value.mantissa), value.exponent);
  return top.digits < 0 ? 0.0 - size : size;
}

/// A sum rounded once to float64; infinite if it is out of range.
TILEMEANS_HOST_DEVICE inline double rounded(LimbView sum) {
  const SumEstimate estimate = estimate_sum(sum);
  if (estimate.is_in_range() && estimate.magnitude < estimates_are_exact_below(sum.format))
    return estimate.high + estimate.low;
  static const Limb one = 1;
  return exact_quotient(sum, {&one}, DataType::float64);
}

struct Quotient {
  double rounded;  ///< `exact_quotient`. An estimate that leaves it in doubt has `in_doubt`.
  double close;    ///< In float64, within 2^-52 of the terms' magnitude for each limb.

  static constexpr double in_doubt = HUGE_VAL;
};

/// Mini-batches do not need float32 means rounded.
enum class Wanted { rounded_and_close, close_only };

/// Divides sums of one format by one positive sum.
class Divider {
 public:
  enum class Goal { float64, float32, close };

  TILEMEANS_HOST_DEVICE Divider(LimbFormat numerators, LimbView by, DataType rounded_to,
                                Wanted wanted = Wanted::rounded_and_close)
      : denominator_(by),
        goal_(rounded_to == DataType::float64 ? Goal::float64
              : wanted == Wanted::close_only  ? Goal::close
                                              : Goal::float32),
        divisor_(estimate_sum(by)),
        largest_(divisor_.is_in_range() && divisor_.magnitude < 2 * divisor_.high ? 0x1p400 : -1),
        error_(square(numerators.limbs + 2 * by.format.limbs + 5) * 0x1p-103 / divisor_.high),
        exact_below_(divisor_.low == 0 && divisor_.magnitude < estimates_are_exact_below(by.format)
                         ? estimates_are_exact_below(numerators)
                         : 0) {}

  TILEMEANS_HOST_DEVICE Goal goal() const { return goal_; }

  TILEMEANS_HOST_DEVICE Quotient operator()(LimbView numerator) const {
    const SumEstimate sum = estimate_sum(numerator);
    const Quotient quotient = estimate(sum, goal_);
    if (quotient.rounded != Quotient::in_doubt) return quotient;
    const DataType type = goal_ == Goal::float64 ? DataType::float64 : DataType::float32;
    const double value = exact_quotient(numerator, denominator_, type);
    if (goal_ == Goal::float64) return {value, value};
    if (sum.is_in_range(largest_)) return {value, quotient.close};
    return {value, exact_quotient(numerator, denominator_, DataType::float64)};
  }

  /// Means of a few rows often lie on a midpoint, where only an estimate with no error settles.
  /// For a constant goal this has no branches, and loops over it vectorise.
  TILEMEANS_HOST_DEVICE Quotient estimate(const SumEstimate& sum, Goal goal) const {
    const double first = sum.high / divisor_.high;
    const double unless_doubted = sum.is_in_range(largest_) ? 0 : Quotient::in_doubt;
    if (goal == Goal::close) return {unless_doubted == 0 ? first : unless_doubted, first};

    const TwoSum left(fma(-first, divisor_.high, sum.high), sum.low - first * divisor_.low);
    const double second = left.sum / divisor_.high;
    const double lost = fabs(left.rest) + fabs(fma(-second, divisor_.high, left.sum));
    const double bound = sum.magnitude * error_;
    const double error = lost == 0 && sum.magnitude < exact_below_ ? 0 : bound;
    const TwoSum close(first, second);
    double low = first + (second - error);
    double high = first + (second + error);
    if (goal == Goal::float32) {
      const double widest = error + fabs(close.sum) * 0x1p-51;
      const double wider = error + fabs(close.rest) == 0 ? 0 : widest;
      low = static_cast<float>(close.sum - wider);
      high = static_cast<float>(close.sum + wider);
    }
    const double settled = low + 0.0;  // Never -0.
    return {fabs(high - low) + unless_doubted == 0 ? settled : Quotient::in_doubt, close.sum};
  }

 private:
  LimbView denominator_;
  Goal goal_;
  SumEstimate divisor_;
  double largest_;  ///< Magnitude that it estimates.
  double error_;    ///< For each unit of magnitude.
  double exact_below_;
};

}  // namespace tilemeans::detail
