#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "src/model/checkpoint.hpp"
#include "src/runtime/ladder.hpp"

namespace tilemeans::detail {

/// Tells a fit's callbacks of each iteration once, however often the fit is replayed through it,
/// and remembers where they stopped it.
class Audience {
 public:
  /// `make_model` copies the snapshot's running centroids.
  Audience(Call& call, Ladder& ladder, std::function<Model()> make_model)
      : call_(call), ladder_(ladder), make_model_(std::move(make_model)) {}

  /// Notes the iteration that has just brought the fit to `state`.
  void expect(const FitState& state, const Iteration& iteration);
  /// Tells the callbacks of it, if the fit stands there and they have not all heard.
  void catch_up(const FitState& state);

  bool has_stopped(const FitState& state) const { return state.all_iterations == stopped_at_; }

 private:
  Model model();

  Call& call_;
  Ladder& ladder_;
  std::function<Model()> make_model_;
  std::int64_t latest_ = 0;  ///< As `FitState::all_iterations` counts.
  std::optional<Iteration> untold_;
  int callbacks_told_ = 0;
  bool is_stopping_ = false;
  std::int64_t stopped_at_ = -1;
  bool wants_models_ = false;
  std::exception_ptr download_failure_;
};

}  // namespace tilemeans::detail
