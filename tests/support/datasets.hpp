#pragma once

#include <cstdint>

#include <string>
#include <vector>

#include <tilemeans/tilemeans.hpp>

#include "src/backend/job.hpp"

namespace tilemeans::testing {

/// Rows of either compute type, with their values as float64 for the reference.
class Table {
 public:
  /// Rounds the values to their type.
  explicit Table(std::vector<double> given, std::int64_t width = 1,
                 DataType of_type = DataType::float32, std::vector<double> row_weights = {});

  Input input() const;
  std::int64_t rows() const { return std::ssize(values) / features; }
  Table first_rows(std::int64_t count) const;

  std::vector<double> values;
  std::int64_t features;
  DataType type;
  std::vector<double> weights;

 private:
  std::vector<float> singles_;
};

/// Rows scattered around `centres` points.
Table blobs(std::int64_t rows, std::int64_t features, int centres, std::uint64_t seed,
            DataType type = DataType::float32);

/// The m x m integer lattice.
Table lattice(int m);

/// A table as a `RowSource` that counts what is read.
class TableSource : public RowSource {
 public:
  explicit TableSource(const Table& table, bool by_column = false)
      : table_(table), by_column_(by_column) {}

  std::int64_t rows() const override { return table_.rows(); }
  std::int64_t features() const override { return table_.features; }
  DataType data_type() const override { return table_.type; }
  bool column_major() const override { return by_column_; }
  bool has_weights() const override { return !table_.weights.empty(); }
  void read(std::int64_t first_row, std::int64_t count, void* values) override;
  void read_weights(std::int64_t first_row, std::span<double> weights) override;

  std::int64_t rows_read = 0;

 private:
  const Table& table_;
  bool by_column_;
};

/// One way of computing: a device, threads and a forced path.
struct Way {
  std::string name;
  Execution execution;
  detail::Tuning tuning;
};

bool has_gpu();

/// Every CPU method, then every GPU method if there is a GPU, real or simulated.
std::vector<Way> every_way();

Result fit_by(const Way& way, const Input& input, Options options);

}  // namespace tilemeans::testing
