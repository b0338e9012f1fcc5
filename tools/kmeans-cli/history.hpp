#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tilemeans::cli {

/// An evenly spaced selection of a run of any length, and its last point.
template <class Point>
class Thinned {
 public:
  void add(const Point& point) {
    if (!last_stays_) points_.pop_back();
    if (points_.size() == capacity) {
      for (std::size_t index = 0; index < capacity / 2; ++index)
        points_[index] = points_[2 * index];
      points_.resize(capacity / 2);
      stride_ *= 2;
    }
    points_.push_back(point);
    last_stays_ = seen_++ % stride_ == 0;
  }

  void amend_last(const Point& point) { points_.back() = point; }

  const std::vector<Point>& points() const { return points_; }

 private:
  static constexpr std::size_t capacity = 1024;

  std::vector<Point> points_;
  std::int64_t seen_ = 0;
  std::int64_t stride_ = 1;
  bool last_stays_ = true;
};

/// How a run went, for the report. Times are since the program began.
struct History {
  struct Step {
    int restart;
    int iteration;
    double inertia;
    double shift;
  };
  struct Trial {
    int number;
    double inertia;  ///< At its last iteration.
  };
  struct Memory {
    double seconds;
    std::int64_t host_bytes;
    std::int64_t device_bytes;
    std::optional<std::int64_t> process_bytes;
  };
  struct Mark {
    double seconds;
    std::string text;
  };

  Thinned<Step> steps;    ///< Of the latest fit.
  Thinned<Trial> trials;  ///< Of its --refine.
  Thinned<Memory> memory;
  std::vector<Mark> fallbacks;
};

}  // namespace tilemeans::cli
