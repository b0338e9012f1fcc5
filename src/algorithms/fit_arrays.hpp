#pragma once

// All that a fit keeps beside its rows and its passes' memory. Each struct cuts its arrays out of
// an arena, which also sizes them.

#include <cstdint>

#include "kernels/common/steps/steps.hpp"
#include "src/algorithms/fit_schedule.hpp"
#include "src/backend/job.hpp"
#include "src/base/arena.hpp"
#include "src/base/exact_sum.hpp"
#include "src/model/checkpoint.hpp"

namespace tilemeans::detail {

/// The arrays of the fit's state: what a snapshot or a checkpoint holds.
struct StateArrays {
  StateArrays(std::byte* memory, const Job& job, const FitSchedule& schedule);

  /// For a snapshot's arrays, which are in host memory.
  void show_in(FitState& state) const;

  MovingCentroids running;
  MovingCentroids best;    ///< Empty if there is only one restart.
  MovingCentroids coarse;  ///< Its weights borrow those of `running`.
  Recall* recalls = nullptr;
  Standing* standings = nullptr;
  MoveTerms* pass_terms = nullptr;
  float* offsets = nullptr;  ///< Until there are mini-batches to recall, rows are gathered here.
  std::int64_t bytes;
};

/// What the host reads of a step.
struct Scalars {
  PassCounts counts;
  Limb empty_clusters;
  MoveTerms moved;
  std::int64_t seeds_added;
};

/// Arrays that mean nothing once a fit is replayed.
struct ScratchArrays {
  ScratchArrays(std::byte* memory, const StateArrays& state, const Job& job,
                const FitSchedule& schedule, bool has_ranks);

  Scalars* scalars;
  double* data_mean;
  ClusterSums own_sums;
  Limb* sums_of_all_ranks;  ///< The same limbs, unless there are other ranks.
  std::int64_t piece_records;
  Limb* piece;  ///< What one exchange between ranks carries.
  MoveTerms* terms;
  MoveTerms* partial_terms;
  Recall* partial_recalls;
  Recall* total_recall;

  // Each has an entry for every cluster, or for every candidate if those are more.
  Ranked* ranking;
  Ranked* ranked_rows;
  std::uint8_t* verdicts;

  std::int64_t gathered_rows;  ///< Every candidate, and at least a few rows.
  double* gathered;
  Limb* gains;
  Jury* juries;  ///< Of all candidates, and of the finalists.
  Slide* slides;
  double* judged;  ///< A trial's centroids as its model would hold them.
  std::int64_t bytes;
};

/// Host memory for the choices that are made of single clusters.
struct HostTables {
  HostTables(std::byte* memory, const Job& job, const FitSchedule& schedule);

  enum class Fate : std::uint8_t { stays, absorbs, leaves };

  // For each cluster.
  Ranked* nearest;
  Ranked* ranking;
  double* numbers;
  Slide* slides;
  Fate* fates;
  std::int64_t* sizes;

  // For each of a hierarchy's parts.
  std::int64_t* part_starts;  ///< Among this rank's rows, and their end.
  std::int64_t* part_filled;
  std::int64_t* part_rows;  ///< On all ranks, as are the weights.
  Limb* part_weight_limbs;
  double* part_claims;
  ExactSum* part_scatters;
  std::int64_t bytes;
};

struct FitArrayBytes {
  FitArrayBytes(const Job& job, const FitSchedule& schedule, bool has_ranks);

  std::int64_t state;
  std::int64_t scratch;
  std::int64_t tables;
};

/// The most records that one item of `AddUp` takes before their totals are added up in turn.
inline constexpr std::int64_t records_per_run = 4096;

}  // namespace tilemeans::detail
