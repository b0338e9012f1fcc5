#include "src/backend/cpu/screened_centroids.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/row_kernels.hpp"
#include "src/backend/cpu/centroid_groups.hpp"

namespace tilemeans::detail {

Screen::Screen(const Grid& on, double bound_scale)
    : grid(on),
      unit(static_cast<float>(no_bound /
                              (2 * on.half * std::sqrt(static_cast<double>(on.features))))),
      rounding_(1 + static_cast<float>(on.features + 16) * 0x1p-23F),
      bound_scale_(static_cast<float>(bound_scale)) {}

float Screen::at_least(double canonical) const {
  const double length = std::sqrt(canonical) * grid.scale * (1 + 0x1p-20) + 0x1p-10;
  return length < 0x1p100 ? static_cast<float>(length) : HUGE_VALF;
}

void ScreenedCentroids::reset(const Screen& screen, Centroids centroids, std::int64_t size_of_group,
                              bool tracked, HostMemory& memory, ThreadPool& pool,
                              const std::function<void(std::int64_t)>& poll) {
  exact = centroids;
  tracked_ = tracked;
  group_size = size_of_group;
  groups = ceil_div(centroids.count, group_size);
  const std::span order(at.order, centroids.count);
  if (tracked) {
    order_into_groups(centroids, group_size, order, memory, poll);
  } else {
    std::iota(order.begin(), order.end(), 0);
  }
  refresh(screen, true, pool);
}

void ScreenedCentroids::update(const Screen& screen, Centroids centroids, ThreadPool& pool) {
  exact = centroids;
  refresh(screen, false, pool);
}

void ScreenedCentroids::refresh(const Screen& screen, bool all_moved, ThreadPool& pool) {
  const int workers = exact.count * exact.features < 1 << 15 ? 1 : pool.threads();
  pool.run(groups, workers,
           [&](std::int64_t group, int) { refresh_group(screen, group, all_moved); });
  margin = 0;
  for (std::int64_t c = 0; c < exact.count; ++c) margin = std::max(margin, at.facts[c].margin);
}

void ScreenedCentroids::refresh_group(const Screen& screen, std::int64_t group, bool all_moved) {
  const ScreenKernels kernels = screen_kernels(DataType::float64, screen.grid.bits);
  const auto distance = row_kernels(DataType::float64).distance;
  const std::span order(at.order + group * group_size, members(group));
  GroupFacts& facts = at.groups[group] = {};

  for (std::int32_t& member : order) {
    const std::int32_t c = member;
    CentroidFacts& own = at.facts[c];
    double* const previous = tracked_ ? at.previous + c * exact.features : nullptr;
    own.group = static_cast<std::int32_t>(group);
    own.drift = 0;
    if (all_moved || !std::equal(previous, previous + exact.features, exact[c])) {
      own.drift =
          all_moved ? HUGE_VALF : screen.at_least(distance(exact[c], previous, exact.features));
      if (tracked_) std::copy_n(exact[c], exact.features, previous);
      round(screen, kernels, c);
      facts.drift = std::max(facts.drift, screen.bound_above(own.drift));
      std::swap(member, order[facts.movers++]);
    }
    facts.upper_margin = std::max(facts.upper_margin, own.upper_margin);
  }
  if (facts.movers > 0) pack(screen.grid, group);
}

void ScreenedCentroids::round(const Screen& screen, const ScreenKernels& kernels,
                              std::int32_t centroid) {
  const Grid& grid = screen.grid;
  Word* const words = at.words + centroid * grid.words;
  const GridPoint point = kernels.quantize(exact[centroid], grid, words);
  if (grid.bits == 8) {
    for (std::int64_t w = 0; w < grid.words; ++w) words[w] ^= 0x80808080;
  }
  CentroidFacts& own = at.facts[centroid];
  own.bias = -(point.square / 2);
  own.margin = screen.margin(point);
  own.upper_margin = point.clipped ? HUGE_VALF : own.margin;
}

void ScreenedCentroids::pack(const Grid& grid, std::int64_t group) {
  const std::int64_t first = group * group_size;
  for (int i = 0; i < round_up(members(group), strip_centroids); ++i) {
    const std::int64_t position = first + i;
    const int lane = i % strip_centroids;
    Word* const column = at.panels + (position - lane) * grid.words + lane;
    if (i >= members(group)) {
      at.biases[position] = no_score;
      for (std::int64_t w = 0; w < grid.words; ++w) column[w * strip_centroids] = 0;
      continue;
    }
    const std::int32_t centroid = at.order[position];
    const Word* const words = at.words + centroid * grid.words;
    at.biases[position] = at.facts[centroid].bias;
    for (std::int64_t w = 0; w < grid.words; ++w) column[w * strip_centroids] = words[w];
  }
}

}  // namespace tilemeans::detail
