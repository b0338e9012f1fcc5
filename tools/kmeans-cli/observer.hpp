#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include <tilemeans/fit.hpp>

#include "arguments.hpp"
#include "console.hpp"
#include "history.hpp"
#include "workload.hpp"

namespace tilemeans::cli {

/// "cuda:0 resident to cpu resident: why".
std::string fallback_text(const Fallback& fallback);

/// Follows the library's calls on behalf of the console, the --metrics file, the report and the
/// memory policy.
class Observer final : public Callback {
 public:
  Observer(const Arguments& arguments, const Workload& workload, Console& console);

  /// The workload's options for a call that this object follows.
  Options options(std::int64_t host_budget);
  /// Says that work has begun, from which point events are logged.
  void begin();

  /// To be read between calls.
  const History& history() const { return history_; }

  void on_start(const FitStart& start) override;
  void on_progress(const Progress& progress) override;
  Verdict on_iteration(const Iteration& iteration) override;
  void on_fallback(const Fallback& fallback) override;
  void on_warning(std::string_view message) override;

 private:
  /// Counts from 1 for the trials of --refine, which follow the starts; otherwise it is 0.
  int trial_of(int restart) const;
  Steering on_sample(ResourceSample sample);
  void log(const std::string& line);

  const Arguments& arguments_;
  const Workload& workload_;
  Console& console_;

  // For the thread that calls the library.
  std::string pass_;
  std::int64_t k_ = 0;
  int starts_ = 1;
  bool in_batches_ = false;
  std::string last_iteration_;

  // For the monitor's thread.
  double last_logged_sample_ = 0;
  bool paused_ = false;

  std::atomic<std::int64_t> held_beside_ = 0;
  std::mutex mutex_;
  History history_;
  bool begun_ = false;
  std::string first_sample_;  ///< It comes before the library has accepted the job.
  std::optional<io::LogFile> metrics_;
};

}  // namespace tilemeans::cli
