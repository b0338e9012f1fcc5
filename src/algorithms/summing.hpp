#pragma once

// The steps that every algorithm takes over the rows of all ranks.

#include <cstdint>
#include <span>

#include "src/backend/smallest_keys.hpp"
#include "src/base/arena.hpp"
#include "src/base/exact_sum.hpp"
#include "src/runtime/ladder.hpp"

namespace tilemeans::detail {

struct SumBuffers {
  SumBuffers(Arena& arena, const Job& job, bool shared);

  ClusterSums own;     ///< The back end's.
  Limb* of_all_ranks;  ///< The same limbs, unless there are other ranks.
  std::int64_t piece_records;
  Limb* piece;  ///< What one exchange carries.
};

/// Each cluster's exact sums over all ranks.
class ClusterTotals {
 public:
  ClusterTotals(const SumBuffers& buffers, std::int64_t count);

  /// Assigns the ladder's rows. The pass is `worth` of the iterations, after `done` of `total`.
  AssignmentCounts assign(Call& call, Ladder& ladder, Centroids centroids, double done,
                          double total, double worth);

  /// Whether a cluster's sums may have changed since this was last asked.
  bool take_change(std::int64_t cluster) const {
    return std::exchange(all_.touched[cluster], 0) != 0;
  }

  /// Makes it seem so.
  void feign_change(std::int64_t cluster) const { all_.touched[cluster] = 1; }

  bool is_empty(std::int64_t cluster) const;
  /// Rounded, and finite.
  double mass(std::int64_t cluster) const;
  LimbView weight(std::int64_t cluster) const {
    return {all_.record(cluster) + all_.layout.weight_offset(), 1, all_.layout.weight};
  }
  LimbView sum(std::int64_t cluster, std::int64_t feature) const {
    return {all_.record(cluster) + feature, all_.layout.features, all_.layout.values};
  }

 private:
  void exchange(Team& team) const;

  const SumBuffers& buffers_;
  ClusterSums own_;
  ClusterSums all_;
};

/// Calls visit(cluster) for every cluster, on several threads if that pays.
void for_each_cluster(ThreadPool& pool, Centroids centroids,
                      const std::function<void(std::int64_t)>& visit);

/// Widens rows to float64 from whichever ranks hold them. `scratch` is what reading one needs.
void fetch_rows(Call& call, const Rows& rows, std::span<const KeyedRow> wanted, std::byte* scratch,
                double* out);

}  // namespace tilemeans::detail
