#include "src/algorithms/refining/refining.hpp"

#include <algorithm>
#include <cmath>

#include "src/algorithms/shared_steps.hpp"

namespace tilemeans::detail {
namespace {

using Fate = HostTables::Fate;

/// A smaller share of the inertia is kept, but does not prolong the search.
constexpr double least_gain = 1e-4;
/// After this many failures the obvious moves have been tried, and chance gets a say.
constexpr int careful_trials = 8;
/// A single seed is looked for with more care than seeding takes.
constexpr std::int64_t careful_candidates = 32;

/// Centroids as rows of the type that they are exact in.
class CentroidRows final : public RowSource {
 public:
  CentroidRows(Centroids centroids, DataType type) : centroids_(centroids), type_(type) {}

  std::int64_t rows() const override { return centroids_.count; }
  std::int64_t features() const override { return centroids_.features; }
  DataType data_type() const override { return type_; }
  void read(std::int64_t first_row, std::int64_t count, void* values) override {
    with_compute_type(type_, [&]<class Row>(Row) {
      std::copy(centroids_[first_row], centroids_[first_row + count], static_cast<Row*>(values));
    });
  }

 private:
  Centroids centroids_;
  DataType type_;
};

/// The share of two clusters' weight that the first has.
double share_of(double weight, double other) { return weight > 0 ? 1 / (1 + other / weight) : 0; }

}  // namespace

std::int64_t Refiner::first_moves() const { return ceil_div<std::int64_t>(fit_.schedule.k, 16); }

void Refiner::end_trial(RefineState& refine, double gain) {
  if (gain >= least_gain) {
    refine.failures = 0;
  } else if (refine.moves > 1) {
    refine.moves /= 2;
  } else {
    ++refine.failures;
  }
}

// With few rows trials cost little, and optima differ by single rows that only chance finds.
bool Refiner::is_last_trial(const RefineState& refine) const {
  const std::int64_t rows = fit_.schedule.training_rows;
  const std::int64_t most =
      fit_.options.refine ? 2000 : std::min<std::int64_t>(6 * fit_.schedule.k, 60);
  return refine.failures >=
         std::clamp<std::int64_t>(50'000'000 / rows / rows, careful_trials, most);
}

bool Refiner::is_hopeless(const RunState& run, double inertia, double gain, double best) {
  return run.iterations >= 3 && inertia - 32 * gain > best;
}

SeedingMethod Refiner::seeding(const RefineState& refine) const {
  const bool by_chance = refine.failures >= careful_trials && refine.failures % 2 == 1;
  return {.candidates = by_chance ? 1
                                  : std::max({careful_candidates, 8 * refine.moves,
                                              std::min<std::int64_t>(fit_.schedule.k, 512)})};
}

void Refiner::start_trial(FitState& state, RandomStream random) {
  if (ranked_restart_ != state.best_restart) rank_by_cost(state);
  ranked_restart_ = state.best_restart;

  const std::int64_t failures = state.refine.failures;
  if (failures < careful_trials) {
    // Neighbours often rank side by side, and taking away either is the same move.
    merge_neighbours(state, 2 * failures, state.refine.moves);
  } else if (random.below(2, 2) == 0) {
    nudge(state, random.child(3));
  } else {
    merge_neighbours(state, random.below(fit_.schedule.k, 0), 1 + random.below(3, 1));
  }
}

void Refiner::merge_neighbours(FitState& state, std::int64_t first_rank, std::int64_t moves) const {
  const auto k = static_cast<std::int32_t>(fit_.schedule.k);
  const std::span<const double> weights = state.best_weights;
  Slide* const slides = tables_.slides;
  std::fill_n(tables_.fates, k, Fate::stays);
  for (std::int32_t c = 0; c < k; ++c) slides[c] = {.to = c, .from = c};
  for (std::int64_t i = 0; i < k && moves > 0; ++i) {
    const std::int64_t c = tables_.ranking[(first_rank + i) % k].index;
    const std::int64_t near = tables_.nearest[c].index;
    if (tables_.fates[c] != Fate::stays || tables_.fates[near] != Fate::stays) continue;
    tables_.fates[c] = Fate::leaves;
    tables_.fates[near] = Fate::absorbs;
    slides[near].toward = static_cast<std::int32_t>(c);
    slides[near].share = share_of(weights[c], weights[near]);
    --moves;
  }

  std::int32_t kept = 0;
  for (std::int32_t c = 0; c < k; ++c) {
    if (tables_.fates[c] == Fate::leaves) continue;
    slides[kept] = slides[c];
    slides[kept].to = kept;
    ++kept;
  }
  const double* const best = fit_.state.best.values;
  slide_centroids(fit_, std::span(slides, kept), best, best, fit_.state.running.values);
  state.run.seeds = kept;
}

/// Slides a centroid along the line to another, which hands a few rows over a border.
void Refiner::nudge(FitState& state, RandomStream random) const {
  const Centroids best = fit_.state.best.view();
  const Centroids on_host{state.best_centroids.data(), best.count, best.features};
  const auto c = static_cast<std::int32_t>(random.below(best.count, 0));
  const auto other =
      static_cast<std::int32_t>((c + 1 + random.below(best.count - 1, 1)) % best.count);
  const double apart = canonical_distance(on_host[c], on_host[other], best.features);
  const Slide slide{
      c, c, other,
      apart > 0 ? (random.uniform(2) - 0.5) * std::sqrt(tables_.nearest[c].key / apart) : 0};
  fit_.arrays.copy(fit_.state.running.values, best.values, best.count * best.features);
  slide_centroids(fit_, {&slide, 1}, best.values, best.values, fit_.state.running.values);
  state.run.seeds = best.count;
}

// Merging a cluster with its nearest neighbour raises the inertia by Ward's cost.
void Refiner::rank_by_cost(const FitState& state) {
  const Centroids best = fit_.state.best.view();
  fit_.ladder.catch_up();  // The trials of this best model read it on the host.
  fit_.arrays.run(FindNeighbours{best, neighbour_run, fit_.scratch.ranking});
  fit_.arrays.read(std::span(tables_.nearest, best.count), fit_.scratch.ranking);
  find_far_neighbours({state.best_centroids.data(), best.count, best.features}, 0, best.count);
  for (std::int64_t c = 0; c < best.count; ++c) {
    const double other = state.best_weights[tables_.nearest[c].index];
    tables_.ranking[c] = {share_of(state.best_weights[c], other) * other * tables_.nearest[c].key,
                          c};
  }
  std::sort(tables_.ranking, tables_.ranking + best.count);
}

// A pass would find each centroid nearest to itself, so it labels one half of the runs by the
// other.
void Refiner::find_far_neighbours(Centroids on_host, std::int64_t first, std::int64_t count) {
  if (count <= neighbour_run) return;
  const std::int64_t half = ceil_div(count, neighbour_run) / 2 * neighbour_run;
  find_across(on_host, first, half, first + half, count - half);
  find_across(on_host, first + half, count - half, first, half);
  find_far_neighbours(on_host, first, half);
  find_far_neighbours(on_host, first + half, count - half);
}

void Refiner::find_across(Centroids on_host, std::int64_t first, std::int64_t count,
                          std::int64_t first_other, std::int64_t others) {
  fit_.selector.select(std::make_unique<CentroidRows>(on_host.slice(first, count), fit_.space.type),
                       {0, count}, {.task = Task::label, .k = others});
  const NearestSink note = [&](std::int64_t row, auto labels, auto distances) {
    for (std::int64_t i = 0; i < std::ssize(labels); ++i) {
      Ranked& nearest = tables_.nearest[first + row + i];
      nearest = std::min(nearest, {distances[i], first_other + labels[i]});
    }
  };
  fit_.ladder.step([&](Passes& passes) {
    passes.label(fit_.state.best.view().slice(first_other, others),
                 {.sink = note, .sink_takes_distances = true});
  });
}

}  // namespace tilemeans::detail
