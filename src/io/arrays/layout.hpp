#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/io/bytes.hpp"
#include "src/io/strip.hpp"

namespace tilemeans::io::detail {

constexpr std::string_view npy_signature = "\x93NUMPY";

/// Where a matrix of one type lies in a file. The file is known to be exactly that long.
struct ArrayLayout {
  std::string format{};
  Scalar type = Scalar::float32;
  bool big_endian = false;
  bool column_major = false;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t offset = 0;      ///< Of the first row.
  std::int64_t row_prefix = 0;  ///< 4 if each row starts with its length, or else 0.

  std::int64_t row_bytes() const { return row_prefix + columns * size_of(type); }
};

ArrayLayout npy_layout(const RandomAccess& file, const std::string& name);

/// .fvecs, .ivecs and .bvecs; .fbin, .ibin, .u8bin and .i8bin.
bool is_vector_extension(std::string_view extension);
ArrayLayout vector_layout(const RandomAccess& file, std::string_view extension,
                          const std::string& name);

}  // namespace tilemeans::io::detail
