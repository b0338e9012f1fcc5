#include "src/backend/cpu/extent.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/common/random.hpp"

namespace tilemeans::detail {

const double* sample_row(const Rows& rows, const ExtentBuffers& buffers, std::int64_t index,
                         std::int64_t count) {
  const std::int64_t stretch = std::max<std::int64_t>(rows.count() / count, 1);
  const auto within = static_cast<std::int64_t>(mix(index + 1) % stretch);
  rows.copy_row((index * stretch + within) % rows.count(), buffers.row_scratch, buffers.sample);
  return buffers.sample;
}

ExtentBuffers find_extent(const CpuContext& context, const ExtentBuffers& buffers) {
  const Rows& rows = *context.rows;
  const std::int64_t features = rows.features();
  double* const typical = buffers.offsets;  // The median of three rows.
  std::copy_n(sample_row(rows, buffers, 0, 3), features, buffers.low);
  std::copy_n(sample_row(rows, buffers, 1, 3), features, buffers.high);
  const double* third = sample_row(rows, buffers, 2, 3);
  for (std::int64_t f = 0; f < features; ++f) {
    const auto [low, high] = std::minmax(buffers.low[f], buffers.high[f]);
    typical[f] = std::clamp(third[f], low, high);
  }

  std::array<double, 256> radii{};
  const std::int64_t count = std::min(std::ssize(radii), rows.count());
  for (std::int64_t i = 0; i < count; ++i) {
    const double* row = sample_row(rows, buffers, i, count);
    for (std::int64_t f = 0; f < features; ++f)
      radii[i] = std::max(radii[i], std::abs(row[f] - typical[f]));
  }
  double* const usual = radii.data() + (count - 1) * 49 / 50;
  std::nth_element(radii.data(), usual, radii.data() + count);
  const double reach = *usual > 0 ? 16 * *usual : HUGE_VAL;
  for (std::int64_t f = 0; f < features; ++f) {
    buffers.low[f] = std::max(context.facts.minimum[f], typical[f] - reach);
    buffers.high[f] = std::min(context.facts.maximum[f], typical[f] + reach);
  }
  return buffers;
}

void guess_extent(Centroids centroids, const ExtentBuffers& buffers) {
  const std::int64_t features = centroids.features;
  std::copy_n(centroids[0], features, buffers.low);
  std::copy_n(centroids[0], features, buffers.high);
  double widest = 0;
  for (std::int64_t c = 1; c < centroids.count; ++c) {
    for (std::int64_t f = 0; f < features; ++f) {
      buffers.low[f] = std::min(buffers.low[f], centroids[c][f]);
      buffers.high[f] = std::max(buffers.high[f], centroids[c][f]);
      widest = std::max(widest, buffers.high[f] - buffers.low[f]);
    }
  }
  for (std::int64_t f = 0; f < features; ++f) {
    buffers.low[f] -= 2 * widest;
    buffers.high[f] += 2 * widest;
  }
}

Grid make_grid(const ExtentBuffers& buffers, std::int64_t features) {
  // A squared distance on the grid is below (2 half)^2 features, which must not exceed 2^31.
  const auto half = static_cast<int>(
      std::sqrt(0x1p29 / static_cast<double>(std::max<std::int64_t>(features, 2))));
  double widest = 0;
  for (std::int64_t f = 0; f < features; ++f)
    widest = std::max(widest, buffers.high[f] - buffers.low[f]);
  const double scale = widest > 0 ? std::min((2 * half - 1) / widest, most_grid_scale) : 1;
  // Each column's least value lands on the grid, so bits are rounded without any loss.
  for (std::int64_t f = 0; f < features; ++f) {
    const double steps = (buffers.high[f] - buffers.low[f]) * scale;
    buffers.offsets[f] = buffers.low[f] + std::floor(steps / 2 + 0.75) / scale;
  }
  return {buffers.offsets, scale, half, false, features, grid_words(features)};
}

}  // namespace tilemeans::detail
