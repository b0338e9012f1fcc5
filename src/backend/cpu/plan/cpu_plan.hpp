#pragma once

#include <cstdint>

#include <tilemeans/report.hpp>

#include "src/backend/job.hpp"

namespace tilemeans::detail {

/// The ways in which the CPU finds nearest centroids.
enum class CpuMethod {
  exact,   ///< Every canonical distance; for a handful of centroids.
  screen,  ///< An integer screen, with bounds on groups of centroids.
  boxes,   ///< Bounding boxes over rows in spatial order, for few features.
  sparse,  ///< Products of non-zeros, for sparse rows.
};

/// The first level of the screen.
enum class FirstLevel {
  by_trial,
  prefix,  ///< Bytes for the leading principal axes, and for the length of the rest.
  bytes,
  grid,         ///< 16 bits, which is otherwise the second level.
  folded_grid,  ///< A finer one that does not cover the rows.
};

/// Where labels and bounds stay between passes.
enum class History { none, in_memory, on_disk };

/// The CPU back end's layout for a job.
struct CpuPlan {
  /// Its host figures cover the back end's own buffers only.
  Plan summary{};

  CpuMethod method = CpuMethod::exact;
  int workers = 1;
  std::int64_t block_rows = 1;   ///< Rows that a worker takes at once.
  std::int64_t wave_blocks = 1;  ///< Blocks finished together before a sink sees them.
  bool caches_rows = false;      ///< Rows that cannot be read in place are converted only once.
  bool keeps_prepared = false;   ///< The rows' integer copy, or their spatial order.
  History history = History::none;
  std::int64_t group_size = 64;  ///< Centroids that share a bound.
  FirstLevel first_level = FirstLevel::by_trial;
  bool has_trial = false;                   ///< Room to try the screen's choices on a few rows.
  bool has_bytes = false;                   ///< Room for a byte screen.
  const ByteKernel* byte_kernel = nullptr;  ///< Null is the best.
  std::int64_t indexed_values = 0;  ///< The centroids' non-zeros that `sparse` has room for.
  double bound_scale = 1;
  bool seed_distances_on_disk = false;
};

/// The fastest plan within the budget, or else the smallest plan, whose peak is the minimum. Pure.
CpuPlan plan_cpu(const Job& job, std::int64_t budget, bool may_spill, const Tuning& tuning);

}  // namespace tilemeans::detail
