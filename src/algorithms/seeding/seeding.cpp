// Greedy k-means++ draws a few candidates in proportion to weight x squared distance, and keeps the
// one that lowers the inertia most. The batched form does that for many seeds in the same two
// passes, and passes over a candidate that would share its rows with a better one.

#include "src/algorithms/seeding/seeding.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <optional>

#include "kernels/cpu/row_kernels.hpp"
#include "src/algorithms/labelling.hpp"
#include "src/algorithms/summing.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {
namespace {

/// 2 + floor(ln k), as in scikit-learn.
std::int64_t trials_per_seed(std::int64_t k) {
  std::int64_t trials = 2;
  for (double power = std::numbers::e; power <= static_cast<double>(k); ++trials) {
    power *= std::numbers::e;
  }
  return trials;
}

/// Seeds of one batch do not see each other, so it stays small beside those already there.
std::int64_t batch_size(Init init, std::int64_t seeds) {
  return init == Init::automatic ? std::clamp<std::int64_t>(seeds / 4, 1, 512) : 1;
}

}  // namespace

std::int64_t seeding_candidates(Init init, std::int64_t k, std::int64_t rows) {
  if (init == Init::random || k == 1) return 0;
  const std::int64_t usual = batch_size(init, k * 4 / 5 + 1) * trials_per_seed(k);
  return std::min(rows, std::max(usual, careful_candidates));
}

SeedingBuffers::SeedingBuffers(Arena& arena, const Job& job)
    : drawn(arena.take<KeyedRow>(std::max(job.k, job.candidates))),
      row_scratch(arena.take<std::byte>(job.scratch_bytes_per_row)),
      candidates(arena.take<double>(job.candidates, job.features)),
      candidate_distances(arena.take<double>(job.candidates)),
      gains(arena.take<std::uint64_t>(job.candidates)),
      ranking(arena.take<std::int32_t>(job.candidates)) {}

void Seeder::run_round(std::span<double> seeds, RunState& run) {
  const NvtxRange range("tilemeans seeding");
  const std::int64_t k = method_.k;
  const std::int64_t features = call_.rows.features();
  const RandomStream random = random_.child(run.seeding_rounds);
  double* const out = seeds.data() + run.seeds * features;
  std::int64_t added = 0;
  if (run.seeds == 0) {
    const Draw draw = draw_rows(method_.init == Init::random ? k : 1, {}, random);
    fetch_rows(call_, ladder_.rows(), draw.rows, buffers_.row_scratch, out);
    added = std::ssize(draw.rows);
  } else if (method_.init != Init::random) {
    added = add_best_candidates({seeds.data(), run.seeds, features}, out, random);
  }

  // With no row left to draw, the rest repeat the first seed, and lose every tie to it.
  if (added == 0) {
    added = k - run.seeds;
    for (std::int64_t i = 0; i < added; ++i)
      std::copy_n(seeds.data(), features, out + i * features);
  }
  run.seeds += added;
  ++run.seeding_rounds;
  if (run.seeds == k) ladder_.drop_seed_distances();
}

std::int64_t Seeder::most_candidates() const {
  return seeding_candidates(method_.init, method_.k, ladder_.rows().total());
}

const RowStore& Seeder::distances_to(Centroids seeds, Backend& backend) {
  SeedDistances& known = ladder_.seed_distances();
  RowStore& distances = known.store.value();
  // After a resume all seeds are new, and no step may take more than a round's candidates.
  while (known.seeds_counted < seeds.count) {
    const std::int64_t size = std::min(most_candidates(), seeds.count - known.seeds_counted);
    backend.lower_distances(seeds.slice(known.seeds_counted, size), distances);
    known.seeds_counted += size;
  }
  return distances;
}

// Each row waits an exponential time at the rate of its mass, and the first to finish are drawn:
// that is sampling in proportion to mass without replacement, and needs no running sum.
Seeder::Draw Seeder::draw_rows(std::int64_t count, Centroids seeds, RandomStream random) {
  std::optional<SmallestKeys> soonest;
  double largest_mass = 0;
  ladder_.step([&](Backend& backend) {
    call_.begin_pass(Phase::seeding, static_cast<double>(seeds.count),
                     static_cast<double>(method_.k), 0);
    largest_mass =
        offer_own_rows(soonest.emplace(std::span(buffers_.drawn, count)),
                       seeds.count > 0 ? &distances_to(seeds, backend) : nullptr, random);
  });
  const std::span<KeyedRow> drawn = soonest.value().sorted(call_.team);
  std::ranges::sort(drawn, {}, &KeyedRow::row);
  return {drawn, call_.team.maximum(largest_mass)};
}

/// Returns the largest mass.
double Seeder::offer_own_rows(SmallestKeys& soonest, const RowStore* distances,
                              RandomStream random) {
  constexpr std::int64_t chunk = 2048;
  const Rows& rows = ladder_.rows();
  std::mutex mutex;
  double largest_mass = 0;
  const int workers = rows.count() < 8 * chunk ? 1 : call_.pool.threads();
  call_.pool.run(ceil_div(rows.count(), chunk), workers, [&](std::int64_t index, int) {
    const std::int64_t first = index * chunk;
    const std::int64_t size = std::min(chunk, rows.count() - first);
    std::array<double, chunk> scratch;
    const double* squared =
        distances != nullptr ? distances->load(first, size, scratch.data()) : nullptr;
    double largest = 0;
    for_each_weight(rows, first, size, [&](std::int64_t row, double weight) {
      const double mass = squared != nullptr ? squared[row - first] * weight : weight;
      largest = std::max(largest, mass);
      const double u = random.uniform(rows.first() + row);
      // The exponential is at least u, so most rows need no logarithm.
      if (mass > 0 && u <= 2 * soonest.limit() * mass)
        soonest.offer({exponential_from_uniform(u) / mass, rows.first() + row});
    });
    ladder_.poll(0);
    const std::scoped_lock lock(mutex);
    largest_mass = std::max(largest_mass, largest);
  });
  return largest_mass;
}

/// Finds each candidate's gain, and its distance from the seeds.
void Seeder::weigh(const Draw& draw, Centroids candidates, Centroids seeds) {
  const Rows& rows = ladder_.rows();
  const std::span gains(buffers_.gains, draw.rows.size());
  const std::span from_seeds(buffers_.candidate_distances, draw.rows.size());
  const double unit =
      std::min(0x1p62 / static_cast<double>(rows.total()) / draw.largest_mass, 0x1p1000);
  ladder_.step([&](Backend& backend) {
    const RowStore& distances = distances_to(seeds, backend);
    for (std::size_t c = 0; c < draw.rows.size(); ++c) {
      const std::int64_t row = draw.rows[c].row - rows.first();
      from_seeds[c] = row >= 0 && row < rows.count() ? *distances.load(row, 1, &from_seeds[c]) : 0;
    }
    call_.begin_pass(Phase::seeding, static_cast<double>(seeds.count),
                     static_cast<double>(method_.k), 1);
    backend.sum_gains(candidates, distances, unit, gains);
  });
  call_.team.join(from_seeds);
  call_.team.reduce(gains, Reduction::sum);
}

std::int64_t Seeder::add_best_candidates(Centroids seeds, double* out, RandomStream random) {
  const std::int64_t wanted =
      std::min(batch_size(method_.init, seeds.count), method_.k - seeds.count);
  const std::int64_t asked =
      method_.candidates > 0 ? method_.candidates : wanted * trials_per_seed(method_.k);
  const Draw draw = draw_rows(std::min(most_candidates(), asked), seeds, random);
  if (draw.rows.empty()) return 0;
  fetch_rows(call_, ladder_.rows(), draw.rows, buffers_.row_scratch, buffers_.candidates);
  const Centroids candidates{buffers_.candidates, std::ssize(draw.rows), seeds.features};
  weigh(draw, candidates, seeds);
  return accept(candidates, wanted, out);
}

std::int64_t Seeder::accept(Centroids candidates, std::int64_t wanted, double* out) {
  const std::span ranking(buffers_.ranking, candidates.count);
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::sort(ranking, [&](std::int32_t a, std::int32_t b) {
    return buffers_.gains[a] != buffers_.gains[b] ? buffers_.gains[a] > buffers_.gains[b] : a < b;
  });

  const auto distance = row_kernels(DataType::float64).distance;
  Centroids accepted{out, 0, candidates.features};
  for (const std::int32_t c : ranking.first(ceil_div<std::size_t>(ranking.size(), 2))) {
    bool overlaps = false;
    for (std::int64_t a = 0; a < accepted.count && !overlaps; ++a) {
      overlaps = distance(candidates[c], accepted[a], candidates.features) <
                 buffers_.candidate_distances[c];
    }
    call_.tick(0);
    if (overlaps) continue;
    std::copy_n(candidates[c], candidates.features, out + accepted.count * candidates.features);
    if (++accepted.count == wanted) break;
  }
  return accepted.count;
}

}  // namespace tilemeans::detail
