#include "src/plan/cpu_workspace.hpp"

#include "src/core/rows.hpp"

namespace tilemeans::detail {

WorkerBuffers::WorkerBuffers(Arena& arena, const Job& job, const CpuPlan& plan)
    : row_scratch(arena.take<std::byte>(plan.block_rows, job.scratch_bytes_per_row)) {
  if (job.candidates > 0) {
    seed_distances = arena.take<double>(plan.block_rows);
    gains = arena.take<std::uint64_t>(job.candidates);
  }
  const std::int64_t limbs = saturating_product(job.k, job.sums.record_limbs());
  if (job.task == Task::fit && plan.workers > 1 && limbs <= 32 << 10) {
    private_sums = arena.take<Limb>(limbs);
  }
}

SharedBuffers::SharedBuffers(Arena& arena, const Job& job, const CpuPlan& plan)
    : wave_labels(arena.take<std::int32_t>(plan.wave_blocks, plan.block_rows)),
      wave_distances(arena.take<double>(plan.wave_blocks * plan.block_rows,
                                        job.task == Task::transform ? job.k : 1)) {
  if (plan.caches_rows) {
    cached_rows =
        arena.take<std::byte>(job.rows, job.features * size_of(compute_type(job.stored_type)));
    if (job.weighted) cached_weights = arena.take<double>(job.rows);
  }
}

std::int64_t row_multiple(CpuMethod) { return 1; }

std::int64_t bound_groups(const Job& job, const CpuPlan& plan) {
  const bool has_bounds = plan.method == CpuMethod::screen && plan.history != History::none;
  return has_bounds ? ceil_div(job.k, plan.group_size) : 0;
}

std::int64_t cpu_workspace_bytes(const Job& job, const CpuPlan& plan) {
  Arena shared;
  Arena worker;
  const SharedBuffers shared_buffers(shared, job, plan);
  const WorkerBuffers worker_buffers(worker, job, plan);
  return shared.bytes() + saturating_product(worker.bytes(), plan.workers);
}

std::int64_t cpu_peak_bytes(const Job& job, const CpuPlan& plan) {
  return cpu_workspace_bytes(job, plan);
}

}  // namespace tilemeans::detail
