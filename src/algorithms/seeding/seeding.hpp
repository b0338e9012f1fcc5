#pragma once

#include <cstdint>
#include <span>

#include <tilemeans/fit.hpp>

#include "kernels/common/random.hpp"
#include "src/backend/smallest_keys.hpp"
#include "src/base/arena.hpp"
#include "src/model/checkpoint.hpp"
#include "src/runtime/ladder.hpp"

namespace tilemeans::detail {

/// Refining looks for a single seed with more care than seeding does.
inline constexpr std::int64_t careful_candidates = 32;

/// The most candidates that one round weighs; 0 for a method that weighs none.
std::int64_t seeding_candidates(Init init, std::int64_t k, std::int64_t rows);

struct SeedingBuffers {
  SeedingBuffers(Arena& arena, const Job& job);

  KeyedRow* drawn;  ///< Room for k rows, or the candidates if they are more.
  std::byte* row_scratch;
  double* candidates;
  double* candidate_distances;
  std::uint64_t* gains;
  std::int32_t* ranking;
};

struct SeedingMethod {
  Init init = Init::automatic;
  std::int64_t k = 0;
  /// The candidates for a whole round, as far as it has room; 0 is a few for each seed.
  std::int64_t candidates = 0;
};

/// Chooses seeds among the ladder's rows. They depend on those, the method and `random` alone.
class Seeder {
 public:
  Seeder(Call& call, Ladder& ladder, const SeedingBuffers& buffers, SeedingMethod method,
         RandomStream random)
      : call_(call), ladder_(ladder), buffers_(buffers), method_(method), random_(random) {}

  /// Appends at least one seed to the `run.seeds` in `seeds`. If it throws, `run` is unchanged.
  void run_round(std::span<double> seeds, RunState& run);

 private:
  struct Draw {
    std::span<KeyedRow> rows;
    double largest_mass = 0;
  };

  std::int64_t most_candidates() const;
  const RowStore& distances_to(Centroids seeds, Backend& backend);
  Draw draw_rows(std::int64_t count, Centroids seeds, RandomStream random);
  double offer_own_rows(SmallestKeys& soonest, const RowStore* distances, RandomStream random);
  void weigh(const Draw& draw, Centroids candidates, Centroids seeds);
  std::int64_t add_best_candidates(Centroids seeds, double* out, RandomStream random);
  std::int64_t accept(Centroids candidates, std::int64_t wanted, double* out);

  Call& call_;
  Ladder& ladder_;
  const SeedingBuffers& buffers_;
  SeedingMethod method_;
  RandomStream random_;
};

}  // namespace tilemeans::detail
