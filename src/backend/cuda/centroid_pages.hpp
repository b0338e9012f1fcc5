#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/cuda/screen_bounds.hpp"
#include "src/backend/centroids.hpp"
#include "src/backend/cuda/frame.hpp"
#include "src/backend/cuda/plan/gpu_workspace.hpp"
#include "src/backend/cuda/resources.hpp"

namespace tilemeans::detail {

/// Puts a step's centroids on the device, a page at a time, in the forms that the plan's method
/// reads: cut into groups, rounded or boxed, and compared with the last step's.
class CentroidPages {
 public:
  CentroidPages(const Job& job, const GpuPlan& plan, const GpuWorkspace& device,
                const GpuHostTables& host, HostMemory& host_memory, const OwnedStream& stream);

  /// `centroids` must stay valid until the next call. `remember` says that the step will leave a
  /// history for them.
  void begin(Centroids centroids, bool remember);

  /// Makes the next step start without a history, and with new groups.
  void forget() { remembers_ = false; }

  std::int64_t page_count() const { return ceil_div(all_.count, plan_.page_centroids); }

  /// Free if that page is loaded; otherwise it first waits for the kernels that read the old one.
  void load(std::int64_t page);

  // Of the step.
  const BoundModel& bounds() const { return bounds_; }
  bool has_new_frame() const { return has_new_frame_; }
  /// Whether this step leaves a history, and whether it starts from one.
  bool writes_history() const { return remembers_ && plan_.keeps_history; }
  bool reads_history() const { return continues_ && plan_.keeps_history; }

  // Of the loaded page.
  std::int32_t first() const { return static_cast<std::int32_t>(loaded_ * plan_.page_centroids); }
  std::int32_t size() const { return static_cast<std::int32_t>(page_.count); }
  int groups() const { return groups_; }
  std::span<const Segment> segments() const {
    return std::span(segments_).first(reads_history() ? 2 * groups_ : groups_);
  }
  /// Whether float32 holds the page and the frame's scale exactly.
  bool fits_float() const { return fits_float_; }

 private:
  void measure_motion();
  void upload_values();
  std::int32_t cut_into_groups();
  std::int32_t append_moved(std::int32_t position);
  void upload_boxes();
  void round(std::int32_t positions);

  const Job& job_;
  const GpuPlan& plan_;
  const GpuWorkspace& device_;
  const GpuHostTables& host_;
  HostMemory& host_memory_;
  const OwnedStream& stream_;

  Frame frame_;
  BoundModel bounds_{};
  Centroids all_{};
  bool has_new_frame_ = false;
  bool remembers_ = false;
  bool continues_ = false;  ///< From the last step's centroids, whose order still stands.

  std::int64_t loaded_ = -1;
  Centroids page_{};
  int groups_ = 0;
  bool fits_float_ = false;
  std::array<Segment, max_segments> segments_{};
  std::array<GroupMotion, max_groups> group_motions_{};
};

}  // namespace tilemeans::detail
