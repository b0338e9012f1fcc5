#pragma once

// The contract between algorithms and a back end has two parts: `Passes` read the rows, and
// `Arrays` do all other work.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tilemeans/report.hpp>

#include "kernels/common/neighbours.hpp"
#include "src/backend/arrays.hpp"
#include "src/backend/job.hpp"
#include "src/base/exact_sum.hpp"
#include "src/base/host_memory.hpp"
#include "src/data/row_store.hpp"
#include "src/data/scan.hpp"

namespace tilemeans::detail {

/// What a back end works with. It keeps a copy; what that refers to outlives the back end.
struct BackendContext {
  const Rows& all_rows;  ///< The call's.
  const RowFacts& facts;
  HostMemory& host_memory;
  ThreadPool& pool;
  std::filesystem::path spill_directory;
  /// Called from any thread, at least every 0.2 s of work, with the rows that the pass has finished
  /// since the last call (0 is fine). It throws to end the pass; let that exception through.
  std::function<void(std::int64_t rows_done)> poll;
  /// Adds a warning to the report; repeats are dropped. For the calling thread only.
  std::function<void(const std::string&)> warn;
  /// In a job that `serves`, throws for a block of rows that cannot be used.
  std::function<void(const RowBlock&)> check{};
  /// Copies host bytes to a GPU after the work queued on a stream; complete on return.
  void (*write_to_device)(void* to, const void* from, std::int64_t bytes, Stream stream) = nullptr;
  /// Takes the outcome of a race between methods, fastest first. For the calling thread only.
  std::function<void(const std::vector<MethodRate>&)> report_race{};
};

/// Receives consecutive rows, in order, on the calling thread. Distances are canonical (squared),
/// and empty if they were not asked for.
using NearestSink = std::function<void(std::int64_t first_row, std::span<const std::int32_t> labels,
                                       std::span<const double> distances)>;

/// Receives consecutive whole rows of canonical (squared) distances to every centroid, in order, on
/// the calling thread. It may overwrite them.
using AllDistancesSink = std::function<void(std::int64_t first_row, std::span<double> distances)>;

/// Receives consecutive rows' sorted lists of `Job::listed` entries, in order, on the calling
/// thread.
using NeighbourSink = std::function<void(std::int64_t first_row, std::span<const Neighbour> lists)>;

/// What is wanted of each row's nearest centroid. Any part may be left out.
struct LabelOutputs {
  NearestSink sink{};
  bool sink_takes_distances = false;
  std::span<std::int64_t> sizes{};  ///< Overwritten, in host memory, as is the inertia.
  ExactSum* inertia = nullptr;
  DeviceLabels device_labels{};
};

/// The passes that algorithms are made of, over the rows that are selected.
///
/// A pass's outcome depends on its arguments and the rows alone. Whatever a back end remembers
/// (labels, bounds, distances, copies) only saves time, and it finds out which centroids moved by
/// comparing them with the last ones it saw. After any exception this object is destroyed.
///
/// Pointers are handles to the fit's `Arrays`, or to host memory in a call that has none. Rankings
/// number the rows of all ranks, and end in `Ranked::nobody()` if too few rows take part.
///
/// The methods that are not pure are for arrays in host memory, and work on any back end.
class Passes {
 public:
  Passes(const Passes&) = delete;
  Passes& operator=(const Passes&) = delete;
  virtual ~Passes() = default;

  /// Selects other rows of the same job, such as the next mini-batch. The job is `one_pass`.
  virtual void swap_rows(const Rows& rows) { rows_ = &rows; }

  /// Assigns each row to its nearest centroid, leaves that assignment's exact sums in `sums`, and
  /// adds to `counts`. Between calls on the same rows nobody else changes the limbs, so after the
  /// first it need only apply the rows that changed cluster. It sets `touched` for every record
  /// that it may have changed, and never clears it.
  virtual void sum_clusters(Centroids centroids, const ClusterSums& sums, PassCounts* counts) = 0;

  /// It may come between calls of `sum_clusters`, with the same centroids or others.
  virtual void label(Centroids centroids, const LabelOutputs& outputs);

  virtual void all_distances(Centroids centroids, const AllDistancesSink& sink) = 0;

  /// Finds each row's cheapest centroids. `prices` are null, or finite and not negative. They and
  /// the centroids are in host memory.
  virtual void list_nearest(Centroids centroids, const double* prices,
                            const NeighbourSink& sink) = 0;

  /// Unless these are null, `sum_clusters` and `label` take them for the rows' nearest centroids.
  /// They are in host memory, and the job lists.
  void impose_labels(const std::int32_t* labels) { imposed_labels_ = labels; }

  /// Ranks rows by `RowRanking` with their distances from the nearest seed, or 1 if there are no
  /// seeds. Until `forget_seeds`, each call's seeds begin with the last one's.
  virtual void draw_rows(Centroids seeds, RandomStream random, std::span<Ranked> drawn);

  /// Sets gains[c] to the sum of the jurors' `seeding_gain` for candidate c.
  virtual void sum_gains(Centroids seeds, Centroids candidates, const Jury* jury, Limb* gains);

  /// Ranks rows by their distance from the nearest centroid, farthest first.
  virtual void find_farthest_rows(Centroids centroids, std::span<Ranked> farthest);

  /// Widens the ranked rows to float64. Those that this rank does not hold become zeros.
  virtual void gather_rows(std::span<const Ranked> wanted, double* out);

  /// A hint that the next centroids have nothing to do with the last ones, as after a restart.
  virtual void forget_centroids() {}
  virtual void forget_seeds();

 protected:
  Passes(BackendContext context, const Rows& rows, const Job& job, bool seed_distances_on_disk);

  const BackendContext& context() const { return context_; }
  const Rows& rows() const { return *rows_; }
  const std::int32_t* imposed_labels() const { return imposed_labels_; }

  /// Calls lower(some seeds) for those that the rows' distances do not count yet.
  void count_seeds(Centroids seeds, const std::function<void(Centroids)>& lower);
  bool has_seed_distances() const { return seeds_counted_ > 0; }

  virtual void deliver_nearest(Centroids centroids, bool with_distances,
                               const NearestSink& sink) = 0;

  // `draw_rows` and `sum_gains` are built on these two, so a back end overrides one pair or both.

  /// Lowers each row's float64 in `distances` to its canonical distance from the nearest seed.
  virtual void lower_distances(Centroids seeds, RowStore& distances);
  virtual void weigh_candidates(Centroids candidates, const RowStore& distances, const Jury& jury,
                                Limb* gains);
  [[noreturn]] static void refuse() { throw LaunchFailure("this back end has no such pass"); }

 private:
  const RowStore& distances_to(Centroids seeds);

  BackendContext context_;
  const Rows* rows_;
  const std::int32_t* imposed_labels_ = nullptr;
  std::int64_t most_new_seeds_;
  bool seed_distances_on_disk_;
  std::optional<RowStore> seed_distances_;
  std::int64_t seeds_counted_ = 0;
};

}  // namespace tilemeans::detail
