#pragma once

// The CPU back end's buffers. Each constructor slices an `Arena`, which also sizes them.

#include <cstddef>
#include <cstdint>

#include "kernels/common/limbs.hpp"
#include "src/core/arena.hpp"
#include "src/plan/cpu_plan.hpp"

namespace tilemeans::detail {

/// One worker's buffers, whatever the method.
struct WorkerBuffers {
  WorkerBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  std::byte* row_scratch;
  double* seed_distances = nullptr;
  std::uint64_t* gains = nullptr;
  Limb* private_sums = nullptr;  ///< Only where sums are small, and threads would queue for them.
};

/// Buffers that all workers share, whatever the method.
struct SharedBuffers {
  SharedBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  std::int32_t* wave_labels;
  double* wave_distances;
  std::byte* cached_rows = nullptr;
  double* cached_weights = nullptr;
};

/// What a block's rows must be a multiple of.
std::int64_t row_multiple(CpuMethod method);

std::int64_t bound_groups(const Job& job, const CpuPlan& plan);

/// The one allocation that all buffers are cut from.
std::int64_t cpu_workspace_bytes(const Job& job, const CpuPlan& plan);

/// With the history and what is taken in passing.
std::int64_t cpu_peak_bytes(const Job& job, const CpuPlan& plan);

}  // namespace tilemeans::detail
