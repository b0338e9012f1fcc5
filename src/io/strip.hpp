#pragma once

#include <cstdint>
#include <optional>

#include <tilemeans/input.hpp>

#include "src/io/schema.hpp"

namespace tilemeans::io::detail {

enum class Scalar {
  boolean,  ///< One byte.
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
};

Scalar scalar_of(DataType type);
std::int64_t size_of(Scalar type);
/// Whether float32 holds every value of the type exactly.
bool fits_float32(Scalar type);
/// How a kept column of the type is written.
FieldType field_type_of(Scalar type);

/// Rows of numbers as a file stores them. Strides count bytes, and nothing need be aligned.
struct Strip {
  const char* data = nullptr;
  Scalar type = Scalar::float64;
  std::int64_t row_stride = 0;
  std::int64_t width = 1;
};

/// Copies `rows` rows to `out`, whose rows are `out_stride` values apart, as float32 or float64.
/// Values pass through float64, so that every format rounds a number the same way.
/// Returns the first row with an integer that float64 does not hold.
std::optional<std::int64_t> convert(const Strip& strip, std::int64_t rows, DataType type, void* out,
                                    std::int64_t out_stride);

/// Reverses the bytes of each of `count` values.
void swap_bytes(char* data, std::int64_t count, Scalar type);

}  // namespace tilemeans::io::detail
