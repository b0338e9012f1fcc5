#include "src/data/sparse_rows.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include <tilemeans/error.hpp>

#include "kernels/common/unit_length.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {
namespace {

[[noreturn]] void refuse_row(std::int64_t row, const std::string& flaw) {
  throw BadInput("sparse row " + std::to_string(row) + " (counted from 0) " + flaw);
}

/// All starts are checked before any is followed, so that none leads past the last.
template <class Index>
SparseSize check_starts(const Index* starts, std::int64_t rows) {
  if (starts[0] < 0) refuse_row(0, "starts at " + std::to_string(starts[0]) + ", below 0");
  std::int64_t longest = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    if (starts[row + 1] < starts[row]) {
      refuse_row(row, "starts at " + std::to_string(starts[row]) + " and ends at " +
                          std::to_string(starts[row + 1]) + "; row starts must never fall");
    }
    longest = std::max<std::int64_t>(longest, starts[row + 1] - starts[row]);
    if (longest > INT32_MAX)
      refuse_row(row, "has " + std::to_string(longest) + " values; the limit is 2^31 - 1");
  }
  return {starts[rows] - starts[0], longest};
}

template <class Index>
void check_columns(const Index* columns, const Index* starts, std::int64_t rows,
                   std::int64_t features) {
  const Index* const end = columns + starts[rows];
  const Index* const bad = std::find_if(
      columns + starts[0], end, [&](Index column) { return column < 0 || column >= features; });
  if (bad == end) return;
  refuse_row(std::upper_bound(starts, starts + rows, bad - columns) - starts - 1,
             "has the column index " + std::to_string(*bad) + ", at place " +
                 std::to_string(bad - columns) + " of the indices; it must be from 0 to " +
                 std::to_string(features - 1));
}

template <class Value>
std::span<SparseEntry> merge_columns(std::span<SparseEntry> row) {
  std::ranges::sort(row, {}, [](const SparseEntry& e) { return std::pair(e.column, e.place); });
  std::size_t size = 0;
  for (const SparseEntry& entry : row) {
    if (size > 0 && row[size - 1].column == entry.column) {
      double& sum = row[size - 1].value;
      sum = static_cast<Value>(sum) + static_cast<Value>(entry.value);
    } else {
      row[size++] = entry;
    }
  }
  return row.first(size);
}

std::span<SparseEntry> without_zeros(std::span<SparseEntry> row) {
  return {row.begin(), std::ranges::remove(row, 0.0, &SparseEntry::value).begin()};
}

}  // namespace

template <class Visit>
decltype(auto) SparseRows::with_arrays(Visit visit) const {
  return with_compute_type(values_.type, [&]<class Value>(Value) {
    const auto with_index = [&]<class Index>(Index) {
      return visit(static_cast<const Value*>(values_.data),
                   static_cast<const Index*>(indices_.columns),
                   static_cast<const Index*>(indices_.row_starts));
    };
    return indices_.bytes == 8 ? with_index(std::int64_t{}) : with_index(std::int32_t{});
  });
}

SparseRows::SparseRows(const AnyView& values, const SparseIndices& indices)
    : values_(values), indices_(indices) {
  if (values.rows == 0) return;
  if (indices.row_starts == nullptr) {
    throw InvalidArgument("the sparse input has " + std::to_string(values.rows) +
                          " rows, but its row starts are a null pointer");
  }
  with_arrays([&](const auto* data, const auto* columns, const auto* starts) {
    size_ = check_starts(starts, values.rows);
    if (starts[values.rows] == 0) return;
    if (data == nullptr || columns == nullptr) {
      throw InvalidArgument("the sparse input has " + std::to_string(starts[values.rows]) +
                            " values, but they or their columns are a null pointer");
    }
    check_columns(columns, starts, values.rows, values.features);
  });
}

std::span<SparseEntry> SparseRows::read(std::int64_t row, SparseEntry* scratch) const {
  return with_arrays([&]<class Value>(const Value* data, const auto* columns, const auto* starts) {
    const std::int64_t first = starts[row];
    const auto size = static_cast<std::int32_t>(starts[row + 1] - first);
    bool rises = true;
    for (std::int32_t i = 0; i < size; ++i) {
      scratch[i] = {data[first + i], static_cast<std::int32_t>(columns[first + i]), i};
      rises &= i == 0 || scratch[i - 1].column < scratch[i].column;
    }
    const std::span entries(scratch, size);
    return without_zeros(rises ? entries : merge_columns<Value>(entries));
  });
}

void SparseRows::expand(std::int64_t first, std::int64_t count, DataType type, void* out) const {
  with_arrays([&]<class Value>(const Value* data, const auto* columns, const auto* starts) {
    with_compute_type(type, [&]<class Row>(Row) {
      Row* to = static_cast<Row*>(out);
      for (std::int64_t row = first; row < first + count; ++row, to += values_.features) {
        std::fill_n(to, values_.features, Row{0});
        for (std::int64_t i = starts[row]; i < starts[row + 1]; ++i)
          to[columns[i]] = static_cast<Row>(static_cast<Value>(to[columns[i]]) + data[i]);
      }
    });
  });
}

std::span<SparseEntry> scale_to_unit_length(std::span<SparseEntry> row, std::int64_t features,
                                            DataType type) {
  const UnitScale scale = unit_scale_from([&](double prescale) {
    LaneSums lanes{};
    for (const SparseEntry& entry : row)
      lanes[entry.column % canonical_lanes] += square(entry.value * prescale);
    return add_lanes(lanes);
  });
  return with_compute_type(type, [&]<class Row>(Row) {
    if (!scale.has_direction() || scale.is_settled<Row>(features)) return row;
    for (SparseEntry& entry : row) entry.value = static_cast<Row>(scale(entry.value));
    return without_zeros(row);
  });
}

}  // namespace tilemeans::detail
