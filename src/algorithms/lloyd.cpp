#include "src/algorithms/lloyd.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/common/canonical.hpp"
#include "src/algorithms/labelling.hpp"
#include "src/core/exact_sum.hpp"
#include "src/monitor/nvtx_range.hpp"

namespace tilemeans::detail {

LloydBuffers::LloydBuffers(Arena& arena, const Job& job)
    : sums{job.sums, job.k, arena.take<Limb>(job.k, job.sums.record_limbs()),
           arena.take<std::uint8_t>(job.k)},
      farthest(arena.take<KeyedRow>(job.k)),
      shifts(arena.take<double>(job.k)),
      explained(arena.take<double>(job.k)),
      gains(arena.take<double>(job.k)),
      row_scratch(arena.take<std::byte>(job.scratch_bytes_per_row)),
      row(arena.take<double>(job.features)) {}

Lloyd::Lloyd(Call& call, Ladder& ladder, const LloydBuffers& buffers, std::span<double> centroids,
             TotalScatter total)
    : call_(call),
      ladder_(ladder),
      buffers_(buffers),
      sums_(buffers.sums),
      values_(centroids),
      centroids_{centroids.data(), sums_.count, call.rows.features()},
      total_(total) {
  std::fill_n(sums_.touched, sums_.count, 1);
  ladder.forget_centroids();
}

Iteration Lloyd::iterate(int iterations_done, int max_iter, bool& centroids_are_torn) {
  const NvtxRange range("tilemeans iteration");
  const std::int64_t k = sums_.count;
  Iteration result;
  std::span<const KeyedRow> targets;
  ladder_.step([&](Backend& backend) {
    call_.begin_pass(Phase::iterating, iterations_done, max_iter, 1);
    const AssignmentCounts counts = backend.sum_clusters(centroids_, sums_);
    const double pairs = static_cast<double>(call_.rows.count()) * static_cast<double>(k);
    result.rows_changed = counts.rows_changed;
    result.skipped_share = std::max(0.0, 1 - counts.pairs_scored / pairs);
    result.empty_clusters = 0;
    for (std::int64_t c = 0; c < k; ++c) result.empty_clusters += is_empty(c) ? 1 : 0;
    targets = farthest_rows(backend, result.empty_clusters);
  });

  centroids_are_torn = true;  // Relocating reads rows, and a `RowSource` may throw.
  const std::int64_t per_task = ceil_div<std::int64_t>(16384, centroids_.features);
  call_.pool.run(ceil_div(k, per_task), call_.pool.threads(), [&](std::int64_t task, int) {
    for (std::int64_t c = task * per_task; c < std::min(k, (task + 1) * per_task); ++c)
      move_to_mean(c);
  });
  relocate(targets);
  centroids_are_torn = false;

  result.shift = std::accumulate(buffers_.shifts, buffers_.shifts + k, 0.0);
  if (!total_.mean.empty()) {
    const double explained = std::accumulate(buffers_.explained, buffers_.explained + k, 0.0);
    result.inertia = std::max(
        0.0, total_.scatter - explained + std::accumulate(buffers_.gains, buffers_.gains + k, 0.0));
  }
  return result;
}

bool Lloyd::is_empty(std::int64_t cluster) const {
  // Weights are not negative, so neither is any limb of their sum.
  const Limb* weight = sums_.record(cluster) + sums_.layout.weight_offset();
  return std::all_of(weight, weight + sums_.layout.weight.limbs,
                     [](Limb limb) { return limb == 0; });
}

std::span<const KeyedRow> Lloyd::farthest_rows(Backend& backend, std::int64_t count) {
  if (count == 0) return {};
  SmallestKeys farthest({buffers_.farthest, static_cast<std::size_t>(count)});
  backend.label(centroids_, true,
                [&](std::int64_t first, auto /*labels*/, std::span<const double> distances) {
                  for_each_weight(call_.rows, first, std::ssize(distances),
                                  [&](std::int64_t row, double weight) {
                                    if (weight > 0 && distances[row - first] > 0)
                                      farthest.offer({-distances[row - first], row});
                                  });
                });
  return farthest.sorted();
}

// With m a cluster's mean and w its weight, its rows' scatter about any point p is their scatter
// about m plus w |m - p|^2. The inertia follows from that, for p the data's mean and the centroid
// before and after the move. A centroid rounded to float32 is too coarse to stand in for m.
void Lloyd::move_to_mean(std::int64_t cluster) {
  buffers_.shifts[cluster] = 0;
  buffers_.gains[cluster] = 0;
  if (std::exchange(sums_.touched[cluster], 0) == 0) return;
  buffers_.explained[cluster] = 0;
  if (is_empty(cluster)) return;

  const SumLayout& layout = sums_.layout;
  const Limb* record = sums_.record(cluster);
  const LimbView weight{record + layout.weight_offset(), 1, layout.weight};
  double* const centroid = values_.data() + cluster * layout.features;
  double shift = 0;
  double explained = 0;
  double gain = 0;
  const bool wants_inertia = !total_.mean.empty();
  const double mass = wants_inertia ? rounded(weight) : 0;
  const auto square = [](double value) { return value * value; };
  for (std::int64_t f = 0; f < layout.features; ++f) {
    const LimbView sum{record + f, layout.features, layout.values};
    const double moved = rounded_quotient(sum, weight, call_.rows.type());
    shift += square(moved - centroid[f]);
    if (wants_inertia) {
      const double mean = call_.rows.type() == DataType::float64 ? moved : rounded(sum) / mass;
      explained += square(mean - total_.mean[f]) - square(mean - moved);
      gain += square(mean - centroid[f]) - square(mean - moved);
    }
    centroid[f] = moved;
  }
  buffers_.shifts[cluster] = shift;
  buffers_.explained[cluster] = mass * explained;
  buffers_.gains[cluster] = mass * gain;
}

/// Empty clusters, in index order, move onto the rows that were farthest from their centroids.
void Lloyd::relocate(std::span<const KeyedRow> targets) {
  const std::int64_t features = centroids_.features;
  std::int64_t cluster = 0;
  for (const KeyedRow& target : targets) {
    while (!is_empty(cluster)) ++cluster;
    call_.rows.copy_row(target.row, buffers_.row_scratch, buffers_.row);
    buffers_.shifts[cluster] = canonical_distance(buffers_.row, centroids_[cluster], features);
    std::copy_n(buffers_.row, features, values_.data() + cluster * features);
    ++cluster;
  }
}

}  // namespace tilemeans::detail
