#include "src/algorithms/fit_arrays.hpp"

#include <algorithm>

#include "src/base/team.hpp"

namespace tilemeans::detail {
namespace {

/// Of a GPU's allocations. The scratch follows the state in one.
constexpr std::int64_t device_alignment = 256;

MovingCentroids take_centroids(Arena& arena, std::int64_t count, std::int64_t features) {
  return {arena.take<double>(count, features), arena.take<double>(count), count, features};
}

std::int64_t rows_to_gather(const Job& job) {
  const std::int64_t few =
      std::clamp<std::int64_t>((1 << 15) / job.features, 1, ceil_div<std::int64_t>(job.k, 16));
  return std::max(job.candidates, few);
}

bool moves_single_clusters(const FitSchedule& schedule) {
  return schedule.parts > 0 || schedule.refines;
}

}  // namespace

StateArrays::StateArrays(std::byte* memory, const Job& job, const FitSchedule& schedule) {
  Arena arena(memory, 8);
  running = take_centroids(arena, job.k, job.features);
  best = take_centroids(arena, schedule.keeps_best() ? job.k : 0, job.features);
  coarse = {arena.take<double>(schedule.parts, job.features), running.weights, schedule.parts,
            job.features};
  if (schedule.has_batches()) {
    recalls = arena.take<Recall>(job.k);
    standings = arena.take<Standing>(job.k);
    pass_terms = arena.take<MoveTerms>(job.k);
    offsets =
        arena.take<float>(std::max(Offsets::kinds * job.k, 2 * rows_to_gather(job)), job.features);
  }
  bytes = round_up(arena.bytes(), device_alignment);
}

void StateArrays::show_in(FitState& state) const {
  const auto values_of = [](MovingCentroids centroids) {
    return std::span(centroids.values, centroids.count * centroids.features);
  };
  state.centroids = values_of(running);
  state.weights = std::span(running.weights, running.count);
  state.best_centroids = values_of(best);
  state.best_weights = std::span(best.weights, best.count);
  state.coarse = values_of(coarse);
  if (offsets == nullptr) return;
  state.batch_clusters = {reinterpret_cast<double*>(recalls), reinterpret_cast<double*>(offsets)};
  state.batch_offsets = {offsets, Offsets::kinds * state.centroids.size()};
}

ScratchArrays::ScratchArrays(std::byte* memory, const StateArrays& state, const Job& job,
                             const FitSchedule& schedule, bool has_ranks) {
  Arena arena(memory);
  const std::int64_t limbs = job.sums.record_limbs();
  const std::int64_t ranked = std::max(job.k, job.candidates);
  const std::int64_t runs = ceil_div(job.k, records_per_run);
  scalars = arena.take<Scalars>(1);
  data_mean = arena.take<double>(job.features);
  own_sums = {job.sums, job.k, arena.take<Limb>(job.k, limbs), arena.take<std::uint8_t>(job.k)};
  sums_of_all_ranks = has_ranks ? arena.take<Limb>(job.k, limbs) : own_sums.limbs;
  piece_records = has_ranks ? std::clamp<std::int64_t>(Team::piece_words / limbs, 1, job.k) : 0;
  piece = arena.take<Limb>(piece_records, limbs);
  terms = arena.take<MoveTerms>(job.k);
  partial_terms = arena.take<MoveTerms>(runs);
  partial_recalls = arena.take<Recall>(runs);
  total_recall = arena.take<Recall>(1);
  ranking = arena.take<Ranked>(ranked);
  ranked_rows = arena.take<Ranked>(ranked);
  verdicts = arena.take<std::uint8_t>(ranked);
  gathered_rows = rows_to_gather(job);
  gathered = schedule.has_batches() ? reinterpret_cast<double*>(state.offsets)
                                    : arena.take<double>(gathered_rows, job.features);
  gains = arena.take<Limb>(job.candidates);
  juries = arena.take<Jury>(2);
  slides = arena.take<Slide>(moves_single_clusters(schedule) ? job.k : 0);
  judged = arena.take<double>(schedule.judges_twice ? job.k : 0, job.features);
  bytes = round_up(arena.bytes(), device_alignment);
}

HostTables::HostTables(std::byte* memory, const Job& job, const FitSchedule& schedule) {
  Arena arena(memory);
  const std::int64_t k = moves_single_clusters(schedule) ? job.k : 0;
  nearest = arena.take<Ranked>(k);
  ranking = arena.take<Ranked>(k);
  numbers = arena.take<double>(k);
  slides = arena.take<Slide>(k);
  fates = arena.take<Fate>(k);
  sizes = arena.take<std::int64_t>(schedule.ends_with_lloyd() ? 0 : job.k);
  const std::int64_t parts = schedule.parts;
  part_starts = arena.take<std::int64_t>(parts > 0 ? parts + 1 : 0);
  part_filled = arena.take<std::int64_t>(parts);
  part_rows = arena.take<std::int64_t>(parts);
  part_weight_limbs = arena.take<Limb>(parts, job.sums.weight.limbs);
  part_claims = arena.take<double>(parts);
  part_scatters = arena.take<ExactSum>(parts);
  bytes = arena.bytes();
}

FitArrayBytes::FitArrayBytes(const Job& job, const FitSchedule& schedule, bool has_ranks) {
  const StateArrays counted(nullptr, job, schedule);
  state = counted.bytes;
  scratch = ScratchArrays(nullptr, counted, job, schedule, has_ranks).bytes;
  tables = HostTables(nullptr, job, schedule).bytes;
}

}  // namespace tilemeans::detail
