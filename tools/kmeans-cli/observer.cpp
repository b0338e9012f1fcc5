#include "observer.hpp"

#include <algorithm>
#include <utility>

#include "json_output.hpp"
#include "text.hpp"

namespace tilemeans::cli {

std::string fallback_text(const Fallback& fallback) {
  const auto place = [](const Plan& plan) {
    return to_string(plan.device) + " " + std::string(to_string(plan.rung));
  };
  return place(fallback.before) + " to " + place(fallback.after) + ": " + fallback.message;
}

Observer::Observer(const Arguments& arguments, const Workload& workload, Console& console)
    : arguments_(arguments), workload_(workload), console_(console) {}

Options Observer::options(std::int64_t host_budget) {
  held_beside_ = workload_.held_bytes();
  Options options = workload_.options();
  options.labels = false;
  options.callbacks = {this};
  options.checkpoint.overwrite = arguments_.overwrite;
  options.execution.host_memory = host_budget;
  options.execution.stop = console_.stop();

  const MemoryPolicy& policy = arguments_.policy;
  if (!arguments_.outputs.metrics.empty() || !arguments_.outputs.report.empty() ||
      policy.pause_below_available != 0 || policy.cancel_above_process != 0) {
    options.execution.monitor = {[this](const ResourceSample& sample) { return on_sample(sample); },
                                 std::chrono::milliseconds(100)};
  }
  return options;
}

void Observer::begin() {
  const std::scoped_lock lock(mutex_);
  const std::filesystem::path& file = arguments_.outputs.metrics;
  if (std::exchange(begun_, true) || file.empty()) return;
  metrics_.emplace(file, arguments_.options.checkpoint.resume, console_.stop());
  log(first_sample_);
}

void Observer::log(const std::string& line) {
  try {
    if (metrics_) metrics_->write(line);
  } catch (const Error& error) {
    // The fit is worth more than its log, and hears of a stop by itself.
    if (error.kind() != ErrorKind::cancelled)
      console_.warn(error.what() + std::string("; going on without metrics"));
    metrics_.reset();
  }
}

void Observer::on_start(const FitStart& start) {
  begin();
  k_ = start.k;
  starts_ = start.starts;
  in_batches_ = start.algorithm == Algorithm::minibatch;
  if (arguments_.command == Command::sweep) pass_ = "k = " + grouped(k_);
  last_iteration_.clear();
  if (start.resumed) {
    console_.note("resuming from " + arguments_.options.checkpoint.directory.string());
  }
  const std::scoped_lock lock(mutex_);
  history_.steps = {};
  history_.trials = {};
}

int Observer::trial_of(int restart) const { return std::max(0, restart + 1 - starts_); }

void Observer::on_progress(const Progress& progress) {
  if (progress.phase == Phase::scanning) pass_.clear();
  Activity activity{.name = std::string(to_string(progress.phase)), .pass = pass_};
  if (progress.total > 0) activity.fraction = progress.done / progress.total;
  const bool in_start = progress.phase == Phase::seeding || progress.phase == Phase::iterating;
  activity.minor = !in_start;
  if (const int trial = trial_of(progress.restart); trial > 0 && in_start) {
    // The number of trials is not known, so there is no bar.
    return console_.show({.name = "refining", .pass = pass_, .detail = "trial " + grouped(trial)});
  }
  if (starts_ > 1 && in_start) {
    activity.pass += (pass_.empty() ? "start " : ", start ") + grouped(progress.restart + 1) + "/" +
                     grouped(starts_);
  }
  if (progress.phase == Phase::seeding) {
    activity.detail = grouped(static_cast<std::int64_t>(progress.done)) + " of " +
                      counted(static_cast<std::int64_t>(progress.total), "seed");
    last_iteration_.clear();
  } else if (progress.phase == Phase::iterating) {
    activity.detail = last_iteration_;
    activity.may_end_early = true;
  }
  console_.show(activity);
}

Verdict Observer::on_iteration(const Iteration& iteration) {
  last_iteration_ = (in_batches_ ? "pass " : "step ") + grouped(iteration.iteration) +
                    ", inertia " + number(iteration.inertia, 5);
  on_progress({Phase::iterating, iteration.restart, static_cast<double>(iteration.iteration),
               static_cast<double>(workload_.options().max_iter)});
  const std::scoped_lock lock(mutex_);
  if (const int trial = trial_of(iteration.restart); trial == 0) {
    history_.steps.add(
        {iteration.restart, iteration.iteration, iteration.inertia, iteration.shift});
  } else if (!history_.trials.points().empty() && history_.trials.points().back().number == trial) {
    history_.trials.amend_last({trial, iteration.inertia});
  } else {
    history_.trials.add({trial, iteration.inertia});
  }
  if (metrics_) log(iteration_event(console_.seconds(), k_, iteration));
  return Verdict::proceed;
}

void Observer::on_warning(std::string_view message) { console_.warn(std::string(message)); }

void Observer::on_fallback(const Fallback& fallback) {
  const std::string text = fallback_text(fallback);
  console_.note("falling back from " + text);
  begin();
  const std::scoped_lock lock(mutex_);
  history_.fallbacks.push_back({console_.seconds(), text});
  log(fallback_event(console_.seconds(), fallback));
}

Steering Observer::on_sample(ResourceSample sample) {
  const Steering steering = arguments_.policy(sample);
  const bool pause = steering.action == Steering::Action::pause;
  const bool changed = std::exchange(paused_, pause) != pause;
  if (changed) {
    console_.note(pause ? "paused: less memory is available than --pause-below asks for"
                        : "going on after the pause");
  }

  // To the user, the rows that were read are part of the fit.
  sample.host.fit_bytes += held_beside_;
  sample.seconds = console_.seconds();
  const std::scoped_lock lock(mutex_);
  history_.memory.add(
      {sample.seconds, sample.host.fit_bytes, sample.device.fit_bytes, sample.host.process_bytes});
  if (!begun_) {
    first_sample_ = resource_event(sample);
  } else if (changed || sample.seconds - last_logged_sample_ >= 0.5) {
    last_logged_sample_ = sample.seconds;
    log(resource_event(sample));
  }
  return steering;
}

}  // namespace tilemeans::cli
