#include "src/backend/cpu/plan/cpu_workspace.hpp"

#include "src/backend/cpu/plan/screen_workspace.hpp"
#include "src/backend/cpu/plan/sparse_workspace.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {
namespace {

std::int64_t row_bytes(const Job& job) {
  return job.features * size_of(compute_type(job.stored_type));
}
std::int64_t blocks(const Job& job, const CpuPlan& plan) {
  return ceil_div(job.rows, plan.block_rows);
}

/// Levels of a quarter the size add a third, and each rounds up by less than one.
std::int64_t boxes(const CpuPlan& plan) { return plan.block_rows / leaf_rows * 4 / 3 + 16; }

template <class Buffers>
std::int64_t bytes_of(const Job& job, const CpuPlan& plan) {
  Arena arena;
  const Buffers counted(arena, job, plan);
  return arena.bytes();
}

template <class Shared, class PerWorker>
std::int64_t bytes_for_all_workers(const Job& job, const CpuPlan& plan) {
  return bytes_of<Shared>(job, plan) +
         saturating_product(bytes_of<PerWorker>(job, plan), plan.workers);
}

}  // namespace

WorkerBuffers::WorkerBuffers(Arena& arena, const Job& job, const CpuPlan& plan)
    : row_scratch(arena.take<std::byte>(
          plan.block_rows, plan.method == CpuMethod::sparse ? 8 : job.scratch_bytes_per_row)) {
  if (job.candidates > 0) {
    seed_distances = arena.take<double>(plan.block_rows);
    gains = arena.take<Limb>(job.candidates);
  }
  const std::int64_t limbs = saturating_product(job.k, job.sums.record_limbs());
  if (job.task == Task::fit && plan.workers > 1 && limbs <= 32 << 10) {
    private_sums = arena.take<Limb>(limbs);
  }
}

SharedBuffers::SharedBuffers(Arena& arena, const Job& job, const CpuPlan& plan)
    : wave_labels(arena.take<std::int32_t>(plan.wave_blocks, plan.block_rows)),
      wave_distances(arena.take<double>(plan.wave_blocks * plan.block_rows,
                                        job.task == Task::transform ? job.k : 1)),
      wave_lists(arena.take<Neighbour>(plan.wave_blocks * plan.block_rows, job.listed)) {
  if (plan.caches_rows) {
    cached_rows = arena.take<std::byte>(job.rows, row_bytes(job));
    if (job.weighted) cached_weights = arena.take<double>(job.rows);
  }
}

ExtentBuffers::ExtentBuffers(Arena& arena, const Job& job)
    : low(arena.take<double>(job.features)),
      high(arena.take<double>(job.features)),
      offsets(arena.take<double>(job.features)),
      sample(arena.take<double>(job.features)),
      row_scratch(arena.take<std::byte>(job.scratch_bytes_per_row)) {}

SortedRows::SortedRows(Arena& arena, const Job& job, const CpuPlan& plan)
    : columns(arena.take<std::byte>(plan.block_rows, row_bytes(job))),
      order(arena.take<std::uint32_t>(plan.block_rows)),
      wide_labels(job.k > most_packed_clusters ? arena.take<std::int32_t>(plan.block_rows)
                                               : nullptr),
      leaf_labels(arena.take<std::int32_t>(plan.block_rows / leaf_rows)),
      boxes(arena.take<double>(detail::boxes(plan), 2 * job.features)) {}

SharedBoxBuffers::SharedBoxBuffers(Arena& arena, const Job& job, const CpuPlan& plan)
    : extent(arena, job),
      sorted_blocks(arena.take<std::byte>(plan.keeps_prepared ? blocks(job, plan) : 0,
                                          sorted_block_bytes(job, plan))) {}

BoxBuffers::BoxBuffers(Arena& arena, const Job& job, const CpuPlan& plan)
    : sorted_block(arena.take<std::byte>(plan.keeps_prepared ? 0 : sorted_block_bytes(job, plan))),
      histograms(arena.take<std::uint32_t>(2, 4096)),
      half_sorted(arena.take<std::uint32_t>(plan.block_rows)),
      candidates(arena.take<std::int32_t>(most_centroids(job))),
      distances(arena.take<double>(job.candidates > 0 ? plan.block_rows : 0)),
      limits(arena.take<double>(boxes(plan))),
      heap(arena.take<Neighbour>(job.listed)) {}

std::int64_t sorted_block_bytes(const Job& job, const CpuPlan& plan) {
  return bytes_of<SortedRows>(job, plan);
}

std::int64_t block_history_bytes(const Job& job, const CpuPlan& plan) {
  return plan.block_rows * (8 + 2 * bound_groups(job, plan));
}

std::int64_t row_multiple(CpuMethod method) {
  return method == CpuMethod::screen  ? screen_row_multiple
         : method == CpuMethod::boxes ? leaf_rows
                                      : 1;
}

std::int64_t bound_groups(const Job& job, const CpuPlan& plan) {
  const bool has_bounds = plan.method == CpuMethod::screen && plan.history != History::none;
  return has_bounds ? ceil_div(job.k, plan.group_size) : 0;
}

std::int64_t cpu_workspace_bytes(const Job& job, const CpuPlan& plan) {
  const std::int64_t common = bytes_for_all_workers<SharedBuffers, WorkerBuffers>(job, plan);
  if (plan.method == CpuMethod::exact) return common;
  if (plan.method == CpuMethod::sparse)
    return common + bytes_for_all_workers<SharedSparseBuffers, SparseBuffers>(job, plan);
  return common + (plan.method == CpuMethod::screen
                       ? bytes_for_all_workers<SharedScreenBuffers, ScreenBuffers>(job, plan)
                       : bytes_for_all_workers<SharedBoxBuffers, BoxBuffers>(job, plan));
}

std::int64_t cpu_peak_bytes(const Job& job, const CpuPlan& plan) {
  const std::int64_t workspace = cpu_workspace_bytes(job, plan);
  if (bound_groups(job, plan) == 0) return workspace;
  const std::int64_t blocks_held = plan.history == History::in_memory ? blocks(job, plan) : 0;
  return workspace + saturating_product(blocks_held, block_history_bytes(job, plan));
}

}  // namespace tilemeans::detail
