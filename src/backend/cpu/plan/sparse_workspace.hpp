#pragma once

// The buffers of the sparse method. Each constructor slices an `Arena`, which also sizes them.

#include <cstdint>

#include "src/backend/cpu/plan/cpu_workspace.hpp"
#include "src/backend/wide_distances.hpp"

namespace tilemeans::detail {

/// Where a centroid's non-zeros are. A layer has one from each of the 16 canonical lanes.
struct LayerRange {
  static constexpr std::int64_t absent = -1;

  std::int64_t first;
  std::int64_t count;
};

/// Where the centroids' non-zeros in one feature are.
struct Posting {
  static constexpr std::int64_t absent = -1;

  std::int64_t first;
  std::int32_t size;  ///< If that is the number of centroids, it has their zeros too, in order.
  std::int32_t filled;
};

struct SharedSparseBuffers {
  SharedSparseBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  double* squared_lengths;
  double* base_scores;
  WideDistances::Squares* wide_lengths;  ///< Null unless those are wanted.
  LayerRange* layer_ranges;
  std::int64_t layer_room;
  double* layer_values;
  std::int32_t* layer_features;
  Posting* postings;
  std::int64_t posting_room;
  double* posting_values;
  std::int32_t* posting_centroids;
  std::int32_t* labels;  ///< Null without a history.
};

/// One worker's buffers.
struct SparseBuffers {
  SparseBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  SparseEntry* entries;
  std::uint64_t* stops;  ///< For each entry.
  double* scores;
  std::int32_t* places;  ///< Of centroids, or of features.
  double* whole_row;     ///< All zeros between uses.
};

}  // namespace tilemeans::detail
