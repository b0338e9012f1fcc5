#pragma once

#include "src/algorithms/refining/refining.hpp"
#include "src/algorithms/training/audience.hpp"
#include "src/algorithms/training/checkpointer.hpp"

namespace tilemeans::detail {

/// Takes a fit's state through its restarts and its trials of refining, or through one batch of a
/// stream. The snapshot then holds the state, with the last restart beside the best earlier one.
void train(const FitSetting& setting, FitState& state, Checkpointer& checkpointer,
           Audience& audience);

/// One try at that, from wherever the state stands, for as long as the arrays stay in one place.
class Training {
 public:
  Training(const FitContext& fit, FitState& state, Checkpointer& checkpointer, Audience& audience);

  void run();
  void run_stream_batch();

 private:
  struct Judgement {
    bool wins = false;
    double inertia = 0;
    double overall = 0;
  };

  int starts() const { return state_.has_one_start ? 1 : fit_.schedule.restarts; }
  bool refines() const {
    return state_.has_one_start ? fit_.options.refine : fit_.schedule.refines;
  }
  bool is_trial() const { return state_.restart >= starts(); }
  /// Of a search that nobody asked for, only the first start is told of and counted.
  bool is_unasked() const {
    return fit_.schedule.searches && state_.restart > 0 && !(is_trial() && fit_.options.refine);
  }
  bool is_last() const;
  RandomStream random() const { return RandomStream(fit_.options.seed).child(state_.restart); }

  void seed();
  bool has_more_iterations() const;
  void iterate_lloyd();
  void iterate_batches();
  void end_iteration(Iteration iteration, double began);
  double inertia_of(const Rows& rows, Centroids centroids);
  Judgement judge();
  void move_on(const Judgement& judgement);

  const FitContext& fit_;
  Call& call_;
  FitState& state_;
  Checkpointer& checkpointer_;
  Audience& audience_;
  Refiner refiner_;
};

}  // namespace tilemeans::detail
