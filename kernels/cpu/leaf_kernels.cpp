#include "kernels/cpu/leaf_kernels.hpp"

#include "kernels/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/leaf_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/load-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {
namespace {

/// The canonical order for up to four features is (0 + 2) + (1 + 3).
template <class Row, int features>
HWY_INLINE hn::Vec<Doubles> distances_to(const Leaf& leaf, int first_row, std::int64_t centroid) {
  const auto square = [&](int f) HWY_ATTR {
    const auto difference =
        hn::Sub(load_wide(static_cast<const Row*>(leaf.columns) + f * leaf_rows + first_row),
                hn::Set(Doubles(), leaf.centroids[centroid * features + f]));
    return hn::Mul(difference, difference);
  };
  const auto even = features > 2 ? hn::Add(square(0), square(2)) : square(0);
  if (features == 1) return even;
  return hn::Add(even, features > 3 ? hn::Add(square(1), square(3)) : square(1));
}

template <class Row, int features>
std::uint64_t nearest(const Leaf& leaf, const std::int32_t* before, std::int32_t* labels,
                      double* distances) {
  const Doubles tag;
  const hn::Rebind<std::int32_t, Doubles> narrow;
  std::uint64_t changed = 0;
  for (int first = 0; first < leaf_rows; first += double_lanes) {
    auto least = distances_to<Row, features>(leaf, first, leaf.candidates[0]);
    auto label = hn::Set(tag, leaf.candidates[0]);
    for (const std::int32_t candidate : leaf.candidates.subspan(1)) {
      const auto distance = distances_to<Row, features>(leaf, first, candidate);
      const auto index = hn::Set(tag, candidate);
      const auto nearer =
          hn::Or(hn::Lt(distance, least), hn::And(hn::Eq(distance, least), hn::Lt(index, label)));
      label = hn::IfThenElse(nearer, index, label);
      least = hn::Min(least, distance);
    }
    const auto whole = hn::DemoteInRangeTo(narrow, label);
    changed |= mask_bits(narrow, hn::Ne(whole, hn::LoadU(narrow, before + first))) << first;
    hn::StoreU(whole, narrow, labels + first);
    hn::StoreU(least, tag, distances + first);
  }
  return changed;
}

template <class Row, int features>
void add_gains(const Leaf& leaf, const double* current, const double* says, Limb* gains) {
  const Doubles tag;
  const hn::RebindToSigned<Doubles> integers;
  for (const std::int32_t candidate : leaf.candidates) {
    auto sum = hn::Zero(integers);
    for (int first = 0; first < leaf_rows; first += double_lanes) {
      const auto saved =
          hn::Sub(load_wide(current + first), distances_to<Row, features>(leaf, first, candidate));
      const auto gain = hn::Mul(hn::Max(saved, hn::Zero(tag)), load_wide(says + first));
      sum = hn::Add(sum, hn::ConvertInRangeTo(integers, gain));
    }
    gains[candidate] += hn::ReduceSum(integers, sum);
  }
}

template <class Row, int features>
void add_rows(const void* columns, std::uint64_t rows, double sign, LimbFormat format, Limb* sums) {
  constexpr int vectors = leaf_rows / double_lanes;
  const Doubles tag;
  const hn::RebindToUnsigned<Doubles> limbs;
  for (int f = 0; f < features; ++f) {
    hn::Vec<Doubles> rest[vectors];
    for (int v = 0; v < vectors; ++v) {
      const std::uint8_t bits[8] = {static_cast<std::uint8_t>(rows >> (v * double_lanes))};
      const auto values =
          load_wide(static_cast<const Row*>(columns) + f * leaf_rows + v * double_lanes);
      rest[v] =
          hn::IfThenElseZero(hn::LoadMaskBits(tag, bits), hn::Mul(values, hn::Set(tag, sign)));
    }
    for (int limb = format.limbs - 1; limb >= 0; --limb) {
      auto total = hn::Zero(limbs);
      for (auto& values : rest) total = hn::Add(total, cut_piece(values, format, limb));
      sums[limb * features + f] += hn::ReduceSum(limbs, total);
    }
  }
}

template <class Row, int most = most_leaf_features>
LeafKernels kernels_for(std::int64_t features) {
  if constexpr (most > 1) {
    if (features < most) return kernels_for<Row, most - 1>(features);
  }
  return {nearest<Row, most>, add_gains<Row, most>, add_rows<Row, most>};
}

}  // namespace

LeafKernels make_leaf_kernels(DataType type, std::int64_t features) {
  return type == DataType::float64 ? kernels_for<double>(features) : kernels_for<float>(features);
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilemeans::detail {

HWY_EXPORT(make_leaf_kernels);

LeafKernels leaf_kernels(DataType type, std::int64_t features) {
  return HWY_DYNAMIC_DISPATCH(make_leaf_kernels)(type, features);
}

}  // namespace tilemeans::detail
#endif
