#pragma once

#include <array>
#include <cstdint>
#include <functional>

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
  labels_and_distances,  ///< The distances go to the workspace's.
  lower_distances,       ///< Lowers the workspace's distances; the labels mean nothing.
  gains,                 ///< For `add_gains`.
};

/// Queues the kernels that find a chunk's nearest centroids, by the plan's method:
///
///   select groups by the history > screen them > judge the scores > re-check > choose
///
/// A step takes the chunks in order, and its caller waits for the stream before the next step.
class Search {
 public:
  /// `between_pages` is called whenever a further page has been loaded.
  Search(const Job& job, const GpuPlan& plan, const GpuWorkspace& device, const GpuHostTables& host,
         HostMemory& host_memory, Session& session, std::function<void()> between_pages = {});

  void begin(Centroids centroids, Goal goal);
  void forget_centroids() { pages_.forget(); }

  /// Returns where on the device the labels will be.
  const std::int32_t* nearest(const Chunk& chunk);

  /// Adds to the workspace's gains, given its distances. The candidates are at most one page.
  void add_gains(const Chunk& chunk, double unit);

  /// The pairs of this step that the device's counters leave out.
  double unpruned_pairs() const { return unpruned_pairs_; }

 private:
  void search_page(const Chunk& chunk, std::int32_t* labels, const double* ceilings);
  void search_by_boxes(const Chunk& chunk, std::int32_t* labels);
  Decisions decisions_for(const Chunk& chunk, std::int32_t* labels, const double* ceilings) const;
  Recheck narrow_down(const Chunk& chunk, const Decisions& decisions);
  void screen(const Chunk& chunk, const SegmentWork& work);
  void screen_with_cublas(const HalfBits* rows, const SegmentWork& work);
  bool needs_preparing(const Chunk& chunk);
  std::int64_t prepared_offset(const Chunk& chunk) const {
    return plan_.keeps_prepared ? chunk.first : 0;
  }

  const GpuPlan& plan_;
  const GpuWorkspace& device_;
  Session& session_;
  const OwnedStream& stream_;
  std::function<void()> between_pages_;
  std::int32_t padded_features_;
  std::int64_t row_count_;
  CentroidPages pages_;

  Goal goal_ = Goal::labels;
  std::int64_t prepared_end_ = 0;  ///< Rows before this one are prepared, in the present frame.
  double unpruned_pairs_ = 0;
  std::array<std::int32_t, max_segments> list_sizes_{};
};

}  // namespace tilemeans::detail
