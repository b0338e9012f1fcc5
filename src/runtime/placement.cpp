#include "src/runtime/placement.hpp"

#include <algorithm>
#include <utility>

#include "src/base/arena.hpp"

namespace tilemeans::detail {
namespace {

std::int64_t lower_if_set(std::int64_t budget, std::int64_t limit) {
  return limit > 0 ? std::min(budget, limit) : budget;
}

/// Whether the CPU would be done before a GPU's context has been made, which takes a good part of a
/// second. A fit is taken to be some passes, and a row to cost as much as 256 multiply-adds.
bool is_small(const Job& job, std::int64_t rows) {
  if (job.sparse) return true;  // A GPU would work on all their zeros too.
  const std::int64_t pass = saturating_product(rows, saturating_product(job.k, job.features) + 256);
  return saturating_product(pass, job.task == Task::label ? 1 : 16) < std::int64_t{1} << 33;
}

/// Null if the error is not that of one of several GPUs in the plan.
const SharePlan* share_named_by(const Error& error, const WholePlan& plan) {
  const auto named = std::ranges::find_if(plan.shares, [&](const SharePlan& share) {
    return share.gpu.summary.device.ordinal == error.call().device;
  });
  return named != plan.shares.end() ? &*named : nullptr;
}

}  // namespace

// A rank cannot replay alone, so with ranks every step leaves its outcome on the host.
Placement::Placement(Call& call, const Job& job, CallNeeds needs)
    : call_(call),
      job_(job),
      needs_(std::move(needs)),
      ceilings_{too_many_bytes, too_many_bytes, !needs_.spilled_to_memory},
      arrays_stay_on_host_(!call.team.alone()) {
  call.set_spilled_to_memory(needs_.spilled_to_memory.value_or(0));
  std::optional<Fallback> fallback;
  try {
    open_device();
    plan_again(ArraysGo::anywhere);
  } catch (const Error& error) {
    if (!may_leave_gpu() || error.kind() == ErrorKind::invalid_argument ||
        (!gpu_ && error.kind() == ErrorKind::host_out_of_memory)) {
      throw;
    }
    gpu_.reset();
    plan_again(ArraysGo::anywhere);
    call.warn(std::string("running on the CPU, because the GPU cannot be used: ") + error.what());
    if (error.kind() != ErrorKind::device_unavailable) {
      fallback = {error.kind(), error.what(), {.device = Device::cuda()}, plan_.summary};
    }
  }
  if (gpu_ && !plan_.gpu) {
    const Budgets given = given_budgets();
    const GpuSpec spec = gpu_->spec();
    const WholePlan smallest = plan_on_host_arrays(job_, needs_, &spec, given, call.tuning);
    const OutOfMemory error = shortage(smallest, given);
    call.warn(std::string("running on the CPU: ") + error.what());
    fallback = {error.kind(), error.what(), smallest.summary, plan_.summary};
  }
  if (fallback) call.record(*fallback);
}

void Placement::open_device() {
  const Execution& execution = call_.execution;
  const AnyView* device_rows = call_.rows.on_device() ? call_.rows.view() : nullptr;
  if (execution.device.kind == Device::Kind::cpu) return;
  if (std::ssize(execution.devices) * call_.tuning.shares_per_gpu > 1 && device_rows == nullptr) {
    several_.emplace(call_);
    return;
  }
  if (may_leave_gpu() && device_rows == nullptr &&
      ((is_small(job_, call_.rows.count()) && !call_.tuning.gpu_for_small_jobs) ||
       !gpu_is_present())) {
    return;
  }
  gpu_ = with_retries([&] {
    return open_gpu(single_device(execution, device_rows).ordinal, device_rows,
                    execution.device_resource, call_.device_bytes);
  });
  if (execution.monitor.on_sample) call_.watcher.watch_gpu(gpu_->pci_bus_id());
}

bool Placement::may_leave_gpu() const {
  return single_device(call_.execution).kind == Device::Kind::automatic;
}

void Placement::change_job(const Job& job, std::int64_t set_aside) {
  job_ = job;
  needs_.held += set_aside - std::exchange(set_aside_, set_aside);
  is_stale_ = true;  // Planning asks the device, which may fail, so a step does it.
}

/// The caller's budgets, which no plan may exceed.
Budgets Placement::given_budgets() const {
  return {call_.given_host_budget(), lower_if_set(too_many_bytes, call_.execution.device_memory),
          ceilings_.may_spill};
}

// Free memory, ceilings and the monitor's budgets are wishes: where one is below the minimum, the
// smallest plan is tried anyway.
std::optional<WholePlan> Placement::choose_plan(ArraysGo arrays) {
  const Budgets given = given_budgets();
  const Tuning& tuning = call_.tuning;
  monitors_budgets_ = {call_.watcher.host_budget(), call_.watcher.device_budget()};
  wished_ = given;
  wished_.host = std::min(lower_if_set(given.host, monitors_budgets_.host), ceilings_.host);

  const std::int64_t allowed = lower_if_set(given.device, monitors_budgets_.device);
  if (several_) {
    wished_.device = std::min(allowed, ceilings_.device);
    wished_.of_member = ceilings_.of_member;
    WholePlan plan = several_->plan(job_, needs_, wished_);
    if (!plan.fits(given)) throw shortage(plan, given);
    return plan;
  }
  if (gpu_ && !gpu_is_full_) {
    const std::int64_t free = trusts_device_budget(call_.execution)
                                  ? allowed
                                  : gpu_->usable_bytes() + call_.device_bytes.held();
    wished_.device = std::max<std::int64_t>(0, std::min({allowed, free, ceilings_.device}));
    const GpuSpec spec = gpu_->spec();
    if (arrays == ArraysGo::nowhere_else && plan_.residents().has_arrays())
      return plan_beside(plan_.residents(), job_, needs_, spec, wished_, tuning);
    const auto planner =
        arrays == ArraysGo::anywhere && !arrays_stay_on_host_ ? plan_whole : plan_on_host_arrays;
    WholePlan plan = planner(job_, needs_, &spec, wished_, tuning);
    if (plan.fits({given.host, may_leave_gpu() ? allowed : given.device})) return plan;
    if (!may_leave_gpu()) throw shortage(plan, given);
  }
  WholePlan plan = plan_on_host_arrays(job_, needs_, nullptr, wished_, tuning);
  if (!plan.fits(given)) throw shortage(plan, given);
  return plan;
}

bool Placement::plan_again(ArraysGo arrays) {
  const std::optional<WholePlan> plan = choose_plan(arrays);
  if (plan) {
    adopt(*plan);
  } else {
    arrays_stay_on_host_ = is_stale_ = true;
  }
  return plan.has_value();
}

void Placement::adopt(const WholePlan& plan) {
  plan_ = plan;
  is_stale_ = false;
  call_.report().plan = plan.summary;
  if (const auto warning = unheeded_method(call_.execution, plan.summary);
      warning && job_.task != Task::transform) {
    call_.warn(*warning);
  }
  const Budgets& lowered = monitors_budgets_;
  if (!plan.fits({lower_if_set(too_many_bytes, lowered.host),
                  lower_if_set(too_many_bytes, lowered.device)})) {
    call_.warn("the monitor's budget is below this job's minimum, so it runs in the minimum");
  }
}

std::unique_ptr<Passes> Placement::lay_out_on_gpus(const BackendContext& context,
                                                   const Rows& rows) {
  if (several_) return several_->lay_out(context, rows, job_, plan_);
  return gpu_->lay_out(context, rows, job_, plan_.gpu.value(), wanted_room(),
                       plan_.allowed_room(wished_));
}

void Placement::release_gpus() noexcept {
  if (gpu_) gpu_->release();
  if (several_) several_->release();
}

LayoutRoom Placement::wanted_room() {
  LayoutRoom room;
  if (!plan_.residents().has_arrays()) return room;
  for (const Job& job : needs_.foreseen) {
    const std::optional<GpuPlan> plan =
        plan_gpu_beside(plan_.residents(), job, gpu_->spec(), wished_.device,
                        wished_.host - needs_.held, call_.tuning);
    if (!plan) continue;
    room = {std::max(room.device, plan->workspace_bytes),
            std::max(room.pinned, plan->transfer_bytes)};
  }
  return room;
}

void Placement::replan(ArraysGo arrays, ErrorKind cause, const std::string& message) {
  const Plan before = plan_.summary;
  plan_again(arrays);
  next_climb_ = steps_ + patience_;
  call_.record({cause, message, before, plan_.summary});
}

void Placement::step_down(ArraysGo arrays) {
  try {
    throw;
  } catch (const OutOfMemory& error) {
    survive(error, arrays);
  } catch (const DeviceError& error) {
    leave_gpu(error);
  } catch (const IoError& error) {
    if (plan_.gpu || plan_.cpu.history != History::on_disk) throw;
    ceilings_.may_spill = false;
    replan(arrays, error.kind(), error.what());
  }
}

void Placement::survive(const OutOfMemory& error, ArraysGo arrays) {
  if (!shrink_share(error)) lower_ceiling(error);
  try {
    replan(arrays, error.kind(), error.what());
  } catch (const DeviceError& dead) {
    leave_gpu(dead);
  }
}

/// One of several GPUs that runs out of memory gets half as much, and so fewer rows or none.
bool Placement::shrink_share(const OutOfMemory& error) {
  const SharePlan* const full = share_named_by(error, plan_);
  if (error.kind() != ErrorKind::device_out_of_memory || full == nullptr) return false;
  const auto earlier = ceilings_.of_member.find(full->member);
  // A GPU that was given nothing is in a plan only if it is the best there is.
  if (earlier != ceilings_.of_member.end() && earlier->second == 0) return false;
  const Plan& plan = full->gpu.summary;
  ceilings_.of_member[full->member] =
      plan.peak_device_bytes > plan.minimum_device_bytes ? plan.peak_device_bytes / 2 : 0;
  return true;
}

void Placement::lower_ceiling(const OutOfMemory& error) {
  const Plan& plan = plan_.summary;
  const bool host = error.kind() == ErrorKind::host_out_of_memory;
  const std::int64_t peak = host ? plan.peak_host_bytes : plan.peak_device_bytes;
  const std::int64_t minimum = host ? plan.minimum_host_bytes : plan.minimum_device_bytes;
  (host ? ceilings_.host : ceilings_.device) =
      minimum + std::max<std::int64_t>(peak - minimum, 0) / 2;

  if (peak <= minimum && ++failures_at_minimum_ > retries_at_minimum) {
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
}

/// Called while `error` is being handled. The GPU is never used again.
void Placement::leave_gpu(const Error& error) {
  // One that has no share failed as the holder of an output, which the others cannot make good.
  const SharePlan* const share = share_named_by(error, plan_);
  if (several_ && share != nullptr && several_->give_up(share->gpu.summary.device, error))
    return replan(ArraysGo::anywhere, error.kind(), error.what());
  const bool rows_are_lost = call_.rows.on_device() && error.kind() == ErrorKind::device_fault;
  if (!gpu_ || !may_leave_gpu() || rows_are_lost) throw;
  gpu_.reset();
  call_.warn(std::string("moved to the CPU: ") + error.what());
  replan(ArraysGo::anywhere, error.kind(), error.what());
}

bool Placement::is_over_monitors_budget() const {
  const auto newly_below = [](std::int64_t budget, std::int64_t obeyed, std::int64_t used) {
    return budget != obeyed && budget < used;
  };
  return newly_below(call_.watcher.host_budget(), monitors_budgets_.host,
                     plan_.summary.peak_host_bytes) ||
         newly_below(call_.watcher.device_budget(), monitors_budgets_.device,
                     std::max(plan_.summary.peak_device_bytes, call_.device_bytes.held()));
}

void Placement::obey_monitors_budget(ArraysGo arrays) {
  const bool host =
      lower_if_set(too_many_bytes, call_.watcher.host_budget()) < plan_.summary.peak_host_bytes;
  replan(arrays, host ? ErrorKind::host_out_of_memory : ErrorKind::device_out_of_memory,
         "the monitor lowered the budget");
}

std::optional<WholePlan> Placement::better_plan(ArraysGo arrays) {
  const Plan& now = plan_.summary;
  const bool at_top = now.rung == Rung::resident && plan_.gpu.has_value() == (gpu_ || several_);
  if (at_top || steps_ < next_climb_) return std::nullopt;
  const Budgets learnt =
      std::exchange(ceilings_, {too_many_bytes, too_many_bytes, ceilings_.may_spill});
  const Budgets wished = wished_;
  const bool was_full = std::exchange(gpu_is_full_, false);
  std::optional<WholePlan> better = choose_plan(arrays);
  const auto size = [](const Plan& plan) { return plan.peak_device_bytes + plan.peak_host_bytes; };
  const bool worth_it =
      better && (better->gpu.has_value() != plan_.gpu.has_value()
                     ? better->gpu.has_value()
                     : better->summary.rung < now.rung || size(better->summary) / 2 > size(now));
  if (worth_it) {
    patience_ *= 2;
  } else {
    ceilings_ = learnt;
    wished_ = wished;
    gpu_is_full_ = was_full;
    better.reset();
  }
  next_climb_ = steps_ + patience_;
  return better;
}

}  // namespace tilemeans::detail
