#pragma once

// What several algorithms do, over the rows of all ranks. A fit that has ranks keeps its arrays on
// the host, so they may follow handles.

#include <cstdint>
#include <functional>
#include <span>

#include "src/algorithms/fit_context.hpp"

namespace tilemeans::detail {

/// Each cluster's exact sums over all ranks.
class ClusterTotals {
 public:
  /// Every cluster starts as touched.
  ClusterTotals(const FitContext& fit, std::int64_t count);

  /// Assigns the selected rows, and adds to the scalars' counts. The pass is `worth` of the
  /// iterations, after `done`.
  void assign(Centroids centroids, double done, double worth) const;
  void touch_all() const;

  const ClusterSums& sums() const { return all_; }

 private:
  void exchange() const;

  const FitContext& fit_;
  ClusterSums own_;
  ClusterSums all_;
};

/// Waits for the scalars, whose counts become those of all ranks.
Scalars read_scalars(const FitContext& fit);

/// Of the distances between so many rows and centroids, those that were never computed.
double skipped_share(const PassCounts& counts, std::int64_t rows, std::int64_t k);

/// `partial` has room for a record from every `records_per_run`.
template <class Record>
void add_up(Arrays& arrays, const Record* records, std::int64_t count, Record* partial,
            Record* total) {
  if (count > records_per_run) {
    arrays.run(AddUp<Record>{records, count, records_per_run, partial});
    records = partial;
    count = ceil_div(count, records_per_run);
  }
  arrays.run(AddUp<Record>{records, count, count, total});
}

/// Widens the selected rows that are ranked in `wanted`, from whichever ranks hold them.
void gather_rows(const FitContext& fit, std::span<const Ranked> wanted, double* out);

/// The same in pieces that fit the scratch: calls use(first, rows) for each.
void gather_in_pieces(const FitContext& fit, std::span<const Ranked> wanted,
                      const std::function<void(std::int64_t, Centroids)>& use);

/// Carries out slides that are listed in host memory.
void slide_centroids(const FitContext& fit, std::span<const Slide> slides, const double* starts,
                     const double* ends, double* out);

/// Takes centroids in host memory to the space that is clustered, and puts them at `to`. If they
/// are there already, they are first rounded in the data's own units, as their model would hold
/// them.
void place_as_modelled(const FitContext& fit, std::span<const double> values, bool are_scaled,
                       double* to);

}  // namespace tilemeans::detail
