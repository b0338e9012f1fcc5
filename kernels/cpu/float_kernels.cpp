#include "kernels/cpu/float_kernels.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/float_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
constexpr int float_lanes = hn::MaxLanes(Floats());

void multiply(FloatMatrix a, const float* b, std::int64_t rows, std::int64_t inner,
              std::int64_t columns, float* out) {
  constexpr int vectors = float_column_multiple / float_lanes;
  constexpr int tile = 12 / vectors;
  // So much of the inner size keeps both operands in the cache.
  constexpr std::int64_t stretch = 64;
  const Floats tag;
  std::fill_n(out, rows * columns, 0.0F);
  for (std::int64_t first = 0; first < inner; first += stretch) {
    for (std::int64_t row = 0; row < rows; row += tile) {
      const std::int64_t last = std::min<std::int64_t>(tile, rows - row) - 1;
      float factors[stretch][tile];
      const std::int64_t size = std::min(stretch, inner - first);
      for (std::int64_t at = 0; at < size; ++at) {
        for (int r = 0; r < tile; ++r)
          factors[at][r] = *a.from(row + std::min<std::int64_t>(r, last), first + at).values;
      }
      for (std::int64_t column = 0; column < columns; column += float_column_multiple) {
        hn::Vec<Floats> sums[tile][vectors];
#pragma GCC unroll 12
        for (int i = 0; i < tile * vectors; ++i) sums[i / vectors][i % vectors] = hn::Zero(tag);
        for (std::int64_t at = 0; at < size; ++at) {
          const float* const from = b + (first + at) * columns + column;
#pragma GCC unroll 12
          for (int i = 0; i < tile * vectors; ++i) {
            auto& sum = sums[i / vectors][i % vectors];
            sum = hn::MulAdd(hn::Set(tag, factors[at][i / vectors]),
                             hn::LoadU(tag, from + i % vectors * float_lanes), sum);
          }
        }
#pragma GCC unroll 12
        for (int i = 0; i < tile * vectors; ++i) {
          if (i / vectors > last) continue;
          float* const to =
              out + (row + i / vectors) * columns + column + i % vectors * float_lanes;
          hn::StoreU(hn::Add(hn::LoadU(tag, to), sums[i / vectors][i % vectors]), tag, to);
        }
      }
    }
  }
}

/// to[first, end) += factor * from[first, end), for whole vectors.
HWY_INLINE void add_scaled(float factor, const float* from, std::int64_t first, std::int64_t end,
                           float* to) {
  const Floats tag;
  for (std::int64_t at = first; at < end; at += float_lanes) {
    hn::StoreU(hn::MulAdd(hn::Set(tag, factor), hn::LoadU(tag, from + at), hn::LoadU(tag, to + at)),
               tag, to + at);
  }
}

// Modified Gram-Schmidt, with the vectors along the rows.
void orthonormalise(float* matrix, std::int64_t rows, std::int64_t columns, float* scratch) {
  float* const dots = scratch;
  float* const first_squares = scratch + columns;
  std::fill_n(first_squares, columns, 0.0F);
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t c = 0; c < columns; ++c)
      first_squares[c] += matrix[r * columns + c] * matrix[r * columns + c];
  }
  for (std::int64_t c = 0; c < columns; ++c) {
    const std::int64_t first = c - c % float_lanes;
    std::fill(dots + first, dots + columns, 0.0F);
    for (std::int64_t r = 0; r < rows; ++r)
      add_scaled(matrix[r * columns + c], matrix + r * columns, first, columns, dots);
    const float square = dots[c];
    const bool is_new = square > 1e-9F * first_squares[c] && square > 1e-30F;
    std::fill(dots + first, dots + c + 1, 0.0F);
    const float to_share = is_new ? -1 / square : 0;
    const float to_unit = is_new ? 1 / std::sqrt(square) : 0;
    for (std::int64_t r = 0; r < rows; ++r) {
      const float own = matrix[r * columns + c];
      add_scaled(own * to_share, dots, first, columns, matrix + r * columns);
      matrix[r * columns + c] = own * to_unit;
    }
  }
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilemeans::detail {

HWY_EXPORT(multiply);
HWY_EXPORT(orthonormalise);

void multiply_floats(FloatMatrix a, const float* b, std::int64_t rows, std::int64_t inner,
                     std::int64_t columns, float* out) {
  HWY_DYNAMIC_DISPATCH(multiply)(a, b, rows, inner, columns, out);
}

void orthonormalise_columns(float* matrix, std::int64_t rows, std::int64_t columns,
                            float* scratch) {
  HWY_DYNAMIC_DISPATCH(orthonormalise)(matrix, rows, columns, scratch);
}

}  // namespace tilemeans::detail
#endif
