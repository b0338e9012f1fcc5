#include "src/runtime/ladder.hpp"

#include <utility>

#include "src/backend/cpu/cpu_passes.hpp"
#include "src/backend/plain_passes.hpp"
#include "src/backend/seat_passes.hpp"

namespace tilemeans::detail {
namespace {

/// Work that is always cut short would never end, so after this many a pause waits for it.
constexpr int most_interruptions = 3;

}  // namespace

Ladder::Ladder(Call& call, const RowFacts& facts, const Job& job, const CallNeeds& needs,
               Seat* seat)
    : call_(call),
      facts_(facts),
      rows_(&call.rows),
      seat_(seat),
      placement_(call, job, needs),
      host_arrays_(call.pool) {}

BackendContext Ladder::context() {
  return {
      .all_rows = call_.rows,
      .facts = facts_,
      .host_memory = call_.memory,
      .pool = call_.pool,
      .spill_directory = call_.execution.spill_directory,
      .poll = [this](std::int64_t rows_done) { poll(rows_done); },
      .warn = [this](const std::string& message) { call_.warn(message); },
      .write_to_device = write_to_device,
      .report_race = [this](const std::vector<MethodRate>& rates) { call_.report().race = rates; }};
}

void Ladder::select(const Rows& rows, const Job& job, std::int64_t set_aside) {
  rows_ = &rows;
  rows_are_swapped_ = passes_ && job.one_pass && job == placement_.job() && call_.team.alone();
  if (rows_are_swapped_) return;
  passes_.reset();
  placement_.change_job(job, set_aside);
}

bool Ladder::picks_cheaply() const {
  const WholePlan& plan = placement_.plan();
  if (call_.rows.on_device()) return plan.gpu.has_value();
  return call_.rows.in_host_memory() || plan.residents().row_bytes > 0;
}

void Ladder::forget_centroids() {
  if (passes_) passes_->forget_centroids();
}

void Ladder::forget_seeds() {
  if (passes_) passes_->forget_seeds();
}

void Ladder::release() noexcept {
  passes_.reset();
  device_arrays_ = nullptr;
  placement_.release_gpus();
}

std::byte* Ladder::make_snapshot(std::span<std::byte> position) {
  Snapshot& snapshot = with_retries([&]() -> Snapshot& {
    return snapshot_.emplace(call_.memory, placement_.needs().state_bytes);
  });
  snapshot.track(position);
  return snapshot.arrays();
}

void Ladder::replay(const std::function<void(std::byte*, std::byte*)>& work) {
  for (;;) {
    bool is_placed = false;
    try {
      place_arrays();
      is_placed = is_replaying_ = true;
      if (device_arrays_ != nullptr) {
        work(device_arrays_->data(), device_arrays_->data() + placement_.needs().state_bytes);
      } else {
        work(snapshot_.value().arrays(), host_scratch_.value().data());
      }
      is_replaying_ = false;
      return;
    } catch (const Interrupted&) {
      is_replaying_ = false;
      save_and_release();
    } catch (...) {
      is_replaying_ = false;
      if (is_placed && device_arrays_ == nullptr) throw;  // Its steps have tried all there is.
      if (seat_ != nullptr) throw;
      save_and_release();
      recover(ArraysGo::anywhere);
    }
  }
}

void Ladder::place_arrays() {
  if (device_arrays_ != nullptr) return;
  if (seat_ != nullptr) {
    seat_->take(placement_.needs().state_bytes);
    seat_->require(array_bytes());
    snapshot_.value().upload(*seat_);
    device_arrays_ = seat_;
    return;
  }
  call_.release_survey();
  if (placement_.is_stale() && !host_scratch_) placement_.plan_again(ArraysGo::anywhere);
  if (!host_scratch_) obey_monitor();
  if (const Residents residents = placement_.plan().residents(); residents.has_arrays()) {
    host_scratch_.reset();
    DeviceArrays& arrays = placement_.gpu()->settle(context(), residents);
    snapshot_.value().upload(arrays);
    device_arrays_ = &arrays;
  } else if (!host_scratch_) {
    host_scratch_.emplace(call_.memory, needs_scratch_ ? placement_.needs().scratch_bytes : 0);
  }
}

void Ladder::drop_scratch() {
  needs_scratch_ = false;
  if (host_scratch_) host_scratch_.emplace();
}

void Ladder::catch_up() {
  if (device_arrays_ != nullptr && snapshot_.value().catch_up(*device_arrays_)) interruptions_ = 0;
}

// Only a fault leaves the device unreadable. After any other failure its state is still good.
void Ladder::save_and_release() noexcept {
  if (device_arrays_ != nullptr) {
    try {
      if (device_arrays_->wind_down() && !std::exchange(is_torn_, true)) catch_up();
    } catch (...) {
      // Ignored: the snapshot stays as it was.
    }
    snapshot_->rewind();
    is_torn_ = false;
  }
  release();
}

void Ladder::recover(ArraysGo arrays) {
  release();
  placement_.step_down(arrays);
}

/// Arrays can move only where the fit could be replayed from.
ArraysGo Ladder::freedom() const {
  return !is_replaying_ && snapshot_ ? ArraysGo::anywhere : ArraysGo::nowhere_else;
}

void Ladder::step(const std::function<void(Passes&)>& work) {
  call_.release_survey();
  call_.set_rows_per_pass(rows_->count());
  if (device_arrays_ != nullptr) {
    if (!is_torn_) snapshot_.value().follow(*device_arrays_);
    return try_step(work, true);
  }
  interruptions_ = 0;
  for (bool first_try = true;; first_try = false) {
    try {
      return try_step(work, first_try);
    } catch (const Interrupted&) {
      if (placement_.plan().residents().has_arrays()) throw;
      release();
    } catch (...) {
      recover(ArraysGo::nowhere_else);
    }
  }
}

void Ladder::try_step(const std::function<void(Passes&)>& work, bool first_try) {
  if (placement_.is_stale() && !placement_.plan_again(ArraysGo::nowhere_else)) throw Interrupted{};
  if (!is_torn_) obey_monitor();
  if (!is_torn_ && first_try) climb();
  while (!passes_) lay_out();
  if (std::exchange(rows_are_swapped_, false)) passes_->swap_rows(*rows_);
  passes_->impose_labels(imposed_labels_);
  work(*passes_);
  placement_.note_success();
}

void Ladder::lay_out() {
  rows_are_swapped_ = false;
  const WholePlan& plan = placement_.plan();
  if (!plan.gpu) placement_.release_gpus();
  if (rows_->count() == 0) {
    passes_ = std::make_unique<PlainPasses>(context(), *rows_, job());
  } else if (seat_ != nullptr) {
    passes_ = std::make_unique<SeatPasses>(context(), *rows_, job(), *seat_, array_bytes());
  } else if (!plan.gpu) {
    passes_ = lay_out_on_cpu(context(), *rows_, job(), plan.cpu);
  } else {
    passes_ = placement_.lay_out_on_gpus(context(), *rows_);
    // Or else a kernel path failed its probe.
    if (!passes_ && !placement_.plan_again(ArraysGo::nowhere_else)) throw Interrupted{};
  }
}

void Ladder::poll(std::int64_t rows_done) {
  if (is_torn_) return;  // A change is short, and to stop in it would lose the state.
  call_.tick(rows_done);
  if (call_.watcher.pause_requested()) {
    if (!placement_.plan().gpu) {
      call_.watcher.wait_while_paused();
    } else if (interruptions_ < most_interruptions) {
      ++interruptions_;
      throw Interrupted{};
    }
  }
  if (placement_.is_over_monitors_budget()) throw Interrupted{};
}

void Ladder::obey_monitor() {
  call_.watcher.throw_if_cancelled();
  if (device_arrays_ != nullptr) poll(0);
  if (call_.watcher.pause_requested()) {
    if (placement_.plan().gpu && device_arrays_ == nullptr) release();
    call_.watcher.wait_while_paused();
  }
  if (device_arrays_ == nullptr && placement_.is_over_monitors_budget()) {
    release();
    placement_.obey_monitors_budget(freedom());
  }
}

void Ladder::climb() {
  const std::optional<WholePlan> better =
      placement_.better_plan(is_replaying_ ? ArraysGo::anywhere : ArraysGo::nowhere_else);
  if (!better) return;
  const bool moves_arrays = better->residents() != placement_.plan().residents();
  passes_.reset();
  placement_.adopt(*better);
  if (moves_arrays) throw Interrupted{};
}

}  // namespace tilemeans::detail
