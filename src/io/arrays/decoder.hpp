#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "src/io/arrays/layout.hpp"
#include "src/io/schema.hpp"

namespace tilemeans::io::detail {

/// Reads chosen columns of any rows of an array file. It reads rather than maps, because mapped
/// pages count as resident.
class ArrayDecoder {
 public:
  /// Is told of an integer that float64 does not hold, by its row in the file.
  using OnRounding = std::function<void(std::int64_t row, std::int64_t feature)>;

  /// `type` is float32, float64 or the file's own.
  ArrayDecoder(ArrayLayout layout, const std::vector<Piece>& pieces, DataType type,
               std::string name, OnRounding on_rounding = {});

  /// The size of the scratch that `decode` needs.
  std::int64_t scratch_bytes() const;

  /// Writes `rows` unpadded rows to `out`. Threads may call it at once.
  void decode(const RandomAccess& file, std::int64_t first, std::int64_t rows, char* scratch,
              void* out) const;

 private:
  void decode_rows(const RandomAccess& file, std::int64_t first, std::int64_t rows, char* scratch,
                   char* out) const;
  void decode_columns(const RandomAccess& file, std::int64_t first, std::int64_t rows,
                      char* scratch, char* out) const;
  void convert_run(const Strip& strip, std::int64_t first, std::int64_t rows, std::int64_t feature,
                   char* out) const;

  ArrayLayout layout_;
  std::vector<Piece> runs_;  // Of neighbouring columns, if the file is row-major.
  DataType type_;
  std::string name_;
  OnRounding on_rounding_;
  std::int64_t features_ = 0;
  std::int64_t value_bytes_;
};

}  // namespace tilemeans::io::detail
