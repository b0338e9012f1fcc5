#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <tilemeans/input.hpp>

#include "kernels/common/canonical.hpp"

namespace tilemeans::detail {

struct SparseEntry {
  double value;
  std::int32_t column;
  std::int32_t place;  ///< In the stored row.
};

/// A row's non-zeros, in rising order of their columns.
using SparseRow = std::span<const SparseEntry>;

/// What a planner knows of sparse rows.
struct SparseSize {
  std::int64_t entries = 0;  ///< As stored, with zeros and repeated columns.
  std::int64_t longest_row = 0;

  friend bool operator==(const SparseSize&, const SparseSize&) = default;
};

/// A caller's compressed rows, whose indices are known to be good. Values of one row and column are
/// added up in their own type and in the order in which they are stored, as SciPy does.
class SparseRows {
 public:
  /// Throws `BadInput` for the first index that is out of place.
  SparseRows(const AnyView& values, const SparseIndices& indices);

  SparseSize size() const { return size_; }

  /// `scratch` has room for the longest row.
  std::span<SparseEntry> read(std::int64_t row, SparseEntry* scratch) const;

  /// Writes rows with their zeros, in `type`, which is no narrower than the values'.
  void expand(std::int64_t first, std::int64_t count, DataType type, void* out) const;

 private:
  template <class Visit>
  decltype(auto) with_arrays(Visit visit) const;

  AnyView values_;
  SparseIndices indices_;
  SparseSize size_;
};

/// The 16 lanes of a canonical sum.
using LaneSums = std::array<double, canonical_lanes>;

/// Adds them up in the canonical order.
inline double add_lanes(const LaneSums& sums) {
  LaneSums lanes = sums;
  for (int apart = canonical_lanes / 2; apart > 0; apart /= 2) {
    for (int lane = 0; lane < apart; ++lane) lanes[lane] += lanes[lane + apart];
  }
  return lanes[0];
}

/// Gives the values that scaling the whole row would.
std::span<SparseEntry> scale_to_unit_length(std::span<SparseEntry> row, std::int64_t features,
                                            DataType type);

}  // namespace tilemeans::detail
