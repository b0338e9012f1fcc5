#pragma once

// Quotients of exact sums, rounded once. A floating-point estimate settles nearly all of them. The
// rest are settled by comparing the sums with the midpoints beside the estimate, limb by limb,
// which needs no array and so no stack on a GPU.

#include <cmath>
#include <cstdint>

#include <tilemeans/input.hpp>

#include "kernels/common/limbs.hpp"

namespace tilemeans::detail {

/// A sum's limbs, converted and added in float64, lowest first.
struct SumEstimate {
  double value;
  double magnitude;  ///< Of the terms. The error is under 2^-50 of this.
};

/// Whether sums of this format, and their quotients, stay among the normal numbers.
TILEMEANS_HOST_DEVICE constexpr bool can_estimate(LimbFormat format) {
  return format.limbs <= 8 && format.lowest >= -400 &&
         format.lowest + format.limbs * format.bits <= 400;
}

TILEMEANS_HOST_DEVICE inline SumEstimate estimate_sum(LimbView sum) {
  SumEstimate estimate{0, 0};
  for (int i = 0; i < sum.format.limbs; ++i) {
    const double term = static_cast<double>(sum[i]) * power_of_two(sum.exponent(i));
    estimate.value += term;
    estimate.magnitude += fabs(term);
  }
  return estimate;
}

/// The error of a quotient of two estimates, for each unit of the numerator's magnitude over the
/// denominator. It covers both estimates, the division, and adding the error itself.
inline constexpr double quotient_error = 0x1p-48;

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
  if (can_estimate(sum.format) && sum.format.limbs == 1) return estimate_sum(sum).value;
  static const Limb one = 1;
  return exact_quotient(sum, {&one}, DataType::float64);
}

struct Quotient {
  double rounded;  ///< `exact_quotient`.
  double close;    ///< In float64, within `quotient_error`.
};

/// Means of a few float32 rows often lie on a midpoint, so their rounding is not free.
enum class Wanted { rounded_and_close, close_only };

/// Divides sums of one format by one positive sum.
struct Divider {
  TILEMEANS_HOST_DEVICE Divider(LimbFormat numerators, LimbView by, DataType rounded_to,
                                Wanted wanted = Wanted::rounded_and_close)
      : denominator(by),
        type(rounded_to),
        skips_rounding(wanted == Wanted::close_only && type == DataType::float32),
        estimates(can_estimate(numerators) && can_estimate(by.format)),
        divisor(estimates ? estimate_sum(by).value : 1),
        // A float64 division rounds once only if both its operands are exact.
        exact_below(numerators.limbs == 1 && by.format.limbs == 1 && estimates &&
                            by[0] < std::int64_t{1} << 53
                        ? power_of_two(numerators.lowest + 53)
                        : 0) {}

  TILEMEANS_HOST_DEVICE Quotient operator()(LimbView numerator) const {
    if (!estimates)
      return exactly(numerator, exact_quotient(numerator, denominator, DataType::float64));
    const SumEstimate sum = estimate_sum(numerator);
    const double close = sum.value / divisor;
    if (skips_rounding) return {close, close};
    if (type == DataType::float64) {
      return sum.magnitude < exact_below ? Quotient{close, close} : exactly(numerator, close);
    }
    const double error = sum.magnitude * (quotient_error / divisor);
    const double low = static_cast<float>(close - error);
    if (low == static_cast<float>(close + error)) return {low + 0.0, close};
    return exactly(numerator, close);
  }

  TILEMEANS_HOST_DEVICE Quotient exactly(LimbView numerator, double close) const {
    const double value = exact_quotient(numerator, denominator, type);
    return {value, type == DataType::float64 ? value : close};
  }

  LimbView denominator;
  DataType type;
  bool skips_rounding;
  bool estimates;
  double divisor;
  double exact_below;
};

}  // namespace tilemeans::detail
