#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <thread>

#include <tilemeans/callback.hpp>

#include "src/backend/job.hpp"
#include "src/base/float_modes.hpp"
#include "src/base/system/allowance.hpp"
#include "src/data/device_survey.hpp"
#include "src/data/host_pass.hpp"
#include "src/runtime/monitor/watcher.hpp"

namespace tilemeans::detail {

/// Carries an exception from the caller's own code past the retry loop, which must not act on it.
struct CallersException {
  std::exception_ptr error;
};

/// Runs a callback or a sink.
template <class Function>
decltype(auto) run_callers_code(Function&& function) {
  const DefaultFloatModes restored_afterwards;
  try {
    return function();
  } catch (...) {
    throw CallersException{std::current_exception()};
  }
}

/// Runs the body of a public function.
template <class Body>
decltype(auto) at_api_boundary(Body&& body) {
  const DefaultFloatModes modes;
  try {
    return body();
  } catch (const CallersException& callers) {
    std::rethrow_exception(callers.error);
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(ErrorKind::host_out_of_memory, "out of host memory", 0);
  }
}

/// How often an allocation that cannot be made smaller is tried again.
inline constexpr int retries_at_minimum = 2;

template <class Attempt>
decltype(auto) with_retries(Attempt attempt) {
  for (int failures = 0;; ++failures) {
    try {
      return attempt();
    } catch (const OutOfMemory&) {
      if (failures == retries_at_minimum) throw;
    }
  }
}

/// Throws `InvalidArgument` for a negative count, a bad list of GPUs, or a method that does not
/// exist.
void check_execution(const Execution& execution);

/// The device for work that keeps to one. Of listed GPUs, that is the one with the rows.
Device single_device(const Execution& execution, const AnyView* device_rows = nullptr);

/// A caller's pool hides its free memory from CUDA, so there a budget is taken at its word.
inline bool trusts_device_budget(const Execution& execution) {
  return execution.device_resource != nullptr && execution.device_memory > 0;
}

/// `overrides`, with the method that `execution` names.
Tuning tuning_for(const Execution& execution, Tuning overrides = {});

/// Any input, also one in GPU memory, for reading on the host.
Rows open_rows(const Input& input);

/// Copies host bytes to a GPU, after the work queued on `stream`; complete on return.
void write_output(void* to, const void* from, std::int64_t bytes, Stream stream);

/// What `execution` asks for, as far as this process's limits have room for it now.
Allowance allowance(const Execution& execution);
int thread_count(const Execution& execution);
std::int64_t host_budget(const Execution& execution);

/// What one public call owns from start to end: its rows, memory, threads, monitor and report.
class Call {
 public:
  Call(const Input& input, const Execution& how, const Tuning& overrides,
       std::span<Callback* const> callbacks = {}, Team* ranks = nullptr);

  /// For the first passes, which come before any back end's.
  HostPassContext host_pass() { return host_pass(rows); }
  HostPassContext host_pass(const Rows& over);
  /// Frees what those passes took on a GPU.
  void release_survey() { survey_.reset(); }

  /// The lower of the caller's and the monitor's.
  std::int64_t host_budget() const;
  std::int64_t given_host_budget() const { return allowed.host_bytes; }
  /// Counts room for spill files in a folder that is itself in memory.
  void set_spilled_to_memory(std::int64_t bytes) { spilled_to_memory_ = bytes; }

  /// The next pass takes `phase` from `done` to `done + pass_worth`, of `total`.
  void begin_pass(Phase phase, double done, double total, double pass_worth);
  void begin_pass_over_rows(Phase phase);
  void set_restart(int restart) { progress_.restart = restart; }
  void set_rows_per_pass(std::int64_t count) { rows_per_pass_ = count; }

  /// While one lives, progress stays where it puts it, whatever passes begin.
  class HeldProgress {
   public:
    HeldProgress(Call& call, Phase phase, double done, double total) : call_(call) {
      call.begin_pass(phase, done, total, 0);
      call.progress_is_held_ = true;
    }
    HeldProgress(const HeldProgress&) = delete;
    HeldProgress& operator=(const HeldProgress&) = delete;
    ~HeldProgress() { call_.progress_is_held_ = false; }

   private:
    Call& call_;
  };

  /// Counts rows, tells callbacks of progress, and throws if the call is cancelled. Any thread.
  void tick(std::int64_t rows_done);

  bool is_calling_thread() const { return std::this_thread::get_id() == calling_thread_; }

  void warn(const std::string& message);
  void record(const Fallback& fallback);

  template <class Notify>
  void for_each_callback(Notify notify) {
    for (Callback* callback : callbacks_) run_callers_code([&] { notify(*callback); });
  }

  double seconds() const;

  /// The report, with the peaks and the total time brought up to date.
  Report& report();

  const Execution& execution;
  const Tuning tuning;
  Team alone;
  Team& team;
  Rows rows;
  HostMemory memory;
  MemoryCounter device_bytes;
  Watcher watcher;
  const Allowance allowed;  ///< After the watcher, whose thread has then taken its memory.
  ThreadPool pool;

 private:
  using Clock = std::chrono::steady_clock;

  void tell_progress();

  std::span<Callback* const> callbacks_;
  std::int64_t spilled_to_memory_ = 0;
  std::thread::id calling_thread_ = std::this_thread::get_id();
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_told_{};
  Progress progress_;
  bool progress_is_held_ = false;
  double pass_worth_ = 0;
  std::int64_t rows_per_pass_ = rows.count();
  std::atomic<std::int64_t> rows_done_{0};
  Report report_;
  std::unique_ptr<DeviceSurvey> survey_;
};

}  // namespace tilemeans::detail
