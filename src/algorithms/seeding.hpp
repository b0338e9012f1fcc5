#pragma once

#include <cstdint>
#include <span>

#include <tilemeans/fit.hpp>

#include "src/algorithms/smallest_keys.hpp"
#include "src/core/arena.hpp"
#include "src/core/random.hpp"
#include "src/engine/ladder.hpp"
#include "src/model/checkpoint.hpp"

namespace tilemeans::detail {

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

/// Chooses seeds among the rows. They depend on the rows, k, the method and `random` alone.
class Seeder {
 public:
  Seeder(Call& call, Ladder& ladder, const SeedingBuffers& buffers, Init init, std::int64_t k,
         RandomStream random)
      : call_(call), ladder_(ladder), buffers_(buffers), init_(init), k_(k), random_(random) {}

  /// Appends at least one seed to the `run.seeds` in `seeds`. If it throws, `run` is unchanged.
  void run_round(std::span<double> seeds, RunState& run);

 private:
  struct Draw {
    std::span<KeyedRow> rows;
    double largest_mass = 0;
  };

  Draw draw_rows(std::int64_t count, const RowStore* distances, RandomStream random);
  void copy_rows(std::span<const KeyedRow> rows, double* out);
  std::int64_t add_best_candidates(Backend& backend, Centroids seeds, double* out,
                                   RandomStream random);
  std::int64_t accept(Centroids candidates, std::int64_t wanted, double* out);

  Call& call_;
  Ladder& ladder_;
  const SeedingBuffers& buffers_;
  Init init_;
  std::int64_t k_;
  RandomStream random_;
};

}  // namespace tilemeans::detail
