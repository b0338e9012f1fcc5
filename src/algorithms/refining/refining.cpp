#include "src/algorithms/refining/refining.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/row_kernels.hpp"
#include "src/algorithms/placing.hpp"

namespace tilemeans::detail {
namespace {

using Fate = RefiningBuffers::Fate;

/// A smaller share of the inertia is kept, but does not prolong the search.
constexpr double least_gain = 1e-4;
/// After this many failures the obvious moves have been tried, and chance gets a say.
constexpr int careful_trials = 8;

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

RefiningBuffers::RefiningBuffers(Arena& arena, std::int64_t k)
    : neighbours(arena.take<std::int32_t>(k)),
      distances(arena.take<double>(k)),
      by_cost(arena.take<KeyedRow>(k)),
      fates(arena.take<Fate>(k)) {}

std::int64_t Refiner::first_moves() const { return ceil_div<std::int64_t>(recipe_.k, 16); }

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
  const std::int64_t rows = recipe_.training_rows;
  return refine.failures >=
         std::clamp<std::int64_t>(50'000'000 / rows / rows, careful_trials, 2000);
}

bool Refiner::is_hopeless(const RunState& run, double inertia, double gain, double best) {
  return run.iterations >= 3 && inertia - 32 * gain > best;
}

SeedingMethod Refiner::seeding(const RefineState& refine) const {
  const bool by_chance = refine.failures >= careful_trials && refine.failures % 2 == 1;
  return {.k = recipe_.k,
          .candidates = by_chance ? 1
                                  : std::max({careful_candidates, 8 * refine.moves,
                                              std::min<std::int64_t>(recipe_.k, 512)})};
}

void Refiner::start_trial(FitState& state, RandomStream random) {
  const std::int64_t k = recipe_.k;
  const Space space(call_.rows);
  const Centroids best{state.best_centroids.data(), k, space.features};
  const std::span<const double> weights = state.best_weights;
  if (ranked_restart_ != state.best_restart) rank_by_cost(best, weights);
  ranked_restart_ = state.best_restart;

  std::ranges::copy(state.best_centroids, state.centroids.begin());
  const std::int64_t failures = state.refine.failures;
  const bool by_chance = failures >= careful_trials;
  if (by_chance && random.below(2, 2) == 0) return nudge(state, random.child(3));

  // Neighbours often rank side by side, and taking away either is the same move.
  const std::int64_t start = by_chance ? random.below(k, 0) : 2 * failures;
  const std::int64_t moves = by_chance ? 1 + random.below(3, 1) : state.refine.moves;
  std::fill_n(at_.fates, k, Fate::stays);
  for (std::int64_t i = 0, left = moves; i < k && left > 0; ++i) {
    const std::int64_t c = at_.by_cost[(start + i) % k].row;
    const std::int64_t near = at_.neighbours[c];
    if (at_.fates[c] != Fate::stays || at_.fates[near] != Fate::stays) continue;
    at_.fates[c] = Fate::leaves;
    at_.fates[near] = Fate::absorbs;
    const double share = share_of(weights[c], weights[near]);
    space.move(&state.centroids[near * space.features], [&](std::int64_t f) {
      return best[near][f] + share * (best[c][f] - best[near][f]);
    });
    --left;
  }

  std::int64_t kept = 0;
  for (std::int64_t c = 0; c < k; ++c) {
    if (at_.fates[c] == Fate::leaves) continue;
    if (kept < c) {
      std::copy_n(&state.centroids[c * space.features], space.features,
                  &state.centroids[kept * space.features]);
    }
    ++kept;
  }
  state.run.seeds = kept;
}

/// Slides a centroid along the line to another, which hands a few rows over a border.
void Refiner::nudge(FitState& state, RandomStream random) const {
  const Space space(call_.rows);
  const Centroids best{state.best_centroids.data(), recipe_.k, space.features};
  const std::int64_t c = random.below(best.count, 0);
  const std::int64_t other = (c + 1 + random.below(best.count - 1, 1)) % best.count;
  const double apart = canonical_distance(best[c], best[other], best.features);
  const double step =
      apart > 0 ? (random.uniform(2) - 0.5) * std::sqrt(at_.distances[c] / apart) : 0;
  space.move(&state.centroids[c * space.features],
             [&](std::int64_t f) { return best[c][f] + step * (best[other][f] - best[c][f]); });
  state.run.seeds = best.count;
}

// Merging a cluster with its nearest neighbour raises the inertia by Ward's cost.
void Refiner::rank_by_cost(Centroids centroids, std::span<const double> weights) {
  std::fill_n(at_.distances, centroids.count, HUGE_VAL);
  std::fill_n(at_.neighbours, centroids.count, 0);
  find_neighbours(centroids, 0, centroids.count);
  for (std::int64_t c = 0; c < centroids.count; ++c) {
    const double other = weights[at_.neighbours[c]];
    at_.by_cost[c] = {share_of(weights[c], other) * other * at_.distances[c], c};
  }
  std::sort(at_.by_cost, at_.by_cost + centroids.count);
}

void Refiner::note(std::int64_t centroid, std::int64_t other, double distance) const {
  const auto index = static_cast<std::int32_t>(other);
  if (!is_nearer(distance, index, at_.distances[centroid], at_.neighbours[centroid])) return;
  at_.distances[centroid] = distance;
  at_.neighbours[centroid] = index;
}

// A back end would find each centroid nearest to itself, so it labels one half by the other.
void Refiner::find_neighbours(Centroids all, std::int64_t first, std::int64_t count) {
  if (count > 512) {
    const std::int64_t half = count / 2;
    find_across(all, first, half, first + half, count - half);
    find_across(all, first + half, count - half, first, half);
    find_neighbours(all, first, half);
    find_neighbours(all, first + half, count - half);
    return;
  }
  const auto distance = row_kernels(DataType::float64).distance;
  for (std::int64_t a = first; a < first + count; ++a) {
    for (std::int64_t b = first; b < a; ++b) {
      const double squared = distance(all[a], all[b], all.features);
      note(a, b, squared);
      note(b, a, squared);
    }
    call_.tick(0);
  }
}

void Refiner::find_across(Centroids all, std::int64_t first, std::int64_t count,
                          std::int64_t first_other, std::int64_t others) {
  stage_.use(std::make_unique<CentroidRows>(all.slice(first, count), call_.rows.type()), {0, count},
             {.task = Task::label, .k = others});
  ladder_.step([&](Backend& backend) {
    backend.label(all.slice(first_other, others), true,
                  [&](std::int64_t row, auto labels, auto distances) {
                    for (std::int64_t i = 0; i < std::ssize(labels); ++i)
                      note(first + row + i, first_other + labels[i], distances[i]);
                  });
  });
}

}  // namespace tilemeans::detail
