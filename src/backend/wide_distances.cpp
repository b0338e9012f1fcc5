#include "src/backend/wide_distances.hpp"

#include <algorithm>
#include <array>

#include "kernels/cpu/sparse_kernels.hpp"

namespace tilemeans::detail {
namespace {

WideDistances::Squares squares_of(const double* values, std::int64_t features) {
  const auto list_non_zeros = sparse_kernels().list_non_zeros;
  WideDistances::Squares squares;
  std::array<std::int32_t, 2048> places;
  for (std::int64_t first = 0; first < features; first += std::ssize(places)) {
    const std::int64_t count = list_non_zeros(
        values + first, std::min(std::ssize(places), features - first), places.data());
    for (std::int64_t i = 0; i < count; ++i) squares.add(values[first + places[i]]);
  }
  return squares;
}

}  // namespace

double squared_length(SparseRow row) {
  double sum = 0;
  for (const SparseEntry& entry : row) sum += square(entry.value);
  return sum;
}

WideDistances::WideDistances(Centroids centroids, Squares* lengths, ThreadPool& pool,
                             const std::function<void(std::int64_t)>& poll)
    : centroids_(centroids), lengths_(lengths) {
  pool.run(centroids.count, pool.threads(), [&](std::int64_t c, int /*worker*/) {
    lengths[c] = squares_of(centroids[c], centroids.features);
    poll(0);
  });
}

double WideDistances::operator()(SparseRow row, std::int64_t centroid) const {
  double product = 0;
  for (const SparseEntry& entry : row) product += entry.value * centroids_[centroid][entry.column];
  return (*this)(row, centroid, squared_length(row), product);
}

// The columns that the row lacks give the centroid's length, less the squares in those that it has.
double WideDistances::from_differences(SparseRow row, std::int64_t centroid) const {
  const double* const values = centroids_[centroid];
  const Squares& all = lengths_[centroid];
  Squares shared;
  double differences = 0;
  for (const SparseEntry& entry : row) {
    differences += square(entry.value - values[entry.column]);
    if (values[entry.column] != 0) shared.add(values[entry.column]);
  }
  if (shared.count == all.count) return differences;
  const double distance = differences + ((all.high - shared.high) + (all.low - shared.low));
  if (distance >= 0x1p-30 * all.high) return distance;

  // Even the digits of `low` are too few, so those columns are visited.
  std::int64_t first = 0;
  for (const SparseEntry& entry : row) {
    differences += squares_of(values + first, entry.column - first).high;
    first = entry.column + 1;
  }
  return differences + squares_of(values + first, centroids_.features - first).high;
}

}  // namespace tilemeans::detail
