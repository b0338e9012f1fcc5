#pragma once

// The plain data of the screen's contract (screen.cuh), which the planner sizes without CUDA.

#include <cstdint>

namespace tilemeans::detail {

/// Operand rows are padded with zeros to a multiple of this many features.
inline constexpr int screen_feature_multiple = 32;

/// The fused screen has one kernel for up to this many features, and another for more.
inline constexpr int most_resident_features = 128;

/// Segments start and end on multiples of this many positions.
inline constexpr int screen_position_multiple = 64;

/// The low bits of a score that a screen may overwrite.
inline constexpr int screen_spare_bits = 4;

/// The bias of a position that only pads a segment. Real scores are below 2^50 in magnitude.
inline constexpr float screen_padding_bias = 0x1p100F;

/// A row's groups fit one 32-bit mask. Each group has up to two segments.
inline constexpr int max_groups = 32;
inline constexpr int max_segments = 2 * max_groups;

/// Positions [first, first + count) of the centroid operand, which all belong to one group.
struct Segment {
  std::int32_t first;
  std::int32_t count;  ///< May be 0, and then no row is listed for the segment.
  std::int32_t group;
};

/// The two lowest scores of one row in one segment.
struct Leaders {
  float best;
  float runner_up;        ///< The lowest at any other position; it may equal `best`.
  std::int32_t position;  ///< Of `best`, counted from the start of the operand. Any, if tied.
};

/// Which rows meet which positions. All pointers are to device memory.
struct SegmentWork {
  const Segment* segments;
  std::int32_t segment_count;  ///< 1 to `max_segments`.
  std::int32_t row_count;      ///< 1 to 2^24.
  /// Segment s takes the rows lists[s * row_count + i] for i < list_sizes[s], in no special order.
  /// If both are null, every segment takes every row.
  const std::int32_t* lists;
  const std::int32_t* list_sizes;
};

}  // namespace tilemeans::detail
