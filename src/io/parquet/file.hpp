#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "src/io/reader.hpp"
#include "src/io/strip.hpp"

namespace tilemeans::io::detail {

/// Decodes one column of one row group, a batch at a time. `first` counts from the file's start.
class ColumnDecoder {
 public:
  virtual ~ColumnDecoder() = default;

  /// Nulls become NaN. Valid until the next call.
  virtual Strip numbers(std::int64_t first, std::int64_t rows) = 0;
  /// Stores each cell as text.
  virtual void keep(std::int64_t rows, KeptCell* cells) = 0;
};

/// A Parquet file, with Arrow out of sight.
class ParquetFile {
 public:
  static std::unique_ptr<ParquetFile> open(std::shared_ptr<const RandomAccess> bytes,
                                           const std::string& name, ReadContext& context);
  virtual ~ParquetFile() = default;

  virtual const Schema& schema() const = 0;
  virtual int groups() const = 0;
  virtual std::int64_t group_rows(int group) const = 0;
  /// What the footer takes in memory.
  virtual std::int64_t held_bytes() const = 0;

  /// What a decoder of the column holds in any row group: a fixed part, and more for each row.
  struct Cost {
    std::int64_t fixed = 0;
    std::int64_t per_row = 0;
  };
  virtual Cost cost(std::int64_t column, bool kept) const = 0;

  /// Every batch of a row group but its last must have this many rows.
  virtual void set_batch_rows(std::int64_t rows) = 0;
  /// Threads may use different decoders at once.
  virtual std::unique_ptr<ColumnDecoder> decoder(int group, std::int64_t column) = 0;
};

}  // namespace tilemeans::io::detail
