#pragma once

// Tensor-core accumulation, after the models of "Accurate Models of NVIDIA Tensor Cores"
// (arXiv:2512.07004). Products are exact. A few of them and the running sum are aligned to the
// largest exponent and cut toward zero, and so is their sum.

#include <cstddef>

namespace tilemeans::sim {

inline constexpr int tensor_columns = 8;
inline constexpr int tensor_depth = 16;

/// sums[r][c] += the sum over i of a[r][i] * b[i][c], as that generation of card would have it.
/// Operands hold float16 values; `depth` is a multiple of `tensor_depth`.
void tensor_core_product(int compute_capability, const float* a, const float* b, std::size_t rows,
                         std::size_t depth, float* sums);

}  // namespace tilemeans::sim
