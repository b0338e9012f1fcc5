#include "src/backend/cpu/sparse/sparse_centroids.hpp"

#include <algorithm>
#include <array>
#include <functional>

namespace tilemeans::detail {
namespace {

/// Pads a lane, beside a value of 0.
constexpr std::int32_t no_feature = INT32_MAX;

/// The first of `count` layers whose feature in `lane` is not below `feature`.
std::int64_t find_layer(const std::int32_t* lane, std::int64_t count, std::int32_t feature) {
  std::int64_t first = 0;
  for (; count > 1; count -= count / 2)
    first += lane[(first + count / 2 - 1) * canonical_lanes] < feature ? count / 2 : 0;
  return first + (count == 1 && lane[first * canonical_lanes] < feature ? 1 : 0);
}

}  // namespace

void SparseCentroids::arrange(Centroids centroids) {
  centroids_ = centroids;
  layers_taken_ = 0;
  const std::int64_t each = ceil_div<std::int64_t>(1 << 16, centroids.features);
  const auto task = [&](std::int64_t index, int worker) {
    for (std::int64_t c = index * each; c < std::min((index + 1) * each, centroids.count); ++c)
      lay_in_lanes(c, workers_[worker].places);
    context_.poll(0);
  };
  context_.pool.run(ceil_div(centroids.count, each), static_cast<int>(workers_.size()),
                    std::cref(task));

  std::fill_n(shared_.postings, centroids.features, Posting{Posting::absent, 0, 0});
  for_each_non_zero([&](std::int32_t /*centroid*/, std::int32_t feature, double /*value*/) {
    ++shared_.postings[feature].size;
  });
  place_postings();
  for_each_non_zero([&](std::int32_t centroid, std::int32_t feature, double value) {
    Posting& posting = shared_.postings[feature];
    if (posting.first == Posting::absent) return;
    if (posting.size == centroids.count) {
      shared_.posting_values[posting.first + centroid] = value;
    } else {
      shared_.posting_values[posting.first + posting.filled] = value;
      shared_.posting_centroids[posting.first + posting.filled++] = centroid;
    }
  });
}

void SparseCentroids::lay_in_lanes(std::int64_t centroid, std::int32_t* places) {
  const double* const values = centroids_[centroid];
  const std::span features(places, kernels_.list_non_zeros(values, centroids_.features, places));
  std::array<std::int64_t, canonical_lanes> depths{};
  LaneSums squares{};
  for (const std::int32_t feature : features) {
    ++depths[feature % canonical_lanes];
    squares[feature % canonical_lanes] += square(values[feature]);
  }
  shared_.squared_lengths[centroid] = add_lanes(squares);

  LayerRange& range = shared_.layer_ranges[centroid];
  range = {LayerRange::absent, std::ranges::max(depths)};
  if (range.count > ceil_div<std::int64_t>(centroids_.features, 2 * canonical_lanes)) return;
  const std::int64_t first = layers_taken_.fetch_add(range.count);
  if (first + range.count > shared_.layer_room) return;

  range.first = first;
  double* const laid_values = shared_.layer_values + first * canonical_lanes;
  std::int32_t* const laid_features = shared_.layer_features + first * canonical_lanes;
  std::fill_n(laid_values, range.count * canonical_lanes, 0.0);
  std::fill_n(laid_features, range.count * canonical_lanes, no_feature);
  depths = {};
  for (const std::int32_t feature : features) {
    const int lane = feature % canonical_lanes;
    const std::int64_t place = depths[lane]++ * canonical_lanes + lane;
    laid_values[place] = values[feature];
    laid_features[place] = feature;
  }
}

template <class Visit>
void SparseCentroids::for_each_non_zero(Visit visit) const {
  std::int32_t* const places = workers_.front().places;
  for (std::int32_t c = 0; c < centroids_.count; ++c) {
    const auto [first, count] = shared_.layer_ranges[c];
    if (first == LayerRange::absent) {
      const std::int64_t size = kernels_.list_non_zeros(centroids_[c], centroids_.features, places);
      for (const std::int32_t feature : std::span(places, size))
        visit(c, feature, centroids_[c][feature]);
    } else {
      for (std::int64_t i = first * canonical_lanes; i < (first + count) * canonical_lanes; ++i) {
        if (shared_.layer_features[i] != no_feature)
          visit(c, shared_.layer_features[i], shared_.layer_values[i]);
      }
    }
    if (c % 16 == 15) context_.poll(0);
  }
}

// Features that many centroids have are those that many rows have, so they get room first.
void SparseCentroids::place_postings() {
  const std::int64_t k = centroids_.count;
  std::int64_t taken = 0;
  for (const bool whole : {true, false}) {
    for (Posting& posting : std::span(shared_.postings, centroids_.features)) {
      const std::int64_t size = whole ? k : posting.size;
      if (whole != (4 * std::int64_t{posting.size} >= k)) continue;
      if (taken + size > shared_.posting_room) continue;
      posting = {taken, static_cast<std::int32_t>(size), 0};
      if (whole) std::fill_n(shared_.posting_values + taken, k, 0.0);
      taken += size;
    }
  }
}

void SparseCentroids::add_products(SparseRow row, double factor, double* scores) const {
  const std::int64_t k = centroids_.count;
  // Most features of a row are rare, and their postings far from any cache.
  for (const SparseEntry& entry : row) {
    const std::int64_t first = std::max<std::int64_t>(shared_.postings[entry.column].first, 0);
    __builtin_prefetch(shared_.posting_values + first);
    __builtin_prefetch(shared_.posting_centroids + first);
  }
  for (const SparseEntry& entry : row) {
    const Posting posting = shared_.postings[entry.column];
    const double scaled = factor * entry.value;
    if (posting.first == Posting::absent) {
      for (std::int64_t c = 0; c < k; ++c) scores[c] += scaled * centroids_[c][entry.column];
    } else if (posting.size == k) {
      kernels_.add_scaled(shared_.posting_values + posting.first, k, scaled, scores);
    } else {
      for (std::int64_t i = posting.first; i < posting.first + posting.size; ++i)
        scores[shared_.posting_centroids[i]] += scaled * shared_.posting_values[i];
    }
  }
}

double SparseCentroids::distance(SparseRow row, std::int32_t centroid,
                                 const SparseBuffers& own) const {
  const LayerRange range = shared_.layer_ranges[centroid];
  if (range.first != LayerRange::absent) return distance_in_layers(row, range, own.stops);
  for (const SparseEntry& entry : row) own.whole_row[entry.column] = entry.value;
  const double found = whole_distance_(own.whole_row, centroids_[centroid], centroids_.features);
  for (const SparseEntry& entry : row) own.whole_row[entry.column] = 0;
  return found;
}

// Adding zero is exact, so a lane needs only the features that the row or the centroid has, in
// order. The centroid's layers are added whole, with a stop wherever the row has a value.
double SparseCentroids::distance_in_layers(SparseRow row, LayerRange range,
                                           std::uint64_t* stops) const {
  const double* const values = shared_.layer_values + range.first * canonical_lanes;
  const std::int32_t* const features = shared_.layer_features + range.first * canonical_lanes;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const std::int32_t column = row[i].column;
    const std::uint64_t layer =
        find_layer(features + column % canonical_lanes, range.count, column);
    stops[i] = layer << 32 | i;
  }
  std::uint64_t* const end = stops + row.size();
  std::sort(stops, end);

  LaneSums lanes{};
  std::int64_t added = 0;
  while (stops != end) {
    const auto layer = static_cast<std::int64_t>(*stops >> 32);
    const std::int64_t at = layer * canonical_lanes;
    kernels_.add_squares(values + added * canonical_lanes, layer - added, lanes.data());
    added = std::min(layer + 1, range.count);
    LaneSums terms{};
    if (layer < range.count) std::copy_n(values + at, canonical_lanes, terms.begin());
    for (; stops != end && static_cast<std::int64_t>(*stops >> 32) == layer; ++stops) {
      const SparseEntry& entry = row[*stops & UINT32_MAX];
      const int lane = entry.column % canonical_lanes;
      if (layer < range.count && features[at + lane] == entry.column) {
        terms[lane] = entry.value - terms[lane];
      } else {
        lanes[lane] += square(entry.value);
      }
    }
    kernels_.add_squares(terms.data(), 1, lanes.data());
  }
  kernels_.add_squares(values + added * canonical_lanes, range.count - added, lanes.data());
  return add_lanes(lanes);
}

}  // namespace tilemeans::detail
