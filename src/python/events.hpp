#pragma once

// What passes between a running call and Python: events, Ctrl-C and errors.

#include <nanobind/nanobind.h>

#include <exception>
#include <optional>
#include <stop_token>
#include <utility>

#include <tilemeans/tilemeans.hpp>

namespace tilemeans::python {

/// A `tilemeans.Report`.
nanobind::object to_python(const Report& report);

/// A new k x features array of the model's type.
nanobind::object centroids_of(const Model& model);

/// Sets Python's error to the class of `tilemeans._errors` that matches.
void set_python_error(const Error& error);

/// Forwards events to a `tilemeans.Callback`, taking the GIL for each. Python delivers `on_end`.
class PythonCallback final : public Callback {
 public:
  explicit PythonCallback(nanobind::handle target) : target_(target) {}

  void on_start(const FitStart& start) override;
  void on_progress(const Progress& progress) override;
  Verdict on_iteration(const Iteration& iteration) override;
  void on_fallback(const Fallback& fallback) override;

 private:
  nanobind::handle target_;
};

/// Runs a call without the GIL, and Python's signal handlers meanwhile. One that raises cancels the
/// call, so that a fit still writes its checkpoint, and its exception then takes `Cancelled`'s
/// place.
class Interruptible {
 public:
  std::stop_token token() const { return stop_.get_token(); }
  void check_signals();
  void cancel() { stop_.request_stop(); }

  template <class Call>
  void run(const Call& call) {
    try {
      const nanobind::gil_scoped_release release;
      call();
    } catch (const Cancelled&) {
      if (!raised_) throw;
    }
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  std::stop_source stop_;
  std::exception_ptr raised_;
};

/// Returns `use(execution)`, with that set to answer Ctrl-C.
template <class Use>
auto interruptibly(Execution execution, const Use& use) {
  Interruptible call;
  execution.stop = call.token();
  execution.heartbeat = [&] { call.check_signals(); };
  std::optional<decltype(use(execution))> result;
  call.run([&] { result = use(execution); });
  return std::move(result).value();
}

}  // namespace tilemeans::python
