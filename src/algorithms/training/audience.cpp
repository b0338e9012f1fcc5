#include "src/algorithms/training/audience.hpp"

#include <utility>

namespace tilemeans::detail {

void Audience::expect(const FitState& state, const Iteration& iteration) {
  if (state.all_iterations <= latest_) return;
  latest_ = state.all_iterations;
  untold_ = iteration;
  untold_->model = [this] { return model(); };
  callbacks_told_ = 0;
}

void Audience::catch_up(const FitState& state) {
  if (!untold_ || state.all_iterations != latest_) return;
  // A GPU that fails here, and not inside a callback, interrupts nobody.
  if (wants_models_) ladder_.catch_up();
  untold_->total_seconds = call_.seconds();
  untold_->plan = ladder_.plan();
  int index = 0;
  try {
    call_.for_each_callback([&](Callback& callback) {
      if (index++ < callbacks_told_) return;
      if (callback.on_iteration(*untold_) == Verdict::stop) is_stopping_ = true;
      ++callbacks_told_;
    });
  } catch (const CallersException&) {
    if (download_failure_) std::rethrow_exception(std::exchange(download_failure_, nullptr));
    throw;
  }
  untold_.reset();
  download_failure_ = nullptr;
  if (call_.team.any(is_stopping_)) stopped_at_ = latest_;
}

Model Audience::model() {
  wants_models_ = true;
  try {
    ladder_.catch_up();
  } catch (const DeviceError&) {
    download_failure_ = std::current_exception();
    throw;
  }
  return make_model_();
}

}  // namespace tilemeans::detail
