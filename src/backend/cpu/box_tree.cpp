#include "src/backend/cpu/box_tree.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilemeans::detail {
namespace {

constexpr int digit_bits = 12;  // A key is two digits.
constexpr int row_bits = SortedRows::place_bits;

// Both tests compare sums of at most four rounded squares, whose relative error, like that of a
// canonical distance, is below 2^-50. These allow for far more, and for underflow.
constexpr double relative_allowance = 0x1p-44;
constexpr double absolute_allowance = 0x1p-1000;

double square(double x) { return x * x; }

template <class Keep>
std::span<std::int32_t> keep_if(std::span<std::int32_t> candidates, Keep keep) {
  std::size_t kept = 0;
  for (std::int32_t& candidate : candidates) {
    const bool stays = keep(candidate);
    std::swap(candidate, candidates[kept]);  // Between two losers this does no harm.
    kept += stays ? 1 : 0;
  }
  return candidates.first(kept);
}

template <int features>
std::span<std::int32_t> keep_within(const double* low, double limit, const double* centroids,
                                    std::span<std::int32_t> candidates) {
  const double* high = low + features;
  return keep_if(candidates, [&](std::int64_t c) {
    const double* centroid = centroids + c * features;
    double nearest = 0;
    for (int f = 0; f < features; ++f)
      nearest += square(centroid[f] - std::min(std::max(centroid[f], low[f]), high[f]));
    return nearest <= limit * (1 + relative_allowance) + absolute_allowance;
  });
}

// |x - c|^2 - |x - pivot|^2 is linear in x, so over a box it is least at the corner towards c. The
// distances anywhere in the box are at most twice those at the corner plus twice the diagonal's.
template <int features>
std::span<std::int32_t> keep_unbeaten(const double* low, const double* centroids,
                                      std::span<std::int32_t> candidates) {
  const double* high = low + features;
  double diagonal = 0;
  for (int f = 0; f < features; ++f) diagonal += square(high[f] - low[f]);
  std::int64_t pivot_index = 0;
  double least = HUGE_VAL;
  for (const std::int64_t c : candidates) {
    double from_centre = 0;
    for (int f = 0; f < features; ++f)
      from_centre += square(centroids[c * features + f] - (low[f] + high[f]) / 2);
    pivot_index = from_centre < least ? c : pivot_index;
    least = std::min(least, from_centre);
  }

  const double* pivot = centroids + pivot_index * features;
  return keep_if(candidates, [&](std::int64_t c) {
    const double* centroid = centroids + c * features;
    double own = 0;
    double pivots = 0;
    for (int f = 0; f < features; ++f) {
      const double corner = low[centroid[f] > pivot[f] ? features + f : f];
      own += square(corner - centroid[f]);
      pivots += square(corner - pivot[f]);
    }
    return own - pivots <= (own + pivots + diagonal) * relative_allowance + absolute_allowance;
  });
}

template <class Visit>
decltype(auto) with_features(std::int64_t features, Visit visit) {
  switch (features) {
    case 1: return visit(std::integral_constant<int, 1>());
    case 2: return visit(std::integral_constant<int, 2>());
    case 3: return visit(std::integral_constant<int, 3>());
    default: return visit(std::integral_constant<int, most_leaf_features>());
  }
}

/// `canonical_sum_of_squares`, without the lanes that are empty.
template <int features, class TermAt>
double few_squares(TermAt term_at) {
  const auto at = [&](int f) { return f < features ? square(term_at(f)) : 0; };
  return (at(0) + at(2)) + (at(1) + at(3));
}

/// Rounding never reverses an order, so the costs at a box's nearest and farthest points are
/// bounds.
template <int features>
std::span<std::int32_t> keep_listable(const double* low, const BoxTree::Rule& rule,
                                      std::span<std::int32_t> candidates) {
  const double* const high = low + features;
  std::fill_n(rule.heap.entries, rule.heap.size, Neighbour{});
  for (const std::int32_t c : candidates) {
    const double* const centroid = rule.centroids[c];
    const double farthest = few_squares<features>(
        [&](int f) { return std::max(high[f] - centroid[f], centroid[f] - low[f]); });
    rule.heap.offer({priced(farthest, rule.prices, c), c});
  }
  return keep_if(candidates, [&](std::int32_t c) {
    const double* const centroid = rule.centroids[c];
    const double nearest = few_squares<features>(
        [&](int f) { return std::clamp(centroid[f], low[f], high[f]) - centroid[f]; });
    return !rule.heap.entries[0].beats({priced(nearest, rule.prices, c), c});
  });
}

}  // namespace

SpatialSorter::SpatialSorter(const ExtentBuffers& extent, std::int64_t features, DataType type)
    : features_(static_cast<int>(features)), type_(type) {
  double widest = 0;
  for (int f = 0; f < features_; ++f) {
    low_[f] = extent.low[f];
    widest = std::max(widest, extent.high[f] - extent.low[f]);
  }
  const int cells = 1 << (2 * digit_bits / features_);
  if (widest > 0x1p-900) scale_ = (cells - 1) / widest;
  for (int cell = 1; features_ > 1 && cell < cells; ++cell)
    spread_[cell] = spread_[cell / 2] << features_ | (cell & 1);
}

template <class Row>
void SpatialSorter::order_rows(const RowBlock& block, const BoxBuffers& scratch,
                               std::uint32_t* order) const {
  constexpr std::uint32_t digits = 1 << digit_bits;
  const auto count = static_cast<std::uint32_t>(block.count);
  std::uint32_t* const low_starts = scratch.histograms;
  std::uint32_t* const high_starts = low_starts + digits;
  std::uint32_t* const keys = order;
  std::fill_n(low_starts, 2 * digits, 0);

  with_features(features_, [&](auto features) {
    constexpr double last_cell = (1 << (2 * digit_bits / features)) - 1;
    const Row* row = static_cast<const Row*>(block.values);
    for (std::uint32_t i = 0; i < count; ++i, row += features) {
      std::uint32_t key = 0;
#pragma GCC unroll 4
      for (int f = 0; f < decltype(features)::value; ++f) {
        const auto cell = static_cast<std::int32_t>(
            std::min(std::max((row[f] - low_[f]) * scale_, 0.0), last_cell));
        key |= features == 1 ? cell : spread_[cell] << f;
      }
      keys[i] = key;
      ++low_starts[key % digits];
      ++high_starts[key / digits];
    }
  });

  std::exclusive_scan(low_starts, low_starts + digits, low_starts, 0U);
  std::exclusive_scan(high_starts, high_starts + digits, high_starts, 0U);
  for (std::uint32_t i = 0; i < count; ++i) {
    scratch.half_sorted[low_starts[keys[i] % digits]++] = keys[i] / digits << row_bits | i;
  }
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::uint32_t entry = scratch.half_sorted[i];
    order[high_starts[entry >> row_bits]++] = entry % (1U << row_bits);
  }
  std::fill(order + count, order + round_up<std::uint32_t>(count, leaf_rows), order[count - 1]);
}

template <class Row>
void SpatialSorter::fill_leaves(const RowBlock& block, const SortedRows& sorted) const {
  const Row* const values = static_cast<const Row*>(block.values);
  for (std::int64_t leaf = 0; leaf < ceil_div<std::int64_t>(block.count, leaf_rows); ++leaf) {
    const std::uint32_t* const order = sorted.order + leaf * leaf_rows;
    for (int f = 0; f < features_; ++f) {
      Row* const column =
          reinterpret_cast<Row*>(sorted.columns) + (leaf * features_ + f) * leaf_rows;
      Row low = values[std::int64_t{order[0]} * features_ + f];
      Row high = low;
      for (int i = 0; i < leaf_rows; ++i) {
        const Row value = column[i] = values[std::int64_t{order[i]} * features_ + f];
        low = std::min(low, value);
        high = std::max(high, value);
      }
      sorted.boxes[2 * leaf * features_ + f] = low;
      sorted.boxes[(2 * leaf + 1) * features_ + f] = high;
    }
  }
}

void SpatialSorter::sort(const RowBlock& block, const BoxBuffers& scratch,
                         const SortedRows& sorted) const {
  with_compute_type(type_, [&]<class Row>(Row) {
    order_rows<Row>(block, scratch, sorted.order);
    fill_leaves<Row>(block, sorted);
  });
  BoxTree(block.count, features_, sorted.boxes).enclose();
}

BoxTree::BoxTree(std::int64_t rows, std::int64_t features, double* boxes)
    : features_(features), boxes_(boxes) {
  for (std::int64_t count = ceil_div<std::int64_t>(rows, leaf_rows);;
       count = ceil_div<std::int64_t>(count, fan_out)) {
    starts_[levels_ + 1] = starts_[levels_] + count;
    ++levels_;
    if (count == 1) break;
  }
}

/// Calls merge(parent, child, whether it is the first child), from the leaves up.
template <class Merge>
void BoxTree::for_each_child(Merge merge) const {
  for (int level = 0; level + 1 < levels_; ++level) {
    for (std::int64_t i = 0; i < size(level); ++i)
      merge(starts_[level + 1] + i / fan_out, starts_[level] + i, i % fan_out == 0);
  }
}

void BoxTree::enclose() const {
  for_each_child([&](std::int64_t parent, std::int64_t child, bool first) {
    double* const outer = boxes_ + 2 * parent * features_;
    const double* const inner = boxes_ + 2 * child * features_;
    for (std::int64_t f = 0; f < 2 * features_; ++f) {
      const bool wider = f < features_ ? inner[f] < outer[f] : inner[f] > outer[f];
      if (first || wider) outer[f] = inner[f];
    }
  });
}

void BoxTree::propagate_limits(double* limits) const {
  for_each_child([&](std::int64_t parent, std::int64_t child, bool first) {
    limits[parent] = first ? limits[child] : std::max(limits[parent], limits[child]);
  });
}

std::span<std::int32_t> BoxTree::filter(std::int64_t box, const Rule& rule,
                                        std::span<std::int32_t> candidates) const {
  return with_features(features_, [&](auto features) {
    const double* const low = boxes_ + 2 * box * features;
    if (rule.limits != nullptr)
      candidates = keep_within<features>(low, rule.limits[box], rule.centroids.values, candidates);
    if (rule.nearest && candidates.size() > 1)
      candidates = keep_unbeaten<features>(low, rule.centroids.values, candidates);
    if (rule.heap.size > 0) candidates = keep_listable<features>(low, rule, candidates);
    return candidates;
  });
}

void BoxTree::list_leaf(const Rule& rule, const SortedRows& sorted, DataType type,
                        std::int64_t leaf, int rows, std::span<std::int32_t> candidates,
                        Neighbour* lists) const {
  with_features(features_, [&](auto features) {
    const std::int64_t size = rule.heap.size;
    std::array<double, features> row{};
    const auto cost_of = [&](std::int32_t c) {
      return priced(few_squares<features>([&](int f) { return row[f] - rule.centroids[c][f]; }),
                    rule.prices, c);
    };
    for (int i = 0; i < rows; ++i) {
      with_compute_type(type, [&]<class Row>(Row) {
        const Row* const columns = reinterpret_cast<const Row*>(sorted.columns);
        for (int f = 0; f < features; ++f) row[f] = columns[(leaf * features + f) * leaf_rows + i];
      });
      // Rows of a leaf are close, so in the first one's order few entries are ever moved.
      if (i == 0) std::ranges::sort(candidates, {}, cost_of);
      Neighbour* const list = lists + sorted.place(leaf * leaf_rows + i) * size;
      std::int64_t filled = 0;
      for (const std::int32_t c : candidates) {
        const Neighbour entry{cost_of(c), c};
        if (filled == size && !entry.beats(list[size - 1])) continue;
        std::int64_t place = filled < size ? filled++ : size - 1;
        for (; place > 0 && entry.beats(list[place - 1]); --place) list[place] = list[place - 1];
        list[place] = entry;
      }
    }
  });
}

}  // namespace tilemeans::detail
