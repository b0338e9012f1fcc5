#pragma once

// Float32 matrix work for finding principal axes. No result depends on its rounding.

#include <cstdint>

namespace tilemeans::detail {

struct FloatMatrix {
  const float* values;
  std::int64_t row_stride;
  std::int64_t column_stride = 1;

  FloatMatrix transposed() const { return {values, column_stride, row_stride}; }
  FloatMatrix from(std::int64_t row, std::int64_t column) const {
    return {values + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

inline constexpr std::int64_t float_column_multiple = 16;

/// Writes the `rows` x `columns` product of `a`, and `b` of `inner` x `columns`. Both `b` and `out`
/// are dense.
void multiply_floats(FloatMatrix a, const float* b, std::int64_t rows, std::int64_t inner,
                     std::int64_t columns, float* out);

/// Makes the columns orthonormal from left to right. One that earlier ones span becomes 0. The
/// scratch holds two rows.
void orthonormalise_columns(float* matrix, std::int64_t rows, std::int64_t columns, float* scratch);

}  // namespace tilemeans::detail
