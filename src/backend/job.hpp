#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <tilemeans/input.hpp>

#include "kernels/common/limbs.hpp"
#include "src/data/sparse_rows.hpp"

namespace tilemeans::detail {

struct ByteKernel;

enum class Task {
  fit,        ///< Every step but `all_distances`.
  label,      ///< `label` and `list_nearest` only.
  transform,  ///< `all_distances` only.
};

enum class RowPlace { host_view, device_view, source };

/// All that a planner knows of a job.
struct Job {
  Task task = Task::fit;
  std::int64_t rows = 0;
  std::int64_t features = 0;
  DataType stored_type = DataType::float32;
  RowPlace place = RowPlace::host_view;
  /// Whether the view is row-major, unpadded, in the compute type and not scaled.
  bool plain_view = true;
  bool packed_view = false;                ///< The same, but in any type, and scaled or not.
  bool scaled = false;                     ///< Or widened to float64.
  std::int64_t scratch_bytes_per_row = 0;  ///< For `Rows::read`.
  bool weighted = false;
  std::int64_t k = 0;
  /// The most rows that one round of seeding draws or weighs; 0 if there is no seeding.
  std::int64_t candidates = 0;
  std::int64_t listed = 0;  ///< The centroids that `list_nearest` finds for a row; 0 if not asked.
  SumLayout sums{};         ///< For `Task::fit`.
  int threads = 1;
  /// Whether nothing is worth keeping for another pass. Then `rows` is the most that there can be.
  bool one_pass = false;
  /// Whether few centroids will move after the first pass, so that later ones read few rows.
  bool settles_at_once = false;
  /// Whether every pass has the same centroids, and rows of any type and place that no scan has
  /// checked.
  bool serves = false;
  /// Whether the rows are the call's, or picked from them, and if picked, where the call's are.
  bool of_call = true;
  std::optional<RowPlace> picked_from{};
  /// Of the call's rows, if they are sparse. A GPU takes those for a source.
  std::optional<SparseSize> sparse{};

  friend bool operator==(const Job&, const Job&) = default;
};

/// Overrides with which tests and benchmarks force a path. Zero or empty leaves it to the planner.
struct Tuning {
  /// A `Plan::method`, or the CPU screen's first level: "prefix", "int8", "int16" or "folded". A
  /// back end ignores the names of the other's.
  std::string method{};
  std::string gpu_method{};  ///< The same for a GPU alone.
  std::int64_t row_tile = 0;
  std::int64_t centroid_tile = 0;
  bool no_pruning = false;
  bool gpu_for_small_jobs = false;  ///< Whether `Device::automatic` takes a GPU for any job.
  bool arrays_on_host = false;
  bool races_any_job = false;    ///< Whether a GPU's methods race, however short the job is.
  std::int32_t most_rivals = 0;  ///< On a row's pair list on a GPU.
  double bound_scale = 1;  ///< Multiplies the screens' error bounds, to show that they are needed.
  const ByteKernel* byte_kernel = nullptr;
  double long_fit_seconds = 10;
  int shares_per_gpu = 1;  ///< Lets one card stand for several of `Execution::devices`.
};

}  // namespace tilemeans::detail
