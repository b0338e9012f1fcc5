#include "src/runtime/call.hpp"

#include <algorithm>

#include "src/backend/cuda/gpu.hpp"

namespace tilemeans::detail {
namespace {

void check_devices(const Execution& execution) {
  if (execution.device.kind == Device::Kind::cpu && !execution.devices.empty())
    throw InvalidArgument("the device is cpu, but devices lists GPUs");
  for (const Device device : execution.devices) {
    if (device.kind != Device::Kind::cuda || device.ordinal < 0)
      throw InvalidArgument("devices lists " + to_string(device) + "; it takes GPUs by number");
    if (std::ranges::count(execution.devices, device) > 1)
      throw InvalidArgument(to_string(device) + " is listed twice");
  }
}

}  // namespace

void check_execution(const Execution& execution) {
  check_devices(execution);
  const auto check = [](const char* name, std::int64_t value) {
    if (value >= 0) return;
    throw InvalidArgument(std::string(name) + " is " + std::to_string(value) +
                          "; it must be positive, or 0 for the default");
  };
  check("threads", execution.threads);
  check("host_memory", execution.host_memory);
  check("device_memory", execution.device_memory);
  if (execution.gpu_method.empty() || gpu_method_named(execution.gpu_method)) return;
  std::string names;
  for (const GpuMethod method : gpu_methods)
    names += (names.empty() ? "" : ", ") + std::string(to_string(method));
  throw InvalidArgument("there is no GPU method '" + execution.gpu_method + "'; choose from " +
                        names);
}

Device single_device(const Execution& execution, const AnyView* device_rows) {
  if (execution.devices.empty()) return execution.device;
  if (device_rows == nullptr || device_rows->rows == 0) return execution.devices.front();
  const Device holder = Device::cuda(gpu_holding(*device_rows));
  if (std::ranges::count(execution.devices, holder) > 0) return holder;
  throw InvalidArgument("the rows are on GPU " + std::to_string(holder.ordinal) +
                        ", which is not among the listed devices; use device " + to_string(holder));
}

Tuning tuning_for(const Execution& execution, Tuning overrides) {
  if (!execution.gpu_method.empty()) overrides.gpu_method = execution.gpu_method;
  return overrides;
}

Rows open_rows(const Input& input) { return Rows(input, read_device_rows); }

void write_output(void* to, const void* from, std::int64_t bytes, Stream stream) {
  write_to_device(to, from, bytes, stream);
}

Allowance allowance(const Execution& execution) {
  Allowance allowed = allot({execution.threads, execution.host_memory});
  // A caller's pool may be mapped already, so there a budget is taken at its word.
  if (execution.host_resource != nullptr && execution.host_memory > 0)
    allowed.host_bytes = execution.host_memory;
  return allowed;
}

int thread_count(const Execution& execution) { return allowance(execution).threads; }

std::int64_t host_budget(const Execution& execution) { return allowance(execution).host_bytes; }

Call::Call(const Input& input, const Execution& how, const Tuning& overrides,
           std::span<Callback* const> callbacks, Team* ranks)
    : execution(how),
      tuning(tuning_for(how, overrides)),
      team(ranks != nullptr ? *ranks : alone),
      rows(open_rows(input)),
      memory(how.host_resource),
      watcher(how, memory.counter(), device_bytes),
      allowed(allowance(how)),
      pool(allowed.threads),
      callbacks_(callbacks) {
  check_execution(how);
  const Team::Share share = team.share(rows.count());
  check_shape(share.total, rows.features());
  rows.set_share(share.first, share.total);
}

std::int64_t Call::host_budget() const {
  const std::int64_t lowered = watcher.host_budget();
  return lowered > 0 ? std::min(lowered, allowed.host_bytes) : allowed.host_bytes;
}

HostPassContext Call::host_pass(const Rows& over) {
  rows_per_pass_ = over.count();
  begin_pass_over_rows(Phase::scanning);
  const auto poll = [this](std::int64_t done) {
    tick(done);
    if (watcher.pause_requested()) watcher.wait_while_paused();
  };
  if (!survey_ && rows.on_device() && rows.count() > 0 &&
      execution.device.kind != Device::Kind::cpu) {
    survey_ = start_survey(rows, execution.device_resource, device_bytes,
                           execution.device_memory > 0 ? execution.device_memory : INT64_MAX, poll);
  }
  const std::int64_t room = host_budget() - memory.counter().held() - spilled_to_memory_;
  return {over, memory, pool, team, room, poll, survey_.get()};
}

void Call::begin_pass(Phase phase, double done, double total, double pass_worth) {
  if (progress_is_held_) return tick(0);
  const bool new_phase = phase != progress_.phase || last_told_ == Clock::time_point{};
  progress_ = {phase, progress_.restart, done, total};
  pass_worth_ = pass_worth;
  rows_done_ = 0;
  if (new_phase) tell_progress();
  tick(0);
}

void Call::begin_pass_over_rows(Phase phase) {
  const auto count = static_cast<double>(rows_per_pass_);
  begin_pass(phase, 0, count, count);
}

void Call::tick(std::int64_t rows_done) {
  if (rows_done > 0) rows_done_ += rows_done;
  if ((!callbacks_.empty() || execution.heartbeat) && is_calling_thread() &&
      Clock::now() - last_told_ >= std::chrono::milliseconds(100)) {
    tell_progress();
  }
  watcher.throw_if_cancelled();
}

void Call::tell_progress() {
  last_told_ = Clock::now();
  if (execution.heartbeat) run_callers_code(execution.heartbeat);
  Progress now = progress_;
  const auto count = static_cast<double>(std::max<std::int64_t>(rows_per_pass_, 1));
  now.done += pass_worth_ * std::min(1.0, static_cast<double>(rows_done_) / count);
  for_each_callback([&](Callback& callback) { callback.on_progress(now); });
}

void Call::warn(const std::string& message) {
  if (std::ranges::find(report_.warnings, message) == report_.warnings.end()) {
    report_.warnings.push_back(message);
    for_each_callback([&](Callback& callback) { callback.on_warning(message); });
  }
}

void Call::record(const Fallback& fallback) {
  report_.fallbacks.push_back(fallback);
  for_each_callback([&](Callback& callback) { callback.on_fallback(fallback); });
}

double Call::seconds() const {
  return std::chrono::duration<double>(Clock::now() - start_).count();
}

Report& Call::report() {
  report_.peak_host_bytes = memory.counter().peak() + spilled_to_memory_;
  report_.peak_device_bytes = device_bytes.peak();
  report_.seconds.total = seconds();
  return report_;
}

}  // namespace tilemeans::detail
