#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "kernels/cuda/kernels.hpp"
#include "src/backend/cuda/centroid_pages.hpp"
#include "src/backend/cuda/session.hpp"

namespace tilemeans::detail {

/// Consecutive rows on the device.
struct Chunk {
  DeviceRows rows;
  const double* weights = nullptr;  ///< Null if every row weighs 1, or the step needs no weights.
  std::int64_t first = 0;
};

enum class Goal {
  labels,
  labels_and_distances,
  lower_distances,  ///< The labels mean nothing.
  gains,            ///< For `add_gains`.
};

/// Queues the kernels that find a chunk's nearest centroids, by the plan's method:
///
///   select groups by the history > screen them > judge the scores > re-check > choose
///
/// A pass takes the chunks in order.
class Search {
 public:
  Search(const Job& job, const GpuPlan& plan, const GpuWorkspace& device,
         const GpuTransferBuffers& transfer, const GpuHostTables& host, Session& session,
         Centroids frame_sample, const std::function<void(std::int64_t)>& poll);

  /// Kernels add to `counts` the pairs that only they know of.
  void begin(Centroids centroids, Goal goal, PassCounts* counts);
  void forget_centroids() { pages_.forget(); }

  /// Returns where on the device the labels will be. The chunk's `distances` are written or lowered
  /// if that is the goal, and may be overwritten if not.
  const std::int32_t* nearest(const Chunk& chunk, double* distances);

  /// `distances` are the jurors', and 0 for other rows. The candidates are at most one page.
  void add_gains(const Chunk& chunk, const double* distances, const Jury* jury, Limb* gains);

  /// The pairs since the last call that the kernels have not counted.
  Limb take_uncounted_pairs() { return std::exchange(uncounted_pairs_, 0); }

 private:
  void search_page(const Chunk& chunk, std::int32_t* labels, const double* ceilings);
  void search_by_boxes(const Chunk& chunk, std::int32_t* labels);
  Decisions decisions_for(const Chunk& chunk, std::int32_t* labels, const double* ceilings) const;
  Recheck narrow_down(const Chunk& chunk, const Decisions& decisions);
  void screen(const Chunk& chunk, const SegmentWork& work);
  void screen_with_cublas(const HalfBits* rows, const SegmentWork& work);
  LaunchLimits launch_limits() const;
  void pace(const Chunk& chunk) const;
  bool needs_preparing(const Chunk& chunk);
  std::int64_t prepared_offset(const Chunk& chunk) const {
    return plan_.keeps_prepared ? chunk.first : 0;
  }

  const GpuPlan& plan_;
  const GpuWorkspace& device_;
  const GpuTransferBuffers& transfer_;
  Session& session_;
  const OwnedStream& stream_;
  const std::function<void(std::int64_t)>& poll_;
  std::int32_t padded_features_;
  std::int64_t row_count_;
  CentroidPages pages_;

  Goal goal_ = Goal::labels;
  std::int64_t prepared_end_ = 0;  ///< Rows before this one are prepared, in the present frame.
  PassCounts* counts_ = nullptr;
  Limb uncounted_pairs_ = 0;
};

}  // namespace tilemeans::detail
