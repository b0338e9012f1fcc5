// Greedy k-means++ draws a few candidates in proportion to weight x squared distance, and keeps the
// one that lowers the inertia most. The batched form does that for many seeds in one round, passes
// over a candidate that would share its rows with a better one, and lets a sample of the rows, the
// *jury*, tell the gains.

#include "src/algorithms/seeding/seeding.hpp"

#include <algorithm>
#include <numbers>
#include <utility>

#include "src/algorithms/shared_steps.hpp"
#include "src/backend/smallest_keys.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {
namespace {

/// A draw of this many rows tells the rows' total mass well enough to size a jury.
constexpr std::int64_t telling_draw = 64;
constexpr std::int64_t jurors_per_seed = 64;
/// The distances that all juries compute, in passes over the rows with k centroids.
constexpr double jury_passes = 1.75;
/// Where those do not buy a full jury, the best candidates are weighed again, for this share of
/// them.
constexpr double final_share = 0.55;
constexpr std::int64_t finalists_per_seed = 3;
/// With so few features, boxes make all rows as quick to ask as some.
constexpr std::int64_t few_features = 4;
constexpr std::int64_t most_seeds_per_round = 512;

/// 2 + floor(ln k), as in scikit-learn.
std::int64_t greedy_trials(std::int64_t k) {
  std::int64_t trials = 2;
  for (double power = std::numbers::e; power <= static_cast<double>(k); ++trials) {
    power *= std::numbers::e;
  }
  return trials;
}

struct RoundSize {
  std::int64_t seeds;
  std::int64_t candidates;
  std::int64_t jurors;
  std::int64_t finalists = 0;  ///< The best candidates, if a larger jury weighs them again.
  std::int64_t final_jurors = 0;
};

// Seeds of one round do not see each other, so they stay few beside those already there. A late
// seed serves few rows, so it takes a larger jury to tell its gain.
RoundSize round_size(SeedingMethod method, std::int64_t k, std::int64_t rows, std::int64_t seeds) {
  const std::int64_t trials = greedy_trials(k);
  if (method.init != Init::automatic) return {1, trials, rows};
  const std::int64_t wanted =
      std::min(std::clamp<std::int64_t>(seeds / 4, 1, most_seeds_per_round), k - seeds);
  if (method.candidates > 0) return {wanted, method.candidates, rows};
  const double distances = 2 * jury_passes * static_cast<double>(rows) *
                           static_cast<double>(seeds) / static_cast<double>(k);
  const auto jurors = [&](double share, std::int64_t candidates_per_seed) {
    const auto affordable = static_cast<std::int64_t>(share * distances) / candidates_per_seed;
    return std::min(rows,
                    std::max(method.smallest_jury, std::min(affordable, jurors_per_seed * seeds)));
  };
  const RoundSize once{wanted, wanted * trials, jurors(1, trials)};
  const RoundSize twice{wanted, wanted * trials, jurors(1 - final_share, trials),
                        wanted * finalists_per_seed, jurors(final_share, finalists_per_seed)};
  return twice.final_jurors > once.jurors * 5 / 4 ? twice : once;
}

}  // namespace

std::int64_t seeding_candidates(Init init, std::int64_t k, std::int64_t rows) {
  if (init == Init::random || k == 1) return 0;
  const std::int64_t fullest = std::min(k * 4 / 5, 4 * most_seeds_per_round);
  return std::min(rows, std::max(round_size({init}, k, rows, fullest).candidates, telling_draw));
}

Seeder::Seeder(const FitContext& fit, MovingCentroids seeds, SeedingMethod method,
               RandomStream random)
    : fit_(fit), scratch_(fit.scratch), seeds_(seeds), method_(method), random_(random) {
  fit.ladder.forget_seeds();
}

void Seeder::run_round(RunState& run) const {
  const NvtxRange range("tilemeans seeding");
  const RandomStream random = random_.child(run.seeding_rounds);
  const std::int64_t k = seeds_.count;
  std::int64_t added = 0;
  if (run.seeds == 0) {
    added = add_drawn_rows(method_.init == Init::random ? k : 1, random);
  } else if (method_.init != Init::random) {
    added = add_best_candidates(seeds_.view().slice(0, run.seeds), random);
  }

  // With no row left to draw, the rest repeat the first seed, and lose every tie to it.
  if (added == 0) {
    added = k - run.seeds;
    fit_.arrays.run(RepeatSeed{seeds_.values, seeds_.slice(run.seeds, added)});
  }
  run.seeds += added;
  ++run.seeding_rounds;
  if (run.seeds == k) fit_.ladder.forget_seeds();
}

std::span<const Ranked> Seeder::draw(std::int64_t count, Centroids seeds,
                                     RandomStream random) const {
  const std::span drawn(scratch_.ranked_rows, count);
  fit_.ladder.step([&](Passes& passes) {
    fit_.call.begin_pass(Phase::seeding, static_cast<double>(seeds.count),
                         static_cast<double>(seeds_.count), 0);
    passes.draw_rows(seeds, random, drawn);
  });
  merge_rankings(fit_.call.team, drawn);
  return drawn;
}

std::int64_t Seeder::add_drawn_rows(std::int64_t count, RandomStream random) const {
  const std::span<const Ranked> drawn = draw(count, {}, random);
  gather_rows(fit_, drawn, seeds_.values);
  fit_.arrays.run(CountDrawn{drawn.data(), count, &scratch_.scalars->seeds_added});
  return fit_.arrays.read(&scratch_.scalars->seeds_added);
}

std::int64_t Seeder::add_best_candidates(Centroids seeds, RandomStream random) const {
  Arrays& arrays = fit_.arrays;
  const std::int64_t rows = fit_.ladder.rows().total();
  RoundSize size = round_size(method_, seeds_.count, rows, seeds.count);
  if (seeds.features <= few_features) size = {size.seeds, size.candidates, rows};
  const std::int64_t count = std::min(size.candidates, fit_.ladder.job().candidates);
  const std::int64_t finalists = std::min(size.finalists, count);

  const std::span<const Ranked> drawn =
      draw(std::max(count, size.jurors < rows ? telling_draw : 0), seeds, random);
  arrays.run(SeatJury{drawn.data(), std::ssize(drawn), random, size.jurors, rows, scratch_.juries});
  Centroids candidates = rank_by_gain(drawn.first(count), seeds, scratch_.juries);
  if (finalists > 0) {
    arrays.run(SeatJury{drawn.data(), std::ssize(drawn), random, size.final_jurors, rows,
                        scratch_.juries + 1});
    arrays.run(KeepFinalists{drawn.data(), finalists, scratch_.ranking});
    arrays.copy(scratch_.ranked_rows, scratch_.ranking, finalists);
    candidates = rank_by_gain(drawn.first(finalists), seeds, scratch_.juries + 1);
  }
  const std::int64_t eligible = std::min(candidates.count, ceil_div<std::int64_t>(count, 2));
  // The work grows with the square of the places, and the first few usually hold enough seeds.
  const std::int64_t likely = std::min(eligible, size.seeds * 3 / 2 + 64);
  for (const auto& [first, end] : {std::pair(std::int64_t{0}, likely), {likely, eligible}}) {
    if (first == end) continue;
    arrays.run(
        FindOverlaps{scratch_.ranking, first, end, size.seeds, candidates, scratch_.verdicts});
  }
  arrays.run(AppendSeeds{scratch_.ranking, scratch_.verdicts, eligible, size.seeds, candidates,
                         seeds_[seeds.count], &scratch_.scalars->seeds_added});
  return arrays.read(&scratch_.scalars->seeds_added);
}

/// Returns the rows as candidates, and leaves their ranking in the scratch.
Centroids Seeder::rank_by_gain(std::span<const Ranked> drawn, Centroids seeds,
                               const Jury* jury) const {
  const Centroids candidates{scratch_.gathered, std::ssize(drawn), seeds.features};
  gather_rows(fit_, drawn, scratch_.gathered);
  fit_.ladder.step([&](Passes& passes) {
    fit_.call.begin_pass(Phase::seeding, static_cast<double>(seeds.count),
                         static_cast<double>(seeds_.count), 1);
    passes.sum_gains(seeds, candidates, jury, scratch_.gains);
  });
  fit_.call.team.reduce(std::span(scratch_.gains, candidates.count), Reduction::sum);
  fit_.arrays.run(
      KeyByGain{drawn.data(), scratch_.gains, jury, candidates.count, scratch_.ranking});
  fit_.arrays.sort(std::span(scratch_.ranking, candidates.count));
  return candidates;
}

}  // namespace tilemeans::detail
