#include "src/backend/cpu/plan/cpu_workspace.hpp"

#include "src/backend/cpu/centroid_groups.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {
namespace {

std::int64_t most_centroids(const Job& job) { return std::max(job.k, job.candidates); }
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
    : row_scratch(arena.take<std::byte>(plan.block_rows, job.scratch_bytes_per_row)) {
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
                                        job.task == Task::transform ? job.k : 1)) {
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

GridRows::GridRows(Arena& arena, std::int64_t rows, std::int64_t features)
    : words(arena.take<Word>(rows, screen_words(features, 16))),
      norms(arena.take<std::int32_t>(rows)),
      margins(arena.take<float>(rows)),
      clipped(arena.take<bool>(rows)) {}

GridRows GridRows::from(std::int64_t first, std::int64_t words_per_row) const {
  GridRows rest = *this;
  rest.words += first * words_per_row;
  rest.norms += first;
  rest.margins += first;
  rest.clipped += first;
  return rest;
}

CentroidBuffers::CentroidBuffers(Arena& arena, const Job& job, const CpuPlan& plan) {
  const std::int64_t count = round_up<std::int64_t>(most_centroids(job), strip_centroids);
  words = arena.take<Word>(count, screen_words(job.features, 16));
  facts = arena.take<CentroidFacts>(count);
  previous = arena.take<double>(plan.history != History::none ? job.k : 0, job.features);
  order = arena.take<std::int32_t>(count);
  panels = arena.take<Word>(count, screen_words(job.features, 16));
  biases = arena.take<std::int32_t>(count);
  groups = arena.take<GroupFacts>(ceil_div<std::int64_t>(count, panel_centroids));
}

SharedScreenBuffers::SharedScreenBuffers(Arena& arena, const Job& job, const CpuPlan& plan)
    : extent(arena, job),
      centroids(arena, job, plan),
      trial_distances(arena.take<double>(most_centroids(job))),
      copy(arena, plan.keeps_prepared ? blocks(job, plan) * plan.block_rows : 0, job.features) {}

ScreenBuffers::ScreenBuffers(Arena& arena, const Job& job, const CpuPlan& plan)
    : rows(arena, plan.keeps_prepared ? 0 : plan.block_rows, job.features),
      shortlists(arena.take<Shortlist>(plan.block_rows)),
      uppers(arena.take<float>(plan.block_rows)),
      thresholds(arena.take<std::int32_t>(plan.block_rows)),
      best(arena.take<std::int32_t>(plan.block_rows)),
      reach(arena.take<Bound>(plan.block_rows)),
      own_moved(arena.take<Bound>(plan.block_rows)),
      least(arena.take<Bound>(plan.block_rows)),
      whole_group(arena.take<std::uint16_t>(plan.block_rows + screen_row_multiple)),
      movers_only(arena.take<std::uint16_t>(plan.block_rows + screen_row_multiple)),
      hits(arena.take<Hit>(hit_rows)),
      history(arena.take<std::byte>(
          plan.history == History::on_disk ? block_history_bytes(job, plan) : 0)) {}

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
      limits(arena.take<double>(boxes(plan))) {}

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
  return common + (plan.method == CpuMethod::screen
                       ? bytes_for_all_workers<SharedScreenBuffers, ScreenBuffers>(job, plan)
                       : bytes_for_all_workers<SharedBoxBuffers, BoxBuffers>(job, plan));
}

std::int64_t cpu_peak_bytes(const Job& job, const CpuPlan& plan) {
  const std::int64_t workspace = cpu_workspace_bytes(job, plan);
  if (bound_groups(job, plan) == 0) return workspace;
  const std::int64_t blocks_held = plan.history == History::in_memory ? blocks(job, plan) : 0;
  return workspace + grouping_bytes(job.k, job.features) +
         saturating_product(blocks_held, block_history_bytes(job, plan));
}

}  // namespace tilemeans::detail
