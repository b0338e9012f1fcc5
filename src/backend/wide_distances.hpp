#pragma once

#include <cstdint>
#include <functional>

#include "kernels/common/clusters.hpp"
#include "kernels/common/quotient.hpp"
#include "src/backend/job.hpp"
#include "src/base/thread_pool.hpp"

namespace tilemeans::detail {

/// For sparse rows with more features, the distances that are reported are `WideDistances`. A
/// canonical one takes time for every non-zero of the centroid.
inline constexpr std::int64_t most_canonical_features = 4096;

inline bool is_wide_and_sparse(bool is_sparse, std::int64_t features) {
  return is_sparse && features > most_canonical_features;
}

inline bool is_wide_and_sparse(const Job& job) {
  return is_wide_and_sparse(job.sparse.has_value(), job.features);
}

/// Squared distances in time that follows a row's non-zeros, with no cancellation. They are worked
/// out on the host alone, and choose no label.
class WideDistances {
 public:
  /// A sum of squares as high + low, and how many there are.
  struct Squares {
    double high = 0;
    double low = 0;
    std::int64_t count = 0;

    void add(double value) {
      const TwoSum first(high, value * value);
      const TwoSum second(first.sum, first.rest + low);
      *this = {second.sum, second.rest, count + 1};
    }
  };

  /// `lengths` has room for every centroid's. Both are in host memory, and outlive this.
  WideDistances(Centroids centroids, Squares* lengths, ThreadPool& pool,
                const std::function<void(std::int64_t)>& poll);

  double operator()(SparseRow row, std::int64_t centroid) const;
  /// The same, given x.x and x.c as they are added up in the order of the row's columns.
  double operator()(SparseRow row, std::int64_t centroid, double squared_length,
                    double product) const {
    const double lengths = squared_length + lengths_[centroid].high;
    const double distance = lengths - 2 * product;
    return distance >= lengths / 4 ? distance : from_differences(row, centroid);
  }

 private:
  double from_differences(SparseRow row, std::int64_t centroid) const;

  Centroids centroids_;
  const Squares* lengths_;
};

double squared_length(SparseRow row);

}  // namespace tilemeans::detail
