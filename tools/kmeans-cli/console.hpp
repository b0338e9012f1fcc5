#pragma once

#include <chrono>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "progress_line.hpp"

namespace tilemeans::cli {

/// One run's dealings with its user: progress and warnings on stderr, the result on stdout, and the
/// request to stop. Any thread may call it.
class Console {
 public:
  explicit Console(std::stop_token stop);

  void set_quiet(bool quiet) { quiet_ = quiet; }
  /// A mute console prints nothing at all, but still collects warnings.
  void set_mute(bool mute) { mute_ = mute; }
  const std::stop_token& stop() const { return stop_; }
  void throw_if_stopped() const;
  /// Since the program began.
  double seconds() const;

  /// A bar on a terminal. Elsewhere, a line when an activity first begins and ever fewer after.
  void show(const Activity& activity);
  /// A line that --quiet leaves out.
  void note(const std::string& text);
  /// A repeated warning is left out.
  void warn(const std::string& text);
  void warn(const std::vector<std::string>& texts);
  void error(const std::string& text);
  std::vector<std::string> warnings() const;

  /// Writes to stdout; throws `IoError` if that fails.
  void print(std::string_view text);

 private:
  void write_line(const std::string& text);
  void erase_bar();

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const std::stop_token stop_;
  const bool terminal_;
  const bool unicode_;
  bool quiet_ = false;
  bool mute_ = false;

  mutable std::mutex mutex_;
  std::vector<std::string> warnings_;
  std::string current_;  ///< The name and pass that `time_left_` follows.
  TimeLeft time_left_;
  std::set<std::string> announced_;
  double last_shown_ = 0;
  bool bar_visible_ = false;
};

}  // namespace tilemeans::cli
