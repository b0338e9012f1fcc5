#include "src/algorithms/summing.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace tilemeans::detail {

SumBuffers::SumBuffers(Arena& arena, const Job& job, bool shared)
    : own{job.sums, job.k, arena.take<Limb>(job.k, job.sums.record_limbs()),
          arena.take<std::uint8_t>(job.k)},
      of_all_ranks(shared ? arena.take<Limb>(job.k, job.sums.record_limbs()) : own.limbs),
      piece_records(
          shared ? std::clamp<std::int64_t>(Team::piece_words / job.sums.record_limbs(), 1, job.k)
                 : 0),
      piece(arena.take<Limb>(piece_records, job.sums.record_limbs())) {}

ClusterTotals::ClusterTotals(const SumBuffers& buffers, std::int64_t count)
    : buffers_(buffers),
      own_{buffers.own.layout, count, buffers.own.limbs, buffers.own.touched},
      all_{own_.layout, count, buffers.of_all_ranks, own_.touched} {
  std::fill_n(own_.touched, count, 1);
}

AssignmentCounts ClusterTotals::assign(Call& call, Ladder& ladder, Centroids centroids, double done,
                                       double total, double worth) {
  AssignmentCounts counts;
  ladder.step([&](Backend& backend) {
    call.begin_pass(Phase::iterating, done, total, worth);
    counts = backend.sum_clusters(centroids, own_);
  });
  if (call.team.alone()) return counts;

  exchange(call.team);
  std::array both{counts.rows_changed, static_cast<std::int64_t>(counts.pairs_scored)};
  call.team.reduce<std::int64_t>(both, Reduction::sum);
  return {both[0], static_cast<double>(both[1])};
}

/// Only the records that changed on some rank travel.
void ClusterTotals::exchange(Team& team) const {
  team.join(std::span(own_.touched, own_.count));
  const std::int64_t limbs = own_.layout.record_limbs();
  for (std::int64_t first = 0; first < own_.count;) {
    std::int64_t end = first;
    Limb* next = buffers_.piece;
    for (; end < own_.count && next < buffers_.piece + buffers_.piece_records * limbs; ++end) {
      if (own_.touched[end] != 0) next = std::copy_n(own_.record(end), limbs, next);
    }
    team.reduce(std::span(buffers_.piece, next), Reduction::sum);
    for (next = buffers_.piece; first < end; ++first) {
      if (own_.touched[first] == 0) continue;
      std::copy_n(next, limbs, all_.record(first));
      next += limbs;
    }
  }
}

bool ClusterTotals::is_empty(std::int64_t cluster) const {
  // Weights are not negative, so neither is any limb of their sum.
  const LimbView total = weight(cluster);
  return std::all_of(total.limbs, total.limbs + total.format.limbs,
                     [](Limb limb) { return limb == 0; });
}

double ClusterTotals::mass(std::int64_t cluster) const {
  return std::min(rounded(weight(cluster)), std::numeric_limits<double>::max());
}

void for_each_cluster(ThreadPool& pool, Centroids centroids,
                      const std::function<void(std::int64_t)>& visit) {
  const std::int64_t per_task = ceil_div<std::int64_t>(2048, centroids.features);
  pool.run(ceil_div(centroids.count, per_task), pool.threads(), [&](std::int64_t task, int) {
    const std::int64_t end = std::min(centroids.count, (task + 1) * per_task);
    for (std::int64_t cluster = task * per_task; cluster < end; ++cluster) visit(cluster);
  });
}

void fetch_rows(Call& call, const Rows& rows, std::span<const KeyedRow> wanted, std::byte* scratch,
                double* out) {
  const std::span all(out, wanted.size() * rows.features());
  for (const KeyedRow& entry : wanted) {
    if (const std::int64_t row = entry.row - rows.first(); row >= 0 && row < rows.count()) {
      rows.copy_row(row, scratch, out);
    } else {
      std::fill_n(out, rows.features(), 0.0);
    }
    out += rows.features();
    if (wanted.size() > 1) call.tick(0);
  }
  call.team.join(all);
}

}  // namespace tilemeans::detail
