#include "src/backend/cpu/plan/sparse_workspace.hpp"

#include <algorithm>

namespace tilemeans::detail {
namespace {

/// A lane is as deep as the fullest, and a centroid that is half full is measured where it is.
std::int64_t layers_for(const Job& job, const CpuPlan& plan) {
  if (plan.indexed_values == 0) return 0;
  const std::int64_t centroids = most_centroids(job);
  return std::min(2 * plan.indexed_values / canonical_lanes + 4 * centroids,
                  centroids * ceil_div<std::int64_t>(job.features, 2 * canonical_lanes));
}

}  // namespace

SharedSparseBuffers::SharedSparseBuffers(Arena& arena, const Job& job, const CpuPlan& plan)
    : squared_lengths(arena.take<double>(most_centroids(job))),
      base_scores(arena.take<double>(most_centroids(job))),
      wide_lengths(job.task == Task::transform && is_wide_and_sparse(job)
                       ? arena.take<WideDistances::Squares>(job.k)
                       : nullptr),
      layer_ranges(arena.take<LayerRange>(most_centroids(job))),
      layer_room(layers_for(job, plan)),
      layer_values(arena.take<double>(layer_room, canonical_lanes)),
      layer_features(arena.take<std::int32_t>(layer_room, canonical_lanes)),
      postings(arena.take<Posting>(job.features)),
      // A posting that is a quarter full is stored whole.
      posting_room(std::min(4 * plan.indexed_values, most_centroids(job) * job.features)),
      posting_values(arena.take<double>(posting_room)),
      posting_centroids(arena.take<std::int32_t>(posting_room)),
      labels(plan.history == History::in_memory ? arena.take<std::int32_t>(job.rows) : nullptr) {}

SparseBuffers::SparseBuffers(Arena& arena, const Job& job, const CpuPlan& /*plan*/)
    : entries(arena.take<SparseEntry>(job.sparse->longest_row)),
      stops(arena.take<std::uint64_t>(job.sparse->longest_row)),
      scores(arena.take<double>(most_centroids(job))),
      places(arena.take<std::int32_t>(std::max(most_centroids(job), job.features))),
      whole_row(arena.take<double>(job.features)) {}

}  // namespace tilemeans::detail
