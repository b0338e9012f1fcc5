#include "kernels/cpu/sparse_kernels.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/common/canonical.hpp"
#include "kernels/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sparse_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "kernels/cpu/load-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {
namespace {

void add_scaled(const double* values, std::int64_t count, double factor, double* scores) {
  const Doubles tag;
  const auto factors = hn::Set(tag, factor);
  std::int64_t i = 0;
#pragma GCC unroll 4
  for (; i + double_lanes <= count; i += double_lanes) {
    const auto product = hn::Mul(factors, hn::LoadU(tag, values + i));
    hn::StoreU(hn::Add(hn::LoadU(tag, scores + i), product), tag, scores + i);
  }
  for (; i < count; ++i) scores[i] += factor * values[i];
}

double minimum(const double* values, std::int64_t count) {
  const Doubles tag;
  auto first = hn::Set(tag, HUGE_VAL);
  auto second = first;
  std::int64_t i = 0;
  for (; i + 2 * double_lanes <= count; i += 2 * double_lanes) {
    first = hn::Min(first, hn::LoadU(tag, values + i));
    second = hn::Min(second, hn::LoadU(tag, values + i + double_lanes));
  }
  double least = hn::ReduceMin(tag, hn::Min(first, second));
  for (; i < count; ++i) least = std::min(least, values[i]);
  return least;
}

/// Few values pass, so two vectors are ruled out at once.
template <class Passes>
HWY_INLINE std::int64_t list_those(const double* values, std::int64_t count, Passes passes,
                                   std::int32_t* places) {
  const Doubles tag;
  std::int64_t size = 0;
  const auto list = [&](std::int64_t first, hn::Mask<Doubles> passed) HWY_ATTR {
    std::uint8_t bits[8]{};
    hn::StoreMaskBits(tag, passed, bits);
    for (unsigned left = bits[0]; left != 0; left &= left - 1)
      places[size++] = static_cast<std::int32_t>(first + __builtin_ctz(left));
  };
  std::int64_t i = 0;
  for (; i + 2 * double_lanes <= count; i += 2 * double_lanes) {
    const auto first = passes(hn::LoadU(tag, values + i));
    const auto second = passes(hn::LoadU(tag, values + i + double_lanes));
    if (hn::AllFalse(tag, hn::Or(first, second))) continue;
    list(i, first);
    list(i + double_lanes, second);
  }
  for (; i < count; i += double_lanes) {
    list(i, hn::And(hn::FirstN(tag, count - i), passes(hn::LoadN(tag, values + i, count - i))));
  }
  return size;
}

std::int64_t list_at_most(const double* values, std::int64_t count, double limit,
                          std::int32_t* places) {
  return list_those(
      values, count,
      [limit](hn::Vec<Doubles> x) HWY_ATTR { return hn::Le(x, hn::Set(Doubles(), limit)); },
      places);
}

std::int64_t list_non_zeros(const double* values, std::int64_t count, std::int32_t* places) {
  return list_those(
      values, count, [](hn::Vec<Doubles> x) HWY_ATTR { return hn::Ne(x, hn::Zero(Doubles())); },
      places);
}

void add_squares(const double* terms, std::int64_t layers, double* lanes) {
  constexpr int vectors = canonical_lanes / double_lanes;
  const Doubles tag;
  hn::Vec<Doubles> sums[vectors];
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v) sums[v] = hn::LoadU(tag, lanes + v * double_lanes);
  for (; layers > 0; --layers, terms += canonical_lanes) {
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) {
      const auto term = hn::LoadU(tag, terms + v * double_lanes);
      sums[v] = hn::Add(sums[v], hn::Mul(term, term));
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v) hn::StoreU(sums[v], tag, lanes + v * double_lanes);
}

}  // namespace

SparseKernels make_sparse_kernels() {
  return {add_scaled, minimum, list_at_most, list_non_zeros, add_squares};
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilemeans::detail {

HWY_EXPORT(make_sparse_kernels);

SparseKernels sparse_kernels() { return HWY_DYNAMIC_DISPATCH(make_sparse_kernels)(); }

}  // namespace tilemeans::detail
#endif
