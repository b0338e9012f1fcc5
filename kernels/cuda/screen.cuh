#pragma once

// What a half-precision screen computes, whether by cuBLAS or by the fused kernel:
//
//   score(row, position) = biases[position] + sum over f of rows[row][f] * centroids[position][f]
//
// Centroids are stored negated and the bias is about half their squared norm, so the nearest has
// the lowest score. For each segment and each of its rows, the screen writes that row's `Leaders`.
//
// Accuracy: the terms may be added in any order, in float32 or inside tensor cores, and the bias
// may be the accumulator's first value. The low `screen_spare_bits` bits of a score may be
// overwritten, say with an index, before scores are compared. screen_bounds.hpp allows for all
// that.

#include <cuda_fp16.h>

#include <cstdint>

#include "kernels/cuda/screen_layout.hpp"

namespace tilemeans::detail {

/// Operands are row-major, `padded_features` apart, finite and free of subnormals. They and the
/// biases start on 64-byte boundaries. Nothing may be read past the last row or outside a segment.
struct ScreenTask {
  const __half* rows;
  const __half* centroids;
  const float* biases;
  std::int32_t padded_features;  ///< A multiple of `screen_feature_multiple`, at most 65,536.
  SegmentWork work;
  /// Written at [segment.group * work.row_count + row]; entries of unlisted rows are left alone.
  /// A row is never listed for two segments of one group.
  Leaders* leaders;
  int multiprocessors = 1;
};

}  // namespace tilemeans::detail
