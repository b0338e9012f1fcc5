#include "src/algorithms/limits/size_limits.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {
namespace {

/// A row's distance from the mean of its cluster's other rows is 2 / size greater than that from
/// its centroid. Overdoing that for a while shakes rows out of shallow optima too.
constexpr double restlessness = 8;
constexpr int restless_iterations = 20;

// Of the cost.
constexpr double tolerated_gap = 1e-3;
constexpr double least_gain = 1e-4;
constexpr int most_idle_rounds = 8;
constexpr int most_final_rounds = 64;

/// Of a row's choices, when others are listed by price.
constexpr std::int64_t kept_choices = 5;
constexpr std::int64_t rows_between_polls = 1 << 16;

bool has(std::span<const Choice> choices, std::int32_t cluster) {
  return std::ranges::any_of(choices,
                             [&](const Choice& choice) { return choice.cluster == cluster; });
}

template <class T>
std::span<T> take_span(Arena& arena, std::int64_t count) {
  T* const values = arena.take<T>(count);
  return {values, values != nullptr ? static_cast<std::size_t>(count) : 0};
}

}  // namespace

SizeLimits::Tables::Tables(std::byte* memory, const FitSchedule& schedule)
    : arena(memory),
      choices{arena.take<Choice>(schedule.training_rows, schedule.listed + 1),
              schedule.training_rows, schedule.listed + 1},
      labels(take_span<std::int32_t>(arena, schedule.training_rows)),
      prices(take_span<double>(arena, schedule.k)),
      surcharges(take_span<double>(arena, schedule.k)),
      first(arena, schedule.training_rows, schedule.k, schedule.features),
      market(arena, schedule.training_rows, schedule.k, schedule.listed),
      running(take_membership(schedule.training_rows, schedule.k)),
      best(schedule.keeps_best() ? take_membership(schedule.training_rows, schedule.k)
                                 : Membership{}) {}

Membership SizeLimits::Tables::take_membership(std::int64_t rows, std::int64_t k) {
  return {take_span<double>(arena, rows), take_span<double>(arena, k)};
}

std::int64_t SizeLimits::bytes(const FitSchedule& schedule) {
  return schedule.has_limits() ? Tables(nullptr, schedule).arena.bytes() : 0;
}

SizeLimits::SizeLimits(Call& call, Ladder& ladder, RowSelector& selector,
                       const FitSchedule& schedule, FitState& state)
    : call_(call),
      ladder_(ladder),
      listed_(schedule.listed),
      range_{schedule.least_size, schedule.most_size},
      memory_(selector, bytes(schedule)),
      at_(memory_.data(), schedule) {
  state.membership = at_.running;
  state.best_membership = at_.best;
  state.least_size = range_.least;
  state.most_size = range_.most;
}

// A row pulls its centroid towards itself, which in a small cluster holds it there though it would
// be better off elsewhere. So at first rows take their own centroids to be farther than they are.
void SizeLimits::assign(Centroids centroids, const RunState& run, const Membership& kept) {
  take_up(centroids, run, kept);
  const double size = static_cast<double>(at_.labels.size()) / static_cast<double>(centroids.count);
  const double left = std::max(0.0, 1 - run.iterations / double{restless_iterations});
  list_by_distance(centroids);
  if (left > 0 && listed_ < centroids.count) explore(centroids, 8, RandomStream(run.iterations));
  clear_market(1 + left * restlessness / (size + restlessness));
}

// Lists by price prove an assignment, or show what it lacks.
void SizeLimits::settle(Centroids centroids, const RunState& run, const Membership& kept) {
  take_up(centroids, run, kept);
  list_by_distance(centroids);
  // Without this, prices drift apart, and the first lists by price all name the same few clusters.
  if (listed_ < centroids.count) explore(centroids, 32, RandomStream(0).child(1));
  double cost = clear_market(1);
  if (listed_ == centroids.count) return;
  double least_cost = 0;
  for (int round = 0, idle = 0; round < most_final_rounds && idle < most_idle_rounds; ++round) {
    keep_best_choices();
    list_by_price(centroids);
    least_cost = std::max(least_cost, bound_on_cost());
    if (cost - least_cost <= tolerated_gap * cost) return;
    explore(centroids, 32, RandomStream(round).child(0));
    const double before = std::exchange(cost, clear_market(1));
    idle = before - cost > least_gain * cost ? 0 : idle + 1;
  }
}

std::int64_t SizeLimits::keep(const RunState& run, const Membership& kept) const noexcept {
  std::int64_t moved = 0;
  for (std::size_t row = 0; row < at_.labels.size(); ++row) {
    moved += run.iterations == 0 || kept.labels[row] != at_.labels[row] ? 1 : 0;
    kept.labels[row] = at_.labels[row];
  }
  std::ranges::copy(at_.prices, kept.prices.begin());
  return moved;
}

void SizeLimits::take_up(Centroids centroids, const RunState& run, const Membership& kept) {
  ladder_.impose_labels(at_.labels.data());
  if (run.iterations == 0) {
    std::ranges::fill(at_.prices, 0);
    FirstAssignment(call_, ladder_, centroids, range_, at_.first, at_.labels).run();
    return;
  }
  std::ranges::transform(kept.labels, at_.labels.begin(),
                         [](double label) { return static_cast<std::int32_t>(label); });
  std::ranges::copy(kept.prices, at_.prices.begin());
}

/// Calls take(row, its distance from the centroid that its label names).
template <class Take>
void SizeLimits::measure_labels(Centroids centroids, Take take) {
  const auto take_all = [&](std::int64_t first, auto /*labels*/, auto distances) {
    for (const double distance : distances) take(first++, distance);
  };
  ladder_.step([&](Passes& passes) {
    passes.label(centroids, {.sink = std::cref(take_all), .sink_takes_distances = true});
  });
}

/// Fills each row's choices from `first_place` on with listed clusters that it does not have yet.
void SizeLimits::list_into(std::int64_t first_place, Centroids centroids, const double* prices) {
  const auto take = [&](std::int64_t row, std::span<const Neighbour> lists) {
    for (; !lists.empty(); ++row, lists = lists.subspan(listed_)) {
      const std::span<Choice> choices = at_.choices[row];
      auto next = choices.begin() + first_place;
      for (const auto [cost, cluster] : lists.first(listed_)) {
        if (next == choices.end() || has(choices.first(first_place), cluster)) continue;
        *next++ = {prices != nullptr ? std::max(cost - prices[cluster], 0.0) : cost, cluster};
      }
      std::fill(next, choices.end(), Choice{HUGE_VAL, choices.front().cluster});
    }
  };
  ladder_.step([&](Passes& passes) { passes.list_nearest(centroids, prices, std::cref(take)); });
}

void SizeLimits::list_by_distance(Centroids centroids) {
  measure_labels(centroids, [&](std::int64_t row, double distance) {
    at_.choices[row].front() = {distance, at_.labels[row]};
  });
  list_into(1, centroids, nullptr);
}

void SizeLimits::list_by_price(Centroids centroids) {
  const double lowest = std::ranges::min(at_.prices);
  std::ranges::transform(at_.prices, at_.surcharges.begin(),
                         [&](double price) { return price - lowest; });
  list_into(kept_choices, centroids, at_.surcharges.data());
}

/// Puts each row's own cluster first, and then the cheapest of its other choices, on which the
/// prices rest.
void SizeLimits::keep_best_choices() {
  for (std::int64_t row = 0; row < at_.choices.rows; ++row) {
    if (row % rows_between_polls == 0) call_.tick(0);
    const std::span<Choice> choices = at_.choices[row];
    const auto rank = [&](const Choice& choice) {
      const double cost = choice.distance + at_.prices[choice.cluster];
      return choice.cluster == at_.labels[row] && cost < HUGE_VAL ? -HUGE_VAL : cost;
    };
    for (auto place = choices.begin(); place < choices.begin() + kept_choices; ++place)
      std::iter_swap(place, std::ranges::min_element(place, choices.end(), {}, rank));
  }
}

// Equal rows list the same clusters, and a cluster that is on no list may get any price. So some
// rows trade their last choice for a random one.
void SizeLimits::explore(Centroids centroids, std::int64_t rows_per_cluster, RandomStream random) {
  const std::int64_t among = std::max(at_.choices.rows / rows_per_cluster, centroids.count);
  for (std::int64_t row = 0; row < at_.choices.rows; ++row) {
    const std::int64_t drawn = random.below(among, row);
    if (drawn < centroids.count) at_.labels[row] = static_cast<std::int32_t>(drawn);
  }
  measure_labels(centroids, [&](std::int64_t row, double distance) {
    if (!has(at_.choices[row], at_.labels[row]))
      at_.choices[row].back() = {distance, at_.labels[row]};
  });
}

/// After lists by price. No assignment costs less than all rows pay at best, less the most that the
/// clusters can take in.
double SizeLimits::bound_on_cost() const {
  double bound = 0;
  for (std::int64_t row = 0; row < at_.choices.rows; ++row) {
    const Choice& cheapest = at_.choices.cheapest(row, at_.prices);
    bound += cheapest.distance + at_.prices[cheapest.cluster];
  }
  for (const double price : at_.prices)
    bound -= price * static_cast<double>(price > 0 ? range_.most : range_.least);
  return bound;
}

/// Rows take their own centroids to be `own_factor` times as far as they are. Returns the cost.
double SizeLimits::clear_market(double own_factor) {
  const NvtxRange range("tilemeans market");
  for (std::int64_t row = 0; row < at_.choices.rows; ++row)
    at_.choices[row][0].distance *= own_factor;
  Market::clear(at_.choices, range_, at_.market, [this] { call_.tick(0); }, at_.prices, at_.labels);
  double cost = 0;
  for (std::int64_t row = 0; row < at_.choices.rows; ++row)
    cost += at_.choices.distance(row, at_.labels[row]);
  return cost;
}

}  // namespace tilemeans::detail
