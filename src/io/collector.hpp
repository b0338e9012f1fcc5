#pragma once

#include <array>
#include <atomic>
#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include <tilemeans/io/dataset.hpp>

#include "src/base/host_memory.hpp"
#include "src/data/row_store.hpp"

namespace tilemeans::io::detail {

using tilemeans::detail::HostArray;
using tilemeans::detail::HostMemory;
using tilemeans::detail::MemoryCounter;
using tilemeans::detail::RowStore;

/// Where a kept cell's text lies in `RowStores::kept_text`.
struct KeptCell {
  std::int64_t offset = 0;
  std::int64_t bytes = -1;  ///< Negative for a null.
};

/// What was read, all in memory or all on disk.
struct RowStores {
  std::vector<std::string> columns{};
  DataType type = DataType::float64;
  bool weighted = false;
  std::int64_t kept_columns = 0;
  bool sparse = false;

  std::int64_t rows = 0;  ///< Without the dropped ones.
  RowStore values{};      ///< Row-major; empty if the rows are read from their own files.
  RowStore
      indices{};  ///< With `row_starts`, the int64 of sparse rows, whose non-zeros are `values`.
  RowStore row_starts{};
  RowStore weights{};
  RowStore kept_cells{};  ///< A `KeptCell` per row and kept column, dropped rows included.
  RowStore kept_text{};
  RowStore dropped{};  ///< For each dropped row, how many rows before it were not dropped.

  std::int64_t features() const { return std::ssize(columns); }
  std::int64_t value_bytes() const { return type == DataType::float64 ? 8 : 4; }
  std::int64_t row_bytes() const { return features() * value_bytes(); }
  std::int64_t dropped_rows() const { return dropped.size() / 8; }
  std::int64_t all_rows() const { return rows + dropped_rows(); }
  /// What a row takes in all the stores, but for its text and its non-zeros.
  std::int64_t bytes_per_row() const {
    return (sparse ? 8 : row_bytes()) + (weighted ? 8 : 0) +
           kept_columns * std::int64_t{sizeof(KeptCell)};
  }
  std::int64_t original_row(std::int64_t row) const;
  std::int64_t held_bytes() const;
  void move_to_disk(const std::filesystem::path& directory, const std::stop_token& stop);
  /// Gives sparse rows that are on disk an address. They cannot grow afterwards.
  void map_sparse_rows();
};

/// Rows on their way from a reader to the stores. A missing value is a NaN.
struct Batch {
  Batch(const RowStores& stores, HostMemory& memory, std::int64_t capacity)
      : values(memory, capacity * stores.row_bytes()),
        weights(memory, stores.weighted ? capacity : 0),
        kept(memory, capacity * stores.kept_columns) {}

  std::int64_t first_row = 0;  ///< Within its file.
  std::int64_t rows = 0;
  HostArray<char> values;
  HostArray<double> weights;
  HostArray<KeptCell> kept;
};

/// Said of an integer that float64 does not hold.
constexpr std::string_view rounded_integer_problem =
    "the integer is above 2^53, where float64 merges neighbours; leave the column out with "
    "--exclude or --keep, or accept the rounding with --dtype float64";

/// Checks batches and files them by row number, so that threads may deliver them in any order.
class Collector {
 public:
  /// Names the place of a batch's row, such as "towns.csv, line 7".
  using Locate = std::function<std::string(std::int64_t row)>;
  /// Is offered the message about a batch's unusable row. True has the row dropped instead.
  using Excuse = std::function<bool(std::int64_t row, const std::string& problem)>;

  Collector(RowStores& stores, const ReadOptions& options, MemoryCounter& counter);

  const RowStores& stores() const { return stores_; }
  /// The rows delivered so far.
  std::int64_t rows() const { return delivered_; }

  /// The stores move to disk once they would hold more than this.
  void limit_memory(std::int64_t bytes);
  /// Makes room for the rows of all files at once.
  void expect(std::int64_t rows);
  /// Values will be checked, but not stored.
  void discard_values() { discard_values_ = true; }
  /// The next file's rows will be delivered from its row `first_row` on.
  void begin_file(std::int64_t first_row) { file_start_ = delivered_ - first_row; }

  /// Throws `BadInput` for the first row that cannot be used, unless such rows are to be dropped.
  /// Any thread may call it.
  void put(Batch& batch, const Locate& locate, const Excuse& excuse = {});
  /// For an integer that float64 does not hold. Throws `BadInput` unless a type was asked for.
  void refuse_rounding(const std::string& place, std::int64_t feature) const;
  /// Stores the text of kept cells and returns its offset. Any thread may call it.
  std::int64_t put_text(std::string_view text);

  /// Fills in the values of rows of the current file that were delivered.
  void read_back(Batch& batch) const;
  /// Drops a delivered row of the current file, which keeps its place among the labels.
  void drop(std::int64_t row);
  /// Forgets the current file's rows from `row` on.
  void end_file_at(std::int64_t row) { delivered_ = file_start_ + row; }

  /// Closes the gaps of dropped rows.
  void finish(HostMemory& memory);

 private:
  template <class T>
  void check(Batch& batch, const Locate& locate, const Excuse& excuse);
  /// What follows the row's place in a message.
  template <class T>
  std::string problem_of(const T* row, double weight) const;
  void grow(RowStore& store, std::int64_t bytes);
  void grow_rows(std::int64_t rows);
  void spill();

  RowStores& stores_;
  const ReadOptions& options_;
  MemoryCounter& counter_;
  std::vector<double> markers_;  // Numbers that stand for a missing value.
  bool needs_direction_;
  std::shared_mutex resizing_;
  std::int64_t limit_ = 0;
  std::int64_t room_ = 0;
  std::int64_t file_start_ = 0;
  bool discard_values_ = false;
  std::atomic<std::int64_t> delivered_{0};
  std::atomic<bool> drops_{false};  // A dropped row is one with a value that is not finite.
};

/// Gathers the text of a batch's kept cells, and stores it in bounded pieces.
class KeptText {
 public:
  static constexpr std::int64_t held_bytes = std::int64_t{128} * 1024;

  explicit KeptText(Collector& collector) : collector_(collector) {}

  /// `cell` is complete after the next `flush`.
  void add(KeptCell& cell, std::string_view text);
  template <class T>
  void add_number(KeptCell& cell, T value) {
    std::array<char, 32> digits{};
    add(cell, {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr});
  }
  void flush();

 private:
  Collector& collector_;
  std::string text_;
  std::vector<KeptCell*> waiting_;
};

}  // namespace tilemeans::io::detail
