#pragma once

// A naive k-means, written from the definitions and sharing no arithmetic with the library.

#include <cstdint>
#include <span>
#include <vector>

#include <gtest/gtest.h>
#include <tilemeans/tilemeans.hpp>

namespace tilemeans::testing {

struct ReferenceFit {
  std::vector<double> centroids;
  std::vector<std::int32_t> labels;
  double inertia = 0;
  int iterations = 0;
};

double reference_distance(const double* row, const double* centroid, std::int64_t features);

/// Lloyd's algorithm with tol 0. `rows` and `start` hold values of `type`; `weights` may be empty.
ReferenceFit reference_fit(std::span<const double> rows, std::int64_t features, DataType type,
                           std::span<const double> weights, std::span<const double> start,
                           int max_iter);

/// The exact sum of values[i] * weights[i], divided by that of `divisor`, rounded once.
double reference_mean(std::span<const double> values, std::span<const double> weights,
                      std::span<const double> divisor, DataType type);

/// Whether centroids, labels, inertia and iteration count are the same bytes.
::testing::AssertionResult same_bytes(const Result& actual, const ReferenceFit& expected);
::testing::AssertionResult same_bytes(const Result& actual, const Result& expected);

}  // namespace tilemeans::testing
