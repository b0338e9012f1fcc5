#include "src/algorithms/lloyd/lloyd.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "kernels/cpu/row_kernels.hpp"
#include "src/algorithms/labelling.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {

UpdateBuffers::UpdateBuffers(Arena& arena, const Job& job, bool shared)
    : sums(arena, job, shared),
      ranking(arena.take<KeyedRow>(job.k)),
      shifts(arena.take<double>(job.k)),
      explained(arena.take<double>(job.k)),
      gains(arena.take<double>(job.k)),
      row_scratch(arena.take<std::byte>(job.scratch_bytes_per_row)),
      row(arena.take<double>(job.features)) {}

Lloyd::Lloyd(Call& call, Ladder& ladder, const UpdateBuffers& buffers, MovingCentroids centroids,
             TotalScatter total)
    : call_(call),
      ladder_(ladder),
      buffers_(buffers),
      space_(call.rows),
      moving_(centroids),
      centroids_(centroids.view()),
      totals_(buffers.sums, centroids_.count),
      total_(total) {
  ladder.forget_centroids();
}

Iteration Lloyd::iterate(int iterations_done, int max_iter, bool& centroids_are_torn) {
  const NvtxRange range("tilemeans iteration");
  const std::int64_t k = centroids_.count;
  const AssignmentCounts counts =
      totals_.assign(call_, ladder_, centroids_, iterations_done, max_iter, 1);
  const double pairs = static_cast<double>(ladder_.rows().total()) * static_cast<double>(k);
  Iteration result{.rows_changed = counts.rows_changed,
                   .skipped_share = std::max(0.0, 1 - counts.pairs_scored / pairs)};
  for (std::int64_t c = 0; c < k; ++c) result.empty_clusters += totals_.is_empty(c) ? 1 : 0;
  const std::span<const KeyedRow> targets = farthest_rows(result.empty_clusters);

  centroids_are_torn = true;  // Relocating reads rows, and a `RowSource` may throw.
  for_each_cluster(call_.pool, centroids_, [this](std::int64_t c) { move_to_mean(c); });
  relocate(targets);
  centroids_are_torn = false;

  result.shift = std::accumulate(buffers_.shifts, buffers_.shifts + k, 0.0);
  if (!total_.mean.empty()) {
    const double explained = std::accumulate(buffers_.explained, buffers_.explained + k, 0.0);
    gain_ = std::accumulate(buffers_.gains, buffers_.gains + k, 0.0);
    result.inertia = std::max(0.0, total_.scatter - explained + gain_);
  }
  return result;
}

std::span<const KeyedRow> Lloyd::farthest_rows(std::int64_t count) {
  if (count == 0) return {};
  const Rows& rows = ladder_.rows();
  std::optional<SmallestKeys> farthest;
  ladder_.step([&](Backend& backend) {
    SmallestKeys& keys = farthest.emplace(std::span(buffers_.ranking, count));
    backend.label(centroids_, true,
                  [&](std::int64_t first, auto /*labels*/, std::span<const double> distances) {
                    for_each_weight(rows, first, std::ssize(distances),
                                    [&](std::int64_t row, double weight) {
                                      if (weight > 0 && distances[row - first] > 0)
                                        keys.offer({-distances[row - first], rows.first() + row});
                                    });
                  });
  });
  return farthest.value().sorted(call_.team);
}

// With m a cluster's mean and w its weight, its rows' scatter about any point p is their scatter
// about m plus w |m - p|^2. The inertia follows from that, for p the data's mean and the centroid
// before and after the move. A centroid rounded to float32 is too coarse to stand in for m.
void Lloyd::move_to_mean(std::int64_t cluster) {
  buffers_.shifts[cluster] = 0;
  buffers_.gains[cluster] = 0;
  if (!totals_.take_change(cluster)) return;
  buffers_.explained[cluster] = 0;
  const double mass = moving_.weights[cluster] = totals_.mass(cluster);
  if (totals_.is_empty(cluster)) return;

  const LimbView weight = totals_.weight(cluster);
  const DataType type = space_.spherical ? DataType::float64 : space_.type;
  const UnitScale scale = space_.scale_of(
      [&](std::int64_t f) { return rounded_quotient(totals_.sum(cluster, f), weight, type); });
  const auto distance = row_kernels(DataType::float64).distance;
  const bool derives_inertia = !total_.mean.empty();
  double shift = 0;
  double explained = 0;
  double gain = 0;
  constexpr std::int64_t piece = 256;
  std::array<double, piece> moved;
  std::array<double, piece> mean;
  for (std::int64_t first = 0; first < space_.features; first += piece) {
    const std::int64_t size = std::min(piece, space_.features - first);
    double* const centroid = moving_[cluster] + first;
    rounded_quotients(totals_.sum(cluster, first), weight, type, std::span(moved).first(size),
                      mean.data(), derives_inertia);
    for (std::int64_t f = 0; space_.spherical && f < size; ++f)
      moved[f] = space_.place(scale, moved[f], centroid[f]);
    shift += distance(moved.data(), centroid, size);
    if (derives_inertia) {
      const double left = distance(mean.data(), moved.data(), size);
      explained += distance(mean.data(), &total_.mean[first], size) - left;
      gain += distance(mean.data(), centroid, size) - left;
    }
    std::copy_n(moved.begin(), size, centroid);
  }
  buffers_.shifts[cluster] = shift;
  buffers_.explained[cluster] = mass * explained;
  buffers_.gains[cluster] = mass * gain;
}

/// Empty clusters, in index order, move onto the rows that were farthest from their centroids.
void Lloyd::relocate(std::span<const KeyedRow> targets) {
  std::int64_t cluster = 0;
  for (const KeyedRow& target : targets) {
    while (!totals_.is_empty(cluster)) ++cluster;
    fetch_rows(call_, ladder_.rows(), {&target, 1}, buffers_.row_scratch, buffers_.row);
    buffers_.shifts[cluster] =
        canonical_distance(buffers_.row, centroids_[cluster], space_.features);
    std::copy_n(buffers_.row, space_.features, moving_[cluster]);
    ++cluster;
  }
}

}  // namespace tilemeans::detail
