#pragma once

// The CPU back end's buffers. Each constructor slices an `Arena`, which also sizes them.

#include <cstddef>
#include <cstdint>

#include "kernels/common/limbs.hpp"
#include "kernels/cpu/leaf_kernels.hpp"
#include "kernels/cpu/screen_kernels.hpp"
#include "src/backend/cpu/plan/cpu_plan.hpp"
#include "src/base/arena.hpp"

namespace tilemeans::detail {

/// One worker's buffers, whatever the method.
struct WorkerBuffers {
  WorkerBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  std::byte* row_scratch;
  double* seed_distances = nullptr;
  Limb* gains = nullptr;
  Limb* private_sums = nullptr;  ///< Only where sums are small, and threads would queue for them.
};

/// Buffers that all workers share, whatever the method.
struct SharedBuffers {
  SharedBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  std::int32_t* wave_labels;
  double* wave_distances;
  std::byte* cached_rows = nullptr;
  double* cached_weights = nullptr;
};

/// Per feature: a box around the rows, the grid's origin, and room for one row.
struct ExtentBuffers {
  ExtentBuffers(Arena& arena, const Job& job);

  double* low;
  double* high;
  double* offsets;
  double* sample;
  std::byte* row_scratch;
};

/// Rows on the screen's grid.
struct GridRows {
  GridRows(Arena& arena, std::int64_t rows, std::int64_t features);

  GridRows from(std::int64_t first, std::int64_t words_per_row) const;

  Word* words;
  std::int32_t* norms;
  float* margins;
  bool* clipped;
};

struct CentroidFacts {
  std::int32_t bias;
  std::int32_t group;
  float margin;
  float upper_margin;  ///< Infinite if the centroid was clipped.
  float drift;         ///< 0 only if it stood exactly still.
};

struct GroupFacts {
  int movers;
  float upper_margin;
  Bound drift;
};

struct CentroidBuffers {
  CentroidBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  Word* words;  ///< By centroid, as are `facts` and `previous`.
  CentroidFacts* facts;
  double* previous;
  std::int32_t* order;  ///< The centroid at each position of `panels` and `biases`.
  Word* panels;
  std::int32_t* biases;
  GroupFacts* groups;
};

struct SharedScreenBuffers {
  SharedScreenBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  ExtentBuffers extent;
  CentroidBuffers centroids;
  double* trial_distances;
  GridRows copy;
};

struct Candidate {
  std::int32_t centroid;
  std::int32_t score;
};

/// The centroids that may still be a row's nearest. When it is full they are settled.
struct Shortlist {
  static constexpr int capacity = 6;

  int size;
  std::int32_t settled;  ///< The centroid that `distance` belongs to.
  double distance;
  Candidate entries[capacity];
};

/// One worker's buffers for the screen; all but `hits` and `history` have an entry per row.
struct ScreenBuffers {
  static constexpr int hit_rows = 48;

  ScreenBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  GridRows rows;
  Shortlist* shortlists;
  float* uppers;
  std::int32_t* thresholds;
  std::int32_t* best;  ///< In the current group, among those not shortlisted.
  Bound* reach;
  Bound* own_moved;
  Bound* least;
  std::uint16_t* whole_group;
  std::uint16_t* movers_only;
  Hit* hits;
  std::byte* history;
};

/// One block in spatial order, padded to whole leaves with its last row.
struct SortedRows {
  SortedRows(Arena& arena, const Job& job, const CpuPlan& plan);

  static constexpr int place_bits = 20;
  static constexpr std::int64_t most_packed_clusters = (1 << (32 - place_bits)) - 1;

  /// Where a row stands in the block.
  std::uint32_t place(std::int64_t row) const { return order[row] % (1U << place_bits); }

  std::byte* columns;
  std::uint32_t* order;       ///< Each row's place, and above that its label plus 1 if all fit.
  std::int32_t* wide_labels;  ///< Null if they do.
  std::int32_t* leaf_labels;  ///< The label of all of a leaf's rows, or -1.
  double* boxes;
};

struct SharedBoxBuffers {
  SharedBoxBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  ExtentBuffers extent;
  std::byte* sorted_blocks;
};

/// One worker's buffers for the boxes.
struct BoxBuffers {
  BoxBuffers(Arena& arena, const Job& job, const CpuPlan& plan);

  std::byte* sorted_block;
  std::uint32_t* histograms;
  std::uint32_t* half_sorted;
  std::int32_t* candidates;
  double* distances;
  double* limits;
};

constexpr std::int64_t screen_words(std::int64_t features, int bits) {
  return ceil_div<std::int64_t>(features * bits, 32);
}

std::int64_t sorted_block_bytes(const Job& job, const CpuPlan& plan);

/// A label, an upper bound and a lower bound per group, for each row of a block of the screen.
std::int64_t block_history_bytes(const Job& job, const CpuPlan& plan);

/// What a block's rows must be a multiple of.
std::int64_t row_multiple(CpuMethod method);

std::int64_t bound_groups(const Job& job, const CpuPlan& plan);

/// The one allocation that all buffers are cut from.
std::int64_t cpu_workspace_bytes(const Job& job, const CpuPlan& plan);

/// With the history and what is taken in passing.
std::int64_t cpu_peak_bytes(const Job& job, const CpuPlan& plan);

}  // namespace tilemeans::detail
