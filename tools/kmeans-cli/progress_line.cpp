#include "progress_line.hpp"

#include <algorithm>
#include <cmath>

#include "text.hpp"

namespace tilemeans::cli {
namespace {

constexpr std::size_t shortest_bar = 8;
constexpr std::size_t longest_bar = 30;

std::string percent(double fraction) {
  return std::to_string(static_cast<int>(std::clamp(fraction, 0.0, 1.0) * 100)) + "%";
}

/// "0:07" or "1:02:03".
std::string clock_time(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::ceil(std::min(seconds, 1e9)));
  const auto part = [](std::int64_t value) { return ":" + std::to_string(100 + value).substr(1); };
  if (whole < 3600) return std::to_string(whole / 60) + part(whole % 60);
  return std::to_string(whole / 3600) + part(whole / 60 % 60) + part(whole % 60);
}

std::string bar(double fraction, std::size_t width, bool unicode) {
  const auto full = static_cast<std::size_t>(std::clamp(fraction, 0.0, 1.0) * width);
  std::string text;
  for (std::size_t cell = 0; cell < width; ++cell) {
    text += unicode ? (cell < full ? "█" : "░") : (cell < full ? "#" : "-");
  }
  return text;
}

std::string after(const char* separator, const std::string& text) {
  return text.empty() ? text : separator + text;
}

}  // namespace

std::optional<double> TimeLeft::update(double seconds, double fraction) {
  constexpr double window_seconds = 10;
  const Point now{seconds, fraction};
  if (!older_ || fraction < newer_.fraction) older_ = newer_ = now;
  if (seconds - newer_.seconds >= window_seconds && fraction > newer_.fraction) {
    older_ = newer_;
    newer_ = now;
  }
  const double elapsed = seconds - older_->seconds;
  const double gained = fraction - older_->fraction;
  if (elapsed < 0.3 || gained <= 0) return std::nullopt;
  return std::max(0.0, 1 - fraction) * elapsed / gained;
}

std::string bar_line(const Activity& activity, std::optional<double> seconds_left,
                     std::size_t width, bool unicode) {
  const std::string share = activity.fraction ? percent(*activity.fraction) : "";
  // Room is kept for both figures, so that the bar holds still as they appear and grow.
  const std::string left =
      seconds_left ? (activity.may_end_early ? "<" : "") + clock_time(*seconds_left) + " left" : "";
  const std::size_t figures = activity.fraction ? 7 + std::max<std::size_t>(left.size(), 11) : 0;
  const std::string title = activity.name + after(" ", activity.pass);

  for (const std::string& detail : {after("  ", activity.detail), std::string()}) {
    const std::size_t used = title.size() + figures + detail.size();
    if (!activity.fraction && used <= width) return title + detail;
    if (!activity.fraction || used + 1 + shortest_bar > width) continue;
    const std::size_t cells =
        std::min(width - used - 1, std::clamp(width / 4, shortest_bar, longest_bar));
    return title + " " + bar(*activity.fraction, cells, unicode) +
           std::string(5 - share.size(), ' ') + share + detail + after("  ", left);
  }
  const std::string brief = activity.name + after(" ", share);
  if (brief.size() + after(" ", left).size() <= width) return brief + after(" ", left);
  return brief.size() <= width || share.empty() ? brief.substr(0, width) : share.substr(0, width);
}

std::string plain_line(const Activity& activity, std::optional<double> seconds_left) {
  std::string facts = after(", ", activity.detail);
  if (seconds_left) {
    facts += ", " + percent(activity.fraction.value_or(0)) +
             (activity.may_end_early ? ", at most " : ", about ") + duration(*seconds_left) +
             " left";
  }
  if (!facts.empty()) facts.front() = ':';
  return activity.name + after(" ", activity.pass) + facts;
}

}  // namespace tilemeans::cli
