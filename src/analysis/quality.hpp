#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include <tilemeans/sweep.hpp>

#include "src/base/host_memory.hpp"
#include "src/base/thread_pool.hpp"
#include "src/data/row_store.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {

struct QualityTask {
  const Rows& rows;
  std::int64_t k;
  std::int64_t silhouette_rows;
  std::uint64_t seed;
};

struct QualityContext {
  HostMemory& memory;
  std::int64_t budget;  ///< At least `least_quality_bytes`.
  ThreadPool& pool;
  std::filesystem::path spill_directory;
  /// Called often on the calling thread, with how far the work is from 0 to 1. It may throw.
  std::function<void(double fraction)> poll;
};

/// O(k x features).
std::int64_t least_quality_bytes(const QualityTask& task);

/// Scores `labels`, an `int32_t` below k for each row. Every sum has one order, that of the rows,
/// so the result does not depend on `context`.
Quality score_labels(const QualityTask& task, const RowStore& labels,
                     const QualityContext& context);

}  // namespace tilemeans::detail
