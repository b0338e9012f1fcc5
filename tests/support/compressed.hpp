#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "tests/support/datasets.hpp"

namespace tilemeans::testing {

/// Rows like texts: a few columns are in most, most in few, and some rows are empty or repeated.
inline Table texts(std::int64_t rows, std::int64_t features, std::uint64_t seed,
                   DataType type = DataType::float32, bool with_empty_rows = true) {
  std::mt19937_64 random(seed);
  std::vector<double> values(rows * features);
  for (std::int64_t row = 0; row < rows; ++row) {
    double* const own = &values[row * features];
    if (row % 11 == 10) {
      std::copy_n(own - 3 * features, features, own);
      continue;
    }
    for (auto words = random() % 9 + (with_empty_rows ? 0 : 1); words > 0; --words) {
      const std::uint64_t column = random() % (1 + random() % (1 + random() % features));
      own[column] = static_cast<double>(1 + random() % 1000) / (random() % 4 == 0 ? -377 : 377);
    }
  }
  return Table(std::move(values), features, type);
}

/// A table's non-zeros.
template <class T = float, class Index = std::int32_t>
struct Compressed {
  explicit Compressed(const Table& table) : features(table.features), weights(table.weights) {
    for (std::int64_t i = 0; i < std::ssize(table.values); ++i) {
      if (table.values[i] != 0) {
        values.push_back(static_cast<T>(table.values[i]));
        columns.push_back(static_cast<Index>(i % features));
      }
      if (i % features == features - 1) starts.push_back(static_cast<Index>(values.size()));
    }
  }

  SparseView<T, Index> view() const {
    return {values.data(), columns.data(), starts.data(), std::ssize(starts) - 1, features};
  }
  Input input() const { return {view(), weights}; }

  std::vector<T> values;
  std::vector<Index> columns;
  std::vector<Index> starts{0};
  std::int64_t features;
  std::vector<double> weights;
};

/// Calls use(input) with the table's sparse form, in the table's own type.
template <class Use>
void with_sparse_form(const Table& table, Use use) {
  if (table.type == DataType::float64) return use(Compressed<double, std::int64_t>(table).input());
  use(Compressed<float>(table).input());
}

inline Table with_weights(const Table& table) {
  std::vector<double> weights(table.rows());
  for (std::int64_t i = 0; i < table.rows(); ++i)
    weights[i] = i % 5 == 1 ? 0 : static_cast<double>(1 + i * 37 % 100) / 77;
  return Table(table.values, table.features, table.type, std::move(weights));
}

}  // namespace tilemeans::testing
