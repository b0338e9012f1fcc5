#pragma once

#include <array>
#include <cstdint>

#include "kernels/common/quotient.hpp"

namespace tilemeans::detail {

class Team;

/// Every value is a multiple of 2^lowest, and below 2^highest in magnitude.
struct BitRange {
  int lowest = 0;
  int highest = 0;
};

/// The fewest limbs in which `terms` values of that range cannot overflow.
LimbFormat limb_format(BitRange range, std::int64_t terms);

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
  /// Adds a sum of at most 2^30 terms in `widest_format`.
  void merge(const Limb* limbs);
  /// Adds the other ranks' sums.
  void merge(Team& team);

  double value() const { return rounded({limbs_.data(), 1, format}); }

 private:
  static constexpr LimbFormat format = widest_format;

  void count_term() {
    if (++terms_ == 1 << 30) carry();
  }
  void carry();

  std::array<Limb, format.limbs> limbs_{};
  int terms_ = 0;
};

}  // namespace tilemeans::detail
