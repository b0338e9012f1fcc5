#include "tests/sim/runtime/tensor_core.hpp"

namespace tilemeans::sim {
namespace {

using Floats = float __attribute__((vector_size(tensor_columns * sizeof(float)), aligned(4)));
using Ints = int __attribute__((vector_size(tensor_columns * sizeof(int))));

constexpr float smallest_normal = 0x1p-14F;

[[gnu::always_inline]] inline Ints magnitude_bits(Floats values) {
  return reinterpret_cast<Ints>(values) & 0x7fffffff;
}

/// For alignment a subnormal operand counts as the smallest normal one.
[[gnu::always_inline]] inline Floats alignment_size(Floats values) {
  const auto size = reinterpret_cast<Floats>(magnitude_bits(values));
  return ((size != 0) & (size < smallest_normal)) ? Floats{} + smallest_normal : size;
}

template <int Terms, int ExtraBits>
[[gnu::always_inline]] inline Floats add_block(const float* a, const float* a_sizes,
                                               const Floats* b, const Floats* b_sizes, Floats sum) {
  Ints largest = magnitude_bits(sum);
#pragma GCC unroll 16
  for (int i = 0; i < Terms; ++i) {
    const Ints size = magnitude_bits(a_sizes[i] * b_sizes[i]);
    largest = size > largest ? size : largest;
  }
  Ints exponent = largest >> 23;
  exponent = exponent < 32 ? Ints{} + 32 : exponent;
  const auto to_units = reinterpret_cast<Floats>((254 + 23 + ExtraBits - exponent) << 23);
  const auto unit = reinterpret_cast<Floats>((exponent - 23 - ExtraBits) << 23);

  // Each addend is under 2^26 units, so 17 of them fit.
  Ints units = __builtin_convertvector(sum * to_units, Ints);
  Floats plain = sum;
#pragma GCC unroll 16
  for (int i = 0; i < Terms; ++i) {
    const Floats product = a[i] * b[i];
    units += __builtin_convertvector(product * to_units, Ints);
    plain += product;
  }
  const Floats nearest = __builtin_convertvector(units, Floats);
  const Ints excess = __builtin_convertvector(nearest, Ints) - units;
  const Ints rounded_away = units < 0 ? excess < 0 : excess > 0;  // -1 where true
  const auto cut = reinterpret_cast<Floats>(reinterpret_cast<Ints>(nearest) + rounded_away);
  return exponent == 255 ? plain : cut * unit;
}

}  // namespace

#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
void tensor_core_product(int compute_capability, const float* a, const float* b, std::size_t rows,
                         std::size_t depth, float* sums) {
  auto* row_sums = reinterpret_cast<Floats*>(sums);
  for (std::size_t first = 0; first < depth; first += tensor_depth) {
    const Floats* columns = reinterpret_cast<const Floats*>(b) + first;
    Floats column_sizes[tensor_depth];
    for (int i = 0; i < tensor_depth; ++i) column_sizes[i] = alignment_size(columns[i]);
    for (std::size_t row = 0; row < rows; ++row) {
      const float* values = a + row * depth + first;
      const auto* halves = reinterpret_cast<const Floats*>(values);
      const Floats size_halves[] = {alignment_size(halves[0]), alignment_size(halves[1])};
      const auto* sizes = reinterpret_cast<const float*>(size_halves);
      Floats sum = row_sums[row];
      if (compute_capability >= 90) {
        sum = add_block<16, 2>(values, sizes, columns, column_sizes, sum);
      } else if (compute_capability >= 80) {
        for (int i = 0; i < tensor_depth; i += 8) {
          sum = add_block<8, 1>(values + i, sizes + i, columns + i, column_sizes + i, sum);
        }
      } else {
        // Volta's, the least accurate known, stands in for Turing's.
        for (int i = 0; i < tensor_depth; i += 4) {
          sum = add_block<4, 0>(values + i, sizes + i, columns + i, column_sizes + i, sum);
        }
      }
      row_sums[row] = sum;
    }
  }
}

}  // namespace tilemeans::sim
