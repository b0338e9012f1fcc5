#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <tilemeans/input.hpp>

#include "kernels/common/limbs.hpp"

namespace tilemeans::detail {

class Team;

/// Every value is a multiple of 2^lowest, and below 2^highest in magnitude.
struct BitRange {
  int lowest = 0;
  int highest = 0;
};

/// The fewest limbs in which `terms` values of that range cannot overflow.
LimbFormat limb_format(BitRange range, std::int64_t terms);

/// A sum held in limbs that lie `stride` apart.
struct LimbView {
  const Limb* limbs = nullptr;
  std::int64_t stride = 1;
  LimbFormat format{};
};

/// numerator / denominator, rounded once to `type` (float32 or float64), ties to even. The
/// denominator is positive.
double rounded_quotient(LimbView numerator, LimbView denominator, DataType type);

/// `rounded_quotient` of `first` and of the sums whose limbs lie next to its own. `close` is as
/// long; if `needs_close` it gets the same quotients within a few float64 ulps, else anything.
void rounded_quotients(LimbView first, LimbView denominator, DataType type,
                       std::span<double> quotients, double* close, bool needs_close);

/// The sum rounded once to float64; infinite if it is out of range.
double rounded(LimbView sum);

/// An exact sum of any number of finite values or products, in any order.
class ExactSum {
 public:
  void add(double value) {
    split_value(value, format, [this](int limb, Limb piece) { limbs_[limb] += piece; });
    count_term();
  }
  void add_product(double value, double weight) {
    split_product(value, weight, format, [this](int limb, Limb piece) { limbs_[limb] += piece; });
    count_term();
  }
  void merge(ExactSum other);
  /// Adds the other ranks' sums.
  void merge(Team& team);

  double value() const { return rounded({limbs_.data(), 1, format}); }

 private:
  // From the lowest bit of a product of subnormals to 64 bits above the largest product.
  static constexpr LimbFormat format{.lowest = -2148, .bits = 32, .limbs = 134};

  void count_term() {
    if (++terms_ == 1 << 30) carry();
  }
  void carry();

  std::array<Limb, format.limbs> limbs_{};
  int terms_ = 0;
};

}  // namespace tilemeans::detail
