#include "src/backend/cuda/frame.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <span>

#include "kernels/cuda/screen_bounds.hpp"
#include "src/backend/cuda/gpu.hpp"

namespace tilemeans::detail {
namespace {

/// Up to `frame_rows` evenly spaced points.
class Spaced {
 public:
  explicit Spaced(Centroids points) : points_(points) {}

  std::int64_t count() const { return std::min(points_.count, frame_rows); }
  std::int64_t features() const { return points_.features; }
  const double* operator[](std::int64_t index) const {
    return points_[index * points_.count / count()];
  }

 private:
  Centroids points_;
};

/// How points lie about a centre. Medians say which of them count, so that outliers have no say.
struct Spread {
  Spread(const Spaced& points, const double* centre) {
    for (std::int64_t i = 0; i < points.count(); ++i)
      radii[i] = std::sqrt(canonical_distance(points[i], centre, points.features()));
    auto storage = radii;
    const std::span sorted(storage.data(), static_cast<std::size_t>(points.count()));
    std::ranges::sort(sorted);
    const auto apart = std::ranges::upper_bound(sorted, 0.0);
    if (apart != sorted.end()) radius = std::max(sorted[sorted.size() / 2], *apart);
    for (std::int64_t i = 0; i < points.count(); ++i) {
      for (std::int64_t f = 0; counts(i) && f < points.features(); ++f)
        extent = std::max(extent, std::abs(points[i][f] - centre[f]));
    }
  }

  bool counts(std::int64_t index) const { return radii[index] <= 4 * radius; }

  std::array<double, frame_rows> radii{};
  double radius = 0;
  double extent = 0;  ///< The farthest coordinate.
};

/// Writes the mean of the points that count, and returns their typical distance from it.
double locate(const Spaced& points, double* centre) {
  std::array<double, frame_rows> values{};
  const std::int64_t middle = points.count() / 2;
  for (std::int64_t feature = 0; feature < points.features(); ++feature) {
    for (std::int64_t i = 0; i < points.count(); ++i) values[i] = points[i][feature];
    std::nth_element(values.begin(), values.begin() + middle, values.begin() + points.count());
    centre[feature] = values[middle];
  }
  const Spread spread(points, centre);
  for (std::int64_t feature = 0; feature < points.features(); ++feature) {
    double shift = 0;
    int inliers = 0;
    for (std::int64_t i = 0; i < points.count(); ++i) {
      if (!spread.counts(i)) continue;
      shift += points[i][feature] - centre[feature];
      ++inliers;
    }
    centre[feature] += shift / inliers;
  }
  return spread.radius;
}

}  // namespace

RowSample::RowSample(const Rows& rows, bool is_spread, HostMemory& memory)
    : values_(memory, std::min(frame_rows, rows.count()) * rows.features()),
      rows_{values_.data(), std::min(frame_rows, rows.count()), rows.features()} {
  const std::int64_t count = rows_.count;
  const std::int64_t features = rows_.features;
  if (count == 0) return;
  const std::int64_t step = is_spread ? rows.count() / count : 1;
  const HostArray<std::byte> scratch(memory, count * (16 * features + 16));
  if (!rows.on_device()) {
    for (std::int64_t i = 0; i < count; ++i)
      rows.copy_row(i * step, scratch.data(), &values_[i * features]);
    return;
  }
  AnyView view = rows_of(*rows.view(), 0, count);
  view.row_stride *= step;
  Rows spaced(InputAccess::from_view(view), read_device_rows);
  spaced.set_scaling(rows.scaling());
  with_compute_type(rows.type(), [&]<class Row>(Row) {
    std::copy_n(static_cast<const Row*>(spaced.read(0, count, scratch.data()).values),
                count * features, values_.data());
  });
}

double Frame::scale() const { return power_of_two(exponent_); }

bool Frame::fit_to(Centroids centroids, Centroids rows) {
  const double radius = locate(Spaced(centroids), proposed_);
  if (placed_ && radius == 0) return false;
  const int exponent =
      radius > 0 ? std::ilogb(typical_radius) - std::clamp(std::ilogb(radius), -900, 900) : 0;
  // A new frame costs a pass over the rows and their bounds, so a roughly right one stays.
  if (placed_ && std::abs(exponent - exponent_) <= 3 &&
      std::sqrt(canonical_distance(proposed_, centre_, centroids.features)) <= 2 * radius) {
    return false;
  }
  std::copy_n(proposed_, centroids.features, centre_);
  exponent_ = exponent;
  placed_ = true;
  if (narrow_centre_ != nullptr) narrow(centroids.features, radius);

  const Spread of_centroids(Spaced(centroids), centre_);
  const Spread of_rows(Spaced(rows), centre_);
  radius_ = std::max(of_centroids.radius, of_rows.radius) * scale();
  // Rows reach a little beyond a sample of them, and well beyond their means.
  extent_ = std::max(of_centroids.extent, of_rows.extent) * scale() * (rows.count > 0 ? 1.15 : 2);
  return true;
}

/// Rounds the centre to float32, unless that would move it noticeably.
void Frame::narrow(std::int64_t features, double radius) {
  for (std::int64_t f = 0; f < features; ++f) {
    narrow_centre_[f] = static_cast<float>(std::clamp<double>(centre_[f], -FLT_MAX, FLT_MAX));
    proposed_[f] = narrow_centre_[f];
  }
  is_narrow_ = std::abs(exponent_) <= 80 &&
               std::sqrt(canonical_distance(proposed_, centre_, features)) <= radius / 16;
  if (is_narrow_) std::copy_n(proposed_, features, centre_);
}

}  // namespace tilemeans::detail
