#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <tilemeans/report.hpp>

#include "src/backend/job.hpp"

namespace tilemeans::detail {

/// Of each buffer that rows pass through on their way to a GPU, unless one row is larger.
inline constexpr std::int64_t smallest_staging_bytes = 64 << 10;

/// The ways in which a GPU finds nearest centroids.
enum class GpuMethod {
  fused,   ///< A half-precision screen in one tensor-core kernel.
  cublas,  ///< The same screen as cuBLAS products and a reduction.
  direct,  ///< Differences in the rows' own precision.
  boxes,   ///< Bounding boxes over rows in spatial order, for few features.
};

inline constexpr std::array gpu_methods{GpuMethod::fused, GpuMethod::cublas, GpuMethod::direct,
                                        GpuMethod::boxes};

/// The name in `Plan::method` and `Tuning::method`.
std::string_view to_string(GpuMethod method);

constexpr bool is_screen(GpuMethod method) {
  return method == GpuMethod::fused || method == GpuMethod::cublas;
}

/// What planning needs to know of a GPU. The defaults describe a recent one.
struct GpuSpec {
  int ordinal = 0;
  int compute_capability = 90;
  int multiprocessors = 132;
  std::int64_t l2_bytes = std::int64_t{50} << 20;
  int single_to_double_ratio = 2;  ///< Of their speeds.
  std::array<bool, gpu_methods.size()> struck{};

  /// The terms of canonical distances that the card computes in half a second, at the least.
  std::int64_t terms_per_launch() const {
    return std::int64_t{multiprocessors} << (single_to_double_ratio > 4 ? 28 : 30);
  }

  void strike(GpuMethod method) { struck[static_cast<std::size_t>(method)] = true; }
  bool offers(GpuMethod method) const {
    return !struck[static_cast<std::size_t>(method)] &&
           (method != GpuMethod::fused || compute_capability >= 80);
  }
};

/// Where kernels find the rows.
enum class RowSupply {
  in_place,  ///< In the caller's device view.
  resident,  ///< In a copy that the first pass fills.
  chunked,   ///< In a buffer that each chunk is uploaded or converted into.
};

/// What stays on the GPU for a whole fit, whichever rows are selected.
struct Residents {
  std::int64_t array_bytes = 0;    ///< The fit's arrays; 0 if they are on the host.
  std::int64_t state_bytes = 0;    ///< Those of them that a snapshot holds.
  std::int64_t ranked = 0;         ///< The most entries that they sort.
  std::int64_t row_bytes = 0;      ///< A copy of all the call's rows, to pick from; or 0.
  std::int64_t staging_bytes = 0;  ///< Of each of two buffers, through which that copy is made.

  bool has_arrays() const { return array_bytes > 0; }

  friend bool operator==(const Residents&, const Residents&) = default;
};

/// The CUDA back end's layout for a job.
struct GpuPlan {
  /// Its host figures cover the back end's own buffers only.
  Plan summary{};
  Residents residents{};
  std::int64_t workspace_bytes = 0;  ///< On the device, beside the residents.
  std::int64_t transfer_bytes = 0;   ///< Pinned.

  GpuMethod method = GpuMethod::direct;
  RowSupply supply = RowSupply::chunked;
  std::int64_t chunk_rows = 1;      ///< Rows that go through the kernels together.
  std::int64_t staging_rows = 1;    ///< Rows in each of the two upload buffers.
  std::int64_t page_centroids = 1;  ///< Centroids on the device at once.
  int groups = 1;                   ///< The most groups that a page is cut into.
  std::int64_t score_rows = 0;      ///< The shape of a cuBLAS tile of scores.
  std::int64_t score_columns = 0;
  std::int64_t cublas_bytes = 0;

  // What stays on the device between passes.
  bool keeps_sums = false;       ///< Otherwise the host adds the rows up.
  bool keeps_row_state = false;  ///< Weights, and the labels that the sums stand for.
  bool keeps_prepared = false;   ///< The rows' half-precision copy, or their spatial order.
  bool keeps_history = false;    ///< Each row's last label and a bound on its distance.
  bool keeps_bounds = false;     ///< A lower bound for each row and group.

  bool orders_centroids = false;  ///< Whether neighbours are put in the same group or box.
  bool spills_labels = false;     ///< Without row state: whether the labels are on disk.
  bool seed_distances_on_disk = false;
  double bound_scale = 1;
};

/// The fastest plan within both budgets, or else the smallest plan, whose peaks are the minimums.
/// The fit's arrays are on the host. Pure, and compiled in builds without CUDA too.
GpuPlan plan_gpu(const Job& job, const GpuSpec& spec, std::int64_t device_budget,
                 std::int64_t host_budget, const Tuning& tuning);

/// The fastest plan within both budgets beside these residents, if there is one.
std::optional<GpuPlan> plan_gpu_beside(const Residents& residents, const Job& job,
                                       const GpuSpec& spec, std::int64_t device_budget,
                                       std::int64_t host_budget, const Tuning& tuning);

/// The job as kernels meet it: rows that are picked from a copy on the GPU are on the GPU.
Job as_met_on_gpu(Job job, const Residents& residents);

/// A known-answer job that reaches the kernels of a plan. Every plan has room for its own.
struct Probe {
  Probe(const Job& met, const GpuPlan& real);

  Job job;
  GpuPlan plan;
  bool converts;  ///< Whether the real plan converts rows on the device.
};

}  // namespace tilemeans::detail
