#pragma once

#include <functional>

#include "src/algorithms/fit_context.hpp"
#include "src/algorithms/training/checkpointer.hpp"

namespace tilemeans::detail {

/// Takes a fit's state through its restarts and its trials of refining, to the winning centroids.
class Training {
 public:
  /// `make_model` is for callbacks, and copies the state's running centroids.
  Training(const FitContext& fit, Checkpointer& checkpointer, FitState& state,
           std::function<Model()> make_model);

  /// Leaves the winner in `state.centroids`, `state.weights` and `state.run`.
  void run();

  /// Seeds if need be, and takes the rows as one batch of a stream.
  void run_stream_batch();

  /// In the last iteration.
  std::int64_t empty_clusters() const { return empty_clusters_; }

 private:
  struct Judgement {
    bool wins = false;
    double inertia = 0;
    double overall = 0;
  };

  bool is_trial() const { return state_.restart >= fit_.recipe.restarts; }
  bool is_last() const;
  RandomStream random() const { return RandomStream(fit_.options.seed).child(state_.restart); }
  MovingCentroids moving() const { return {state_.centroids, state_.weights}; }

  void seed();
  bool has_more_iterations() const;
  void iterate_lloyd();
  void iterate_batches();
  void end_iteration(Iteration& iteration, double began);
  double inertia_of(const Rows& rows, Centroids centroids);
  Judgement judge();
  void move_on(const Judgement& judgement);
  void choose_winner();

  const FitContext& fit_;
  Call& call_;
  Checkpointer& checkpointer_;
  FitState& state_;
  std::function<Model()> make_model_;
  Refiner refiner_;
  std::int64_t empty_clusters_ = 0;
  bool stopped_ = false;
  bool centroids_are_torn_ = false;
};

}  // namespace tilemeans::detail
