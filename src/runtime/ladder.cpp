#include "src/runtime/ladder.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "src/backend/cpu/cpu_backend.hpp"
#include "src/base/arena.hpp"

namespace tilemeans::detail {
namespace {

std::int64_t lower_if_set(std::int64_t budget, std::int64_t limit) {
  return limit > 0 ? std::min(budget, limit) : budget;
}

/// For a rank that has none of the rows.
class IdleBackend final : public Backend {
 public:
  AssignmentCounts sum_clusters(Centroids /*centroids*/, const ClusterSums& sums) override {
    if (!std::exchange(sums_are_zero_, true)) {
      std::fill_n(sums.limbs, sums.count * sums.layout.record_limbs(), 0);
      std::fill_n(sums.touched, sums.count, 1);
    }
    return {};
  }
  void label(Centroids /*centroids*/, bool /*with_distances*/,
             const NearestSink& /*sink*/) override {}
  void lower_distances(Centroids /*seeds*/, RowStore& /*distances*/) override {}
  void sum_gains(Centroids /*candidates*/, const RowStore& /*distances*/, double /*unit*/,
                 std::span<std::uint64_t> gains) override {
    std::ranges::fill(gains, 0);
  }
  void all_distances(Centroids /*centroids*/, const AllDistancesSink& /*sink*/) override {}

 private:
  bool sums_are_zero_ = false;
};

}  // namespace

Ladder::Ladder(Call& call, const RowFacts& facts, const Job& job, const CallNeeds& needs)
    : call_(call),
      facts_(facts),
      rows_(&call.rows),
      job_(job),
      needs_(needs),
      ceilings_{too_many_bytes, too_many_bytes} {
  std::optional<Fallback> fallback;
  try {
    open_device();
    adopt(choose_plan());
  } catch (const Error& error) {
    if (call.execution.device.kind != Device::Kind::automatic ||
        error.kind() == ErrorKind::invalid_argument ||
        (!gpu_ && error.kind() == ErrorKind::host_out_of_memory)) {
      throw;
    }
    gpu_.reset();
    adopt(choose_plan());
    call.warn(std::string("running on the CPU, because the GPU cannot be used: ") + error.what());
    if (error.kind() != ErrorKind::device_unavailable) {
      fallback = {error.kind(), error.what(), {.device = Device::cuda()}, plan()};
    }
  }
  if (gpu_ && !plan_.gpu) {
    const Budgets given = budgets();
    const GpuSpec spec = gpu_->spec();
    const WholePlan smallest = plan_whole(job_, needs_, &spec, given, call.tuning);
    const OutOfMemory error = shortage(smallest, given);
    call.warn(std::string("running on the CPU: ") + error.what());
    fallback = {error.kind(), error.what(), smallest.summary, plan()};
  }
  if (fallback) call.record(*fallback);
}

void Ladder::open_device() {
  const Execution& execution = call_.execution;
  const AnyView* device_rows = call_.rows.on_device() ? call_.rows.view() : nullptr;
  if (execution.device.kind == Device::Kind::cpu) return;
  if (execution.device.kind == Device::Kind::automatic && device_rows == nullptr &&
      !gpu_is_present())
    return;
  gpu_ = with_retries([&] {
    return open_gpu(execution.device.ordinal, device_rows, execution.device_resource,
                    call_.device_bytes);
  });
  if (execution.monitor.on_sample) call_.watcher.watch_gpu(gpu_->pci_bus_id());
}

void Ladder::switch_to(const Rows& rows, const Job& job, const CallNeeds& needs) {
  backend_.reset();
  drop_seed_distances();
  rows_ = &rows;
  job_ = job;
  needs_ = needs;
  plan_is_stale_ = true;  // Planning asks the device, which may fail, so a step does it.
}

std::unique_ptr<Backend> Ladder::start_backend() {
  if (rows_->count() == 0) return std::make_unique<IdleBackend>();
  const BackendContext context{*rows_,
                               facts_,
                               call_.memory,
                               call_.pool,
                               call_.execution.spill_directory,
                               [this](std::int64_t rows_done) { poll(rows_done); },
                               [this](const std::string& message) { call_.warn(message); }};
  return plan_.gpu ? gpu_->start(context, job_, *plan_.gpu) : start_cpu(context, job_, plan_.cpu);
}

bool Ladder::may_leave_gpu() const {
  return call_.execution.device.kind == Device::Kind::automatic;
}

/// The caller's budgets, which no plan may exceed.
Budgets Ladder::budgets() {
  return {call_.given_host_budget(), lower_if_set(too_many_bytes, call_.execution.device_memory),
          ceilings_.may_spill};
}

// Free memory, ceilings and the monitor's budgets are wishes: where one is below the minimum, the
// smallest plan is tried anyway.
WholePlan Ladder::choose_plan() {
  const Budgets given = budgets();
  monitors_budgets_ = {call_.watcher.host_budget(), call_.watcher.device_budget()};
  Budgets wished = given;
  wished.host = std::min(lower_if_set(given.host, monitors_budgets_.host), ceilings_.host);

  if (gpu_ && !gpu_is_full_) {
    const std::int64_t allowed = lower_if_set(given.device, monitors_budgets_.device);
    // A caller's pool hides its free memory from CUDA, so there a budget is taken at its word.
    const bool trust_budget =
        call_.execution.device_resource != nullptr && call_.execution.device_memory > 0;
    const std::int64_t free =
        trust_budget ? allowed : gpu_->usable_bytes() + call_.device_bytes.held();
    wished.device = std::max<std::int64_t>(0, std::min({allowed, free, ceilings_.device}));
    const GpuSpec spec = gpu_->spec();
    const WholePlan plan = plan_whole(job_, needs_, &spec, wished, call_.tuning);
    if (plan.fits({given.host, may_leave_gpu() ? allowed : given.device})) return plan;
    if (!may_leave_gpu()) throw shortage(plan, given);
  }
  const WholePlan plan = plan_whole(job_, needs_, nullptr, wished, call_.tuning);
  if (!plan.fits(given)) throw shortage(plan, given);
  return plan;
}

void Ladder::adopt(const WholePlan& plan) {
  backend_.reset();
  if (plan.seed_distances_on_disk != plan_.seed_distances_on_disk) drop_seed_distances();
  plan_ = plan;
  plan_is_stale_ = false;
  call_.report().plan = plan.summary;
  const Budgets& lowered = monitors_budgets_;
  if (!plan.fits({lower_if_set(too_many_bytes, lowered.host),
                  lower_if_set(too_many_bytes, lowered.device)})) {
    call_.warn("the monitor's budget is below this job's minimum, so it runs in the minimum");
  }
}

void Ladder::replan(ErrorKind cause, const std::string& message) {
  const Plan before = plan();
  backend_.reset();
  adopt(choose_plan());
  next_climb_ = steps_ + patience_;
  call_.record({cause, message, before, plan()});
}

void Ladder::step(const std::function<void(Backend&)>& work) {
  bool first_try = true;
  interruptions_ = 0;
  call_.set_rows_per_pass(rows_->count());
  for (;;) {
    try {
      if (plan_is_stale_) adopt(choose_plan());
      obey_monitor();
      if (std::exchange(first_try, false)) try_climbing();
      if (!backend_) backend_ = start_backend();
      if (!backend_) {  // A kernel path failed its probe.
        adopt(choose_plan());
        continue;
      }
      work(*backend_);
      ++steps_;
      failures_at_minimum_ = 0;
      return;
    } catch (const Steered&) {
      ++interruptions_;
      backend_.reset();
    } catch (const OutOfMemory& error) {
      survive(error);
    } catch (const DeviceError& error) {
      leave_gpu(error);
    } catch (const IoError& error) {
      if (plan_.gpu || plan_.cpu.history != History::on_disk) throw;
      ceilings_.may_spill = false;
      replan(error.kind(), error.what());
    }
  }
}

void Ladder::survive(const OutOfMemory& error) {
  backend_.reset();
  const bool host = error.kind() == ErrorKind::host_out_of_memory;
  const std::int64_t peak = host ? plan().peak_host_bytes : plan().peak_device_bytes;
  const std::int64_t minimum = host ? plan().minimum_host_bytes : plan().minimum_device_bytes;
  (host ? ceilings_.host : ceilings_.device) = minimum + (peak - minimum) / 2;

  if (peak == minimum && ++failures_at_minimum_ > retries_at_minimum) {
    if (!plan_.gpu || !may_leave_gpu()) {
      throw OutOfMemory(error.kind(),
                        std::string(error.what()) + "; the smallest plan needs " +
                            std::to_string(minimum) + " bytes",
                        minimum, error.call());
    }
    gpu_is_full_ = true;
    failures_at_minimum_ = 0;
    call_.warn(std::string("moved to the CPU: ") + error.what());
  }
  try {
    replan(error.kind(), error.what());
  } catch (const DeviceError& dead) {
    leave_gpu(dead);
  }
}

/// Called while `error` is being handled. The GPU is never used again.
void Ladder::leave_gpu(const Error& error) {
  backend_.reset();
  const bool rows_are_lost = call_.rows.on_device() && error.kind() == ErrorKind::device_fault;
  if (!gpu_ || !may_leave_gpu() || rows_are_lost) throw;
  gpu_.reset();
  call_.warn(std::string("moved to the CPU: ") + error.what());
  replan(error.kind(), error.what());
}

void Ladder::poll(std::int64_t rows_done) {
  call_.tick(rows_done);
  if (call_.watcher.pause_requested()) {
    if (!plan_.gpu) call_.watcher.wait_while_paused();
    // A step that is always cut short would never end, so in time the pause waits for it.
    if (plan_.gpu && interruptions_ < 3) throw Steered{};
  }
  if (over_monitors_budget()) throw Steered{};
}

bool Ladder::over_monitors_budget() const {
  const auto newly_below = [](std::int64_t budget, std::int64_t obeyed, std::int64_t peak) {
    return budget != obeyed && budget < peak;
  };
  return newly_below(call_.watcher.host_budget(), monitors_budgets_.host, plan().peak_host_bytes) ||
         newly_below(call_.watcher.device_budget(), monitors_budgets_.device,
                     plan().peak_device_bytes);
}

void Ladder::obey_monitor() {
  call_.watcher.throw_if_cancelled();
  if (call_.watcher.pause_requested()) {
    if (plan_.gpu) backend_.reset();
    call_.watcher.wait_while_paused();
  }
  if (over_monitors_budget()) {
    const bool host =
        lower_if_set(too_many_bytes, call_.watcher.host_budget()) < plan().peak_host_bytes;
    replan(host ? ErrorKind::host_out_of_memory : ErrorKind::device_out_of_memory,
           "the monitor lowered the budget");
  }
}

// Pressure passes, so a better plan is tried again, ever more rarely while it keeps failing.
void Ladder::try_climbing() {
  const bool at_top = plan().rung == Rung::resident && plan_.gpu.has_value() == (gpu_ != nullptr);
  if (at_top || steps_ < next_climb_) return;
  const Budgets learnt =
      std::exchange(ceilings_, {too_many_bytes, too_many_bytes, ceilings_.may_spill});
  const bool was_full = std::exchange(gpu_is_full_, false);
  const WholePlan better = choose_plan();
  const auto size = [](const Plan& plan) { return plan.peak_device_bytes + plan.peak_host_bytes; };
  const bool worth_it =
      better.gpu.has_value() != plan_.gpu.has_value()
          ? better.gpu.has_value()
          : better.summary.rung < plan().rung || size(better.summary) / 2 > size(plan());
  if (worth_it) {
    adopt(better);
    patience_ *= 2;
  } else {
    ceilings_ = learnt;
    gpu_is_full_ = was_full;
  }
  next_climb_ = steps_ + patience_;
}

SeedDistances& Ladder::seed_distances() {
  if (seed_distances_.store) return seed_distances_;
  std::optional<RowStore>& store = seed_distances_.store;
  try {
    if (plan_.seed_distances_on_disk) {
      store.emplace(call_.execution.spill_directory);
    } else {
      store.emplace(call_.memory, 8 * job_.rows);
    }
    std::array<double, 2048> far{};
    far.fill(std::numeric_limits<double>::infinity());
    for (std::int64_t first = 0; first < job_.rows; first += std::ssize(far)) {
      store->store(first, std::min(std::ssize(far), job_.rows - first), far.data());
      poll(0);
    }
  } catch (...) {
    store.reset();
    throw;
  }
  return seed_distances_;
}

void Ladder::forget_centroids() {
  if (backend_) backend_->forget_centroids();
}

}  // namespace tilemeans::detail
