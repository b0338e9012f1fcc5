#include "src/backend/cuda/frame.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <span>

#include "kernels/cuda/screen_bounds.hpp"
#include "src/backend/cuda/plan/gpu_workspace.hpp"

namespace tilemeans::detail {
namespace {

double median(std::span<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

/// Writes the mean of a sample of the centroids, and returns their typical distance from it.
/// Medians pick which of them count, so that outliers have no say.
double locate(Centroids centroids, double* centre) {
  const std::int64_t count = std::min(centroids.count, frame_rows);
  const auto sample = [&](std::int64_t index) {
    return centroids[index * centroids.count / count];
  };
  std::array<double, frame_rows> storage{};
  const std::span values(storage.data(), static_cast<std::size_t>(count));

  for (std::int64_t feature = 0; feature < centroids.features; ++feature) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = sample(i)[feature];
    centre[feature] = median(values);
  }
  std::array<double, frame_rows> radii{};
  for (std::int64_t i = 0; i < count; ++i) {
    values[i] = radii[i] = std::sqrt(canonical_distance(sample(i), centre, centroids.features));
  }
  std::ranges::sort(values);
  const auto apart = std::ranges::upper_bound(values, 0.0);
  if (apart == values.end()) return 0;
  const double radius = std::max(values[count / 2], *apart);

  for (std::int64_t feature = 0; feature < centroids.features; ++feature) {
    double shift = 0;
    int inliers = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      if (radii[i] > 4 * radius) continue;
      shift += sample(i)[feature] - centre[feature];
      ++inliers;
    }
    centre[feature] += shift / inliers;
  }
  return radius;
}

}  // namespace

double Frame::scale() const { return power_of_two(exponent_); }

bool Frame::fit_to(Centroids centroids) {
  const double radius = locate(centroids, proposed_);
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
  return true;
}

}  // namespace tilemeans::detail
