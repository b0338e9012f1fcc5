#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace tilemeans::cli {

/// What the program is doing.
struct Activity {
  std::string name{};  ///< Such as "seeding".
  std::string pass{};  ///< Which of several runs of it, such as "k = 5"; may be empty.
  std::optional<double> fraction{};
  std::string detail{};
  bool may_end_early = false;  ///< Whether the time left is only an upper limit.
  bool minor = false;          ///< Whether a log mentions it only if it takes long.
};

/// Estimates the time left from the last several seconds, since iterations speed up as they go.
class TimeLeft {
 public:
  std::optional<double> update(double seconds, double fraction);

 private:
  struct Point {
    double seconds;
    double fraction;
  };

  std::optional<Point> older_;
  Point newer_{};
};

/// A line with a bar, of at most `width` characters; what matters least is left out first.
std::string bar_line(const Activity& activity, std::optional<double> seconds_left,
                     std::size_t width, bool unicode);

/// The same for a log.
std::string plain_line(const Activity& activity, std::optional<double> seconds_left);

}  // namespace tilemeans::cli
