#include "console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <utility>

#include <tilemeans/error.hpp>

#include "text.hpp"

namespace tilemeans::cli {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string_view locale = environment(name);
    if (!locale.empty()) return locale.ends_with("UTF-8") || locale.ends_with("utf8");
  }
  return false;
}

/// Asked each time, because windows are resized.
std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void write_to_stderr(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

Console::Console(std::stop_token stop)
    : stop_(std::move(stop)),
      terminal_(isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb"),
      unicode_(locale_is_utf8()) {}

void Console::throw_if_stopped() const {
  if (stop_.stop_requested()) throw Cancelled("stopped on request");
}

double Console::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Console::show(const Activity& activity) {
  if (quiet_ || mute_) return;
  const std::scoped_lock lock(mutex_);
  const double now = seconds();
  if (const std::string key = activity.name + activity.pass; key != current_) {
    current_ = key;
    time_left_ = {};
  }
  const std::optional<double> left =
      activity.fraction ? time_left_.update(now, *activity.fraction) : std::nullopt;

  const bool first_time = (terminal_ || !activity.minor) && announced_.insert(activity.name).second;
  const double pause = terminal_ ? 0.08 : std::clamp(now / 4, 10.0, 300.0);
  if (!first_time && now - last_shown_ < pause) return;
  last_shown_ = now;
  if (terminal_) {
    // The last column stays free: filling it makes some terminals wrap.
    write_to_stderr("\r" + bar_line(activity, left, terminal_width() - 1, unicode_) + "\x1b[K");
    bar_visible_ = true;
  } else {
    write_line(plain_line(activity, left));
  }
}

void Console::note(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (!quiet_) write_line(text);
}

void Console::warn(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(warnings_, text) != warnings_.end()) return;
  warnings_.push_back(text);
  write_line("warning: " + text);
}

void Console::warn(const std::vector<std::string>& texts) {
  for (const std::string& text : texts) warn(text);
}

void Console::error(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  write_line("error: " + text);
}

std::vector<std::string> Console::warnings() const {
  const std::scoped_lock lock(mutex_);
  return warnings_;
}

void Console::print(std::string_view text) {
  if (mute_) return;
  const std::scoped_lock lock(mutex_);
  erase_bar();
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  // A reader such as `head` has had all it wants.
  if (errno == EPIPE) return;
  throw IoError("cannot write to standard output: " + std::generic_category().message(errno));
}

void Console::write_line(const std::string& text) {
  if (mute_) return;
  erase_bar();
  write_to_stderr(printable(text) + "\n");
}

void Console::erase_bar() {
  if (std::exchange(bar_visible_, false)) write_to_stderr("\r\x1b[K");
}

}  // namespace tilemeans::cli
