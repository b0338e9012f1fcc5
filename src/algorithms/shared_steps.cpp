#include "src/algorithms/shared_steps.hpp"

#include <algorithm>
#include <array>

#include "src/algorithms/job_setup.hpp"

namespace tilemeans::detail {

ClusterTotals::ClusterTotals(const FitContext& fit, std::int64_t count)
    : fit_(fit),
      own_{fit.whole.sums, count, fit.scratch.own_sums.limbs, fit.scratch.own_sums.touched},
      all_{own_.layout, count, fit.scratch.sums_of_all_ranks, own_.touched} {
  touch_all();
}

void ClusterTotals::touch_all() const { fit_.arrays.fill_bytes(own_.touched, 1, own_.count); }

void ClusterTotals::assign(Centroids centroids, double done, double worth) const {
  fit_.ladder.step([&](Passes& passes) {
    fit_.call.begin_pass(Phase::iterating, done, fit_.options.max_iter, worth);
    passes.sum_clusters(centroids, own_, &fit_.scratch.scalars->counts);
  });
  if (!fit_.call.team.alone()) exchange();
}

/// Only the records that changed on some rank travel.
void ClusterTotals::exchange() const {
  Team& team = fit_.call.team;
  team.fill_in(std::span(own_.touched, own_.count));
  const std::int64_t limbs = own_.layout.record_limbs();
  Limb* const piece = fit_.scratch.piece;
  for (std::int64_t first = 0; first < own_.count;) {
    std::int64_t end = first;
    Limb* next = piece;
    for (; end < own_.count && next < piece + fit_.scratch.piece_records * limbs; ++end) {
      if (own_.touched[end] != 0) next = std::copy_n(own_.record(end), limbs, next);
    }
    team.reduce(std::span(piece, next), Reduction::sum);
    for (next = piece; first < end; ++first) {
      if (own_.touched[first] == 0) continue;
      std::copy_n(next, limbs, all_.record(first));
      next += limbs;
    }
  }
}

Scalars read_scalars(const FitContext& fit) {
  Scalars scalars = fit.arrays.read(fit.scratch.scalars);
  std::array counts{scalars.counts.rows_changed, scalars.counts.pairs_scored};
  fit.call.team.reduce<Limb>(counts, Reduction::sum);
  scalars.counts = {counts[0], counts[1]};
  return scalars;
}

double skipped_share(const PassCounts& counts, std::int64_t rows, std::int64_t k) {
  const double pairs = static_cast<double>(rows) * static_cast<double>(k);
  return rows > 0 ? std::max(0.0, 1 - static_cast<double>(counts.pairs_scored) / pairs) : 0;
}

void gather_rows(const FitContext& fit, std::span<const Ranked> wanted, double* out) {
  fit.ladder.step([&](Passes& passes) { passes.gather_rows(wanted, out); });
  fit.call.team.fill_in(std::span(out, wanted.size() * fit.space.features));
}

void gather_in_pieces(const FitContext& fit, std::span<const Ranked> wanted,
                      const std::function<void(std::int64_t, Centroids)>& use) {
  const ScratchArrays& scratch = fit.scratch;
  for (std::int64_t first = 0; first < std::ssize(wanted); first += scratch.gathered_rows) {
    const std::int64_t count = std::min(scratch.gathered_rows, std::ssize(wanted) - first);
    gather_rows(fit, wanted.subspan(first, count), scratch.gathered);
    use(first, {scratch.gathered, count, fit.space.features});
  }
}

void slide_centroids(const FitContext& fit, std::span<const Slide> slides, const double* starts,
                     const double* ends, double* out) {
  if (slides.empty()) return;
  fit.arrays.write(fit.scratch.slides, slides.data(), std::ssize(slides));
  fit.arrays.run(
      SlideCentroids{fit.space, fit.scratch.slides, std::ssize(slides), starts, ends, out});
}

void place_as_modelled(const FitContext& fit, std::span<const double> values, bool are_scaled,
                       double* to) {
  const Scaling scaling = fit.call.rows.scaling();
  std::array<double, 4096> buffer;
  for (std::size_t first = 0; first < values.size(); first += buffer.size()) {
    const std::span piece(buffer.data(), std::min(buffer.size(), values.size() - first));
    std::copy_n(&values[first], piece.size(), piece.data());
    if (are_scaled) unscale_centroids(piece, fit.space.type, scaling, first);
    scale_centroids(piece, fit.space.type, scaling, first);
    fit.arrays.write(to + first, piece.data(), std::ssize(piece));
  }
}

}  // namespace tilemeans::detail
