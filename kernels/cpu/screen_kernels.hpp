#pragma once

// The 16-bit screen. Rows and centroids are rounded to one grid; with x', c' the grid points,
//
//   score = x'.c' - floor(|c'|^2 / 2),   so   |x' - c'|^2 = norm - 2 score + (0 or 1),
//
// exactly, in 32-bit integers. All lengths here are in grid steps.

#include <cstdint>

#include <tilemeans/input.hpp>

#include "kernels/cpu/bound_kernels.hpp"

namespace tilemeans::detail {

/// Four 8-bit or two 16-bit coordinates.
using Word = std::uint32_t;

inline constexpr int strip_centroids = 16;  ///< A strip is words x 16, word after word.
inline constexpr int panel_centroids = 64;  ///< Scored at once: up to four strips.
inline constexpr int screen_row_multiple = 32;

/// Coordinate f of a point is (x[f] - offsets[f]) * scale, brought into [-half, half) and rounded.
struct Grid {
  const double* offsets = nullptr;
  double scale = 1;
  int half = 0;
  bool folds = false;  ///< Whether the box's walls reflect what lies outside, or clip it.
  std::int64_t features = 0;
  std::int64_t words = 0;
};

struct GridPoint {
  std::int32_t square;  ///< |x'|^2
  std::uint32_t hash;   ///< Of the coordinates.
  float residual;       ///< How far rounding moved the point, before any allowance.
  bool clipped;         ///< Or folded.
};

struct Panel {
  const Word* words;
  const std::int32_t* biases;  ///< Where each score starts; `no_score` in unused lanes.
  int strips;
  std::int64_t word_count;
  bool ends_early = false;  ///< Whether the last strip's second half need not be scored.
};

/// A row's scores in a panel, of which the best reaches its threshold.
struct alignas(64) Hit {
  std::int32_t scores[panel_centroids];
  std::int32_t row;
  std::int32_t top;
};

/// A row's two best scores in a panel.
struct Leaders {
  std::int32_t lane;  ///< Of the best.
  std::int32_t best;
  std::int32_t second;
};

struct Sifted {
  std::uint64_t kept;  ///< A bit for each lane at or above the threshold.
  std::int32_t best_of_rest;
};

/// Points of few words, one after another. A position's point is that of order[position].
struct ShortPoints {
  static constexpr int most_words = 8;

  const Word* words;
  const std::int32_t* order;
  const std::int32_t* biases;  ///< By position; `no_score` leaves it out.
  int count;
  int word_count;
};

/// The rows that `ScreenKernels::project` takes at once.
inline constexpr int projected_rows = 6;

/// For the best instruction set.
struct ScreenKernels {
  double products_per_cycle;  ///< Roughly.

  GridPoint (*quantize)(const void* point, const Grid& grid, Word* out);

  std::int32_t (*dot)(const Word* row, const Word* centroid, std::int64_t words);

  std::int32_t (*squared_distance)(const Word* a, const Word* b, std::int64_t words);

  /// Of at most 512 points, rounded towards 0.
  void (*mean)(const Word* const* points, int count, std::int64_t words, Word* out);

  /// Writes the two differences in each word.
  void (*subtract)(const Word* a, const Word* b, std::int64_t words, std::int32_t* out);

  /// Writes the scores of `projected_rows` rows to out[row * stride + lane], for a whole panel.
  void (*project)(const Panel& panel, const Word* const* rows, std::int32_t* out,
                  std::int64_t stride);

  /// Scores the listed rows. One that reaches its threshold is appended to `hits`; for any other,
  /// `best` is raised to its top score. Returns the number of hits.
  int (*score_panel)(const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                     const std::int32_t* thresholds, std::int32_t* best, Hit* hits);

  /// Scores the listed rows, and writes their leaders in the list's order.
  void (*lead_panel)(const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                     Leaders* leaders);

  /// The same against any number of short centroids. A leader's lane is then its position.
  void (*lead_short)(const ShortPoints& centroids, const Word* rows, const std::uint16_t* list,
                     int count, Leaders* leaders);

  /// The same as `score_panel`, for hits[i] that hold the scores of list[i] already. Writes the
  /// places of the true hits to `found`.
  int (*find_hits)(Hit* hits, int strips, const std::uint16_t* list, int count,
                   const std::int32_t* thresholds, std::int32_t* best, std::uint8_t* found);

  /// Lists those of the rows whose `tops` reach their thresholds, and raises `best` for the others.
  int (*list_reaching)(const std::int32_t* tops, const std::int32_t* thresholds, int rows,
                       std::int32_t* best, std::uint16_t* list);

  Sifted (*sift)(const Hit& hit, int strips, std::int32_t threshold);

  BoundKernels bounds;
};

ScreenKernels screen_kernels(DataType type);

}  // namespace tilemeans::detail
