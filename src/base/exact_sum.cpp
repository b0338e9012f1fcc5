#include "src/base/exact_sum.hpp"

#include <algorithm>
#include <bit>

#include "src/base/team.hpp"

namespace tilemeans::detail {

LimbFormat limb_format(BitRange range, std::int64_t terms) {
  const int widest =
      std::min(most_limb_bits, std::countl_zero(static_cast<std::uint64_t>(terms)) - 1);
  const int span = std::max(1, range.highest - range.lowest);
  const int limbs = ceil_div(span, widest);
  return {.lowest = range.lowest, .bits = ceil_div(span, limbs), .limbs = limbs};
}

void ExactSum::merge(ExactSum other) {
  carry();
  other.carry();
  for (int i = 0; i < format.limbs; ++i) limbs_[i] += other.limbs_[i];
  carry();
}

void ExactSum::merge(const Limb* limbs) {
  ExactSum other;
  std::copy_n(limbs, format.limbs, other.limbs_.begin());
  merge(other);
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
