#pragma once

#include <cstdint>

#include "src/algorithms/fit_context.hpp"

namespace tilemeans::detail {

/// Moves each centroid, batch by batch, to a moving average of the rows that it was nearest to.
class MiniBatch {
 public:
  MiniBatch(const FitContext& fit, MovingCentroids centroids, RandomStream random)
      : fit_(fit),
        at_(fit.buffers.update),
        space_(fit.call.rows),
        moving_(centroids),
        centroids_(centroids.view()),
        random_(random) {}

  /// Takes the next batch of the running pass, and adds to what `pass` says of that. If it throws,
  /// nothing has changed.
  void take_next_batch(RunState& run, Iteration& pass);

  /// Ends a pass once `run.batches` is that of the recipe.
  void end_pass(RunState& run, Iteration& pass) const;

  /// Takes all training rows as one batch of a stream.
  Iteration take_stream_batch();

 private:
  struct Forgetting {
    double kept = 1;       ///< Of the weight that a centroid remembers, before the batch.
    double displaced = 0;  ///< From that, for each unit of weight in the batch.
  };

  double update(Forgetting forgetting, double done, double worth, Iteration& pass);
  void move(const ClusterTotals& totals, std::int64_t cluster, Forgetting forgetting);
  void revive_starved(const ClusterTotals& totals);
  double removal_cost(std::int64_t cluster) const;

  const FitContext& fit_;
  const UpdateBuffers& at_;
  Space space_;
  MovingCentroids moving_;
  Centroids centroids_;
  RandomStream random_;
};

}  // namespace tilemeans::detail
