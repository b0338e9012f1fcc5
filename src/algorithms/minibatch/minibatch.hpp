#pragma once

#include <cstdint>

#include "src/algorithms/shared_steps.hpp"

namespace tilemeans::detail {

/// Moves the fit's running centroids, batch by batch, to fading means of the rows that they were
/// nearest to. Only the end of a pass waits for the back end.
class MiniBatch {
 public:
  /// Starts a memory of batches, unless the state has one.
  MiniBatch(const FitContext& fit, FitState& state, RandomStream random);

  /// In this pass.
  bool has_next_batch() const;
  void take_next_batch();

  // The caller of these two must count the iteration in the state before anything can throw.

  /// Once the state has counted all the batches of a pass.
  Iteration end_pass();
  /// Takes all training rows as one batch of a stream.
  Iteration take_stream_batch();

 private:
  struct PassReport {
    Iteration pass;
    double explained;  ///< The data's scatter less the inertia.
  };

  /// The batches that come before this pass's own.
  std::int64_t warm_up() const;
  /// False if it has no rows.
  void clear_offsets() const;
  std::int64_t mark_never_used() const;
  bool select_batch(std::int64_t index, RandomStream random);
  void add_up_recalls() const;
  void revive_starved(double unseen) const;
  PassReport report_pass();

  const FitContext& fit_;
  const ScratchArrays& scratch_;
  RunState& run_;
  BatchMemory memory_;
  ClusterTotals totals_;
  RandomStream random_;
  std::int64_t rows_counted_ = 0;  ///< In the scalars.
};

}  // namespace tilemeans::detail
