#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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

/// What a .npy file says of its array.
struct NpyHead {
  std::string type{};  ///< Such as "<f4".
  bool column_major = false;
  std::vector<std::int64_t> shape{};
  std::int64_t bytes = 0;  ///< Before the first value.
};

/// From the `start` of a file of `size` bytes.
NpyHead npy_head(std::string_view start, std::int64_t size, const std::string& name);
/// Throws `BadInput` for a type that is no plain number.
Scalar npy_scalar(std::string_view type, const std::string& name);

ArrayLayout npy_layout(const RandomAccess& file, const std::string& name);

/// .fvecs, .ivecs and .bvecs; .fbin, .ibin, .u8bin and .i8bin.
bool is_vector_extension(std::string_view extension);
ArrayLayout vector_layout(const RandomAccess& file, std::string_view extension,
                          const std::string& name);

}  // namespace tilemeans::io::detail
