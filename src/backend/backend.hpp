#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "src/backend/centroids.hpp"
#include "src/backend/cluster_sums.hpp"
#include "src/base/host_memory.hpp"
#include "src/base/thread_pool.hpp"
#include "src/data/row_store.hpp"
#include "src/data/rows.hpp"
#include "src/data/scan.hpp"

namespace tilemeans::detail {

/// What a back end works with. It keeps a copy; what that refers to outlives the back end.
struct BackendContext {
  const Rows& rows;
  const RowFacts& facts;
  HostMemory& host_memory;
  ThreadPool& pool;
  std::filesystem::path spill_directory;
  /// Called from any thread, at least every 0.2 s of work, with the rows that the pass has finished
  /// since the last call (0 is fine). It throws to end the pass; let that exception through.
  std::function<void(std::int64_t rows_done)> poll;
  /// Adds a warning to the report; repeats are dropped. For the calling thread only.
  std::function<void(const std::string&)> warn;
};

struct AssignmentCounts {
  std::int64_t rows_changed = 0;
  double pairs_scored = 0;  ///< Row-centroid pairs computed at any precision.
};

/// Receives consecutive rows, in order, on the calling thread. Distances are canonical (squared),
/// and empty if they were not asked for.
using NearestSink = std::function<void(std::int64_t first_row, std::span<const std::int32_t> labels,
                                       std::span<const double> distances)>;

/// Receives consecutive whole rows of canonical (squared) distances to every centroid, in order, on
/// the calling thread. It may overwrite them.
using AllDistancesSink = std::function<void(std::int64_t first_row, std::span<double> distances)>;

/// The steps that the algorithms are made of; each is one pass over the rows.
///
/// A step's outcome depends on its arguments and the rows alone. Whatever a back end remembers
/// (labels, bounds, copies) only saves time, and it finds out which centroids moved by comparing
/// them with the last ones it saw. After any exception the back end is destroyed, and another one
/// redoes the step.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Assigns each row to its nearest centroid and leaves that assignment's exact sums in `sums`.
  /// Between calls on one back end nobody else changes the limbs, so after the first call it need
  /// only apply the rows that changed cluster. It sets `touched` for every record that it may have
  /// changed, and never clears it.
  virtual AssignmentCounts sum_clusters(Centroids centroids, const ClusterSums& sums) = 0;

  /// Delivers each row's nearest centroid. It may come between calls of `sum_clusters`, with the
  /// same centroids or others, and leaves `sums` alone.
  virtual void label(Centroids centroids, bool with_distances, const NearestSink& sink) = 0;

  /// Lowers each row's float64 in `distances` (+infinity at first) to its canonical distance from
  /// the nearest of `seeds`.
  virtual void lower_distances(Centroids seeds, RowStore& distances) = 0;

  /// Sets gains[c] to the sum over rows of `seeding_gain` for candidate c. `distances` are finite.
  virtual void sum_gains(Centroids candidates, const RowStore& distances, double unit,
                         std::span<std::uint64_t> gains) = 0;

  virtual void all_distances(Centroids centroids, const AllDistancesSink& sink) = 0;

  /// A hint that the next centroids have nothing to do with the last ones, as after a restart.
  virtual void forget_centroids() {}
};

}  // namespace tilemeans::detail
