#pragma once

// The launchers of all kernels but the fused screen. Every pointer is to device memory. Nothing
// here allocates or waits.

#include <cuda_runtime_api.h>

#include <cstdint>

#include <tilemeans/input.hpp>

#include "kernels/common/limbs.hpp"
#include "kernels/cuda/records.hpp"
#include "kernels/cuda/screen_bounds.hpp"

namespace tilemeans::detail {

/// Row-major and unpadded, in float32 or float64. There are 1 to 2^24 of them.
struct DeviceRows {
  const void* values;
  std::int64_t features;
  std::int32_t count;
  bool is_double;
};

// operands.cu

/// Turns a strided view of any type into plain rows of its compute type.
struct Conversion {
  AnyView view;
  const double* means;  ///< Both null if the rows are not standardized.
  const double* scales;
  bool to_unit_length;
  /// If `counters` is given, NaN, values beyond `largest` and rows with no direction to scale are
  /// counted there and become 0.
  double largest;
  PassCounters* counters;
  void* rows;
};
cudaError_t convert_rows(const Conversion& task, cudaStream_t stream);

/// Makes the screen's operands from rows, or from centroids.
struct Rounding {
  DeviceRows source;  ///< Its count is that of the operands to make.
  const double* centre;
  BoundModel bounds;
  std::int32_t padded_features;
  HalfBits* rounded;
  RoundedNorms* norms;
  // For centroids only.
  const std::int32_t* order = nullptr;
  float* biases = nullptr;
  float* largest_residual = nullptr;  ///< Raised, never lowered.
};
cudaError_t round_operands(const Rounding& task, cudaStream_t stream);

cudaError_t gather_operands(const HalfBits* rows, const std::int32_t* list, std::int32_t count,
                            std::int32_t padded_features, HalfBits* gathered, cudaStream_t stream);

// score_tiles.cu

/// One cuBLAS product: `rows` x `columns` scores without their biases, row-major.
struct ScoreTile {
  const float* products;
  std::int32_t rows;
  std::int32_t columns;  ///< A multiple of `screen_position_multiple`.
  const float* biases;   ///< Of the whole operand.
  std::int32_t first_position;
  bool carries;              ///< Whether `leaders` hold the result of the segment's earlier tiles.
  const std::int32_t* list;  ///< Each tile row's index in `leaders`; null if they are the same.
  Leaders* leaders;
};
cudaError_t reduce_score_tile(const ScoreTile& tile, cudaStream_t stream);

// decisions.cu

/// The state of one chunk's search. Segment g has all of group g, and segment `groups` + g those
/// of its members that moved.
struct Decisions {
  DeviceRows rows;
  const double* centroids;
  const std::int32_t* order;
  int groups;
  BoundModel bounds;
  std::int32_t* labels;
  /// If given, only centroids within these canonical distances count; rows with none get label -1.
  const double* ceilings;
  OpenGroups* open_groups;  ///< Null if there is neither a screen nor a history.
  std::int32_t* lists;
  bool pruned;  ///< Whether `select_groups` ran. If not, every group is open.

  // The history; null where it is not kept.
  float* upper_bounds = nullptr;
  float* lower_bounds = nullptr;
  std::int64_t lower_bound_stride = 0;
  const CentroidMotion* centroid_motions = nullptr;
  const GroupMotion* group_motions = nullptr;
};

/// Moves the bounds with the centroids, and lists each row for the segments that could change it.
cudaError_t select_groups(const Decisions& task, std::int32_t* list_sizes, PassCounters* counters,
                          cudaStream_t stream);

struct ScreenOutcome {
  const Leaders* leaders;
  const RoundedNorms* row_norms;
  const RoundedNorms* centroid_norms;
  const float* largest_residual;
  /// Whether every centroid under the ceiling is wanted, and not just the nearest.
  bool all_under_ceiling;
  double* limits;  ///< Receives a canonical distance that no listed row's answer exceeds.
  std::int32_t* list_sizes;
};

/// Labels the rows that the screen decided, and lists the others for their contested segments.
cudaError_t judge_screen(const Decisions& task, const ScreenOutcome& outcome, cudaStream_t stream);

/// Labels the rows that were re-checked.
cudaError_t choose_finalists(const Decisions& task, const Finalist* finalists, cudaStream_t stream);

// recheck.cu

struct Recheck {
  DeviceRows rows;
  const double* centroids;
  const std::int32_t* order;
  SegmentWork work;
  const double* limits;   ///< Per row, a canonical distance beyond which nothing counts; or null.
  double scale;           ///< A power of two that brings typical distances near 1.
  bool single_precision;  ///< Only if rows, centroids and `scale` are all float32 values.
  int multiprocessors;
};

/// Writes each listed row's `Finalist` at [segment.group * work.row_count + row].
cudaError_t recheck_nearest(const Recheck& task, Finalist* finalists, cudaStream_t stream);

/// Adds each listed pair's `seeding_gain`, with the limits as the current distances.
cudaError_t recheck_gains(const Recheck& task, const double* weights, double unit,
                          unsigned long long* gains, cudaStream_t stream);

// distances.cu

/// Measures each row against the centroid that its label names, if any.
struct LabelDistances {
  DeviceRows rows;
  const double* centroids;
  const std::int32_t* labels;
  bool only_if_nearer;  ///< Whether `distances` hold earlier values, which win ties.
  double* distances;
  std::int32_t first_centroid;  ///< Added to the label that goes with a new distance.
  std::int32_t* merged_labels;
};
cudaError_t measure_labels(const LabelDistances& task, cudaStream_t stream);

/// Writes rows x `count` canonical distances.
cudaError_t measure_all_pairs(const DeviceRows& rows, const double* centroids, std::int32_t count,
                              double* distances, cudaStream_t stream);

// sums.cu

struct SumUpdate {
  DeviceRows rows;
  const double* weights;
  const std::int32_t* labels;
  std::int32_t* summed_labels;  ///< Where each row is counted now (-1: nowhere). Becomes `labels`.
  SumLayout layout;
  Limb* sums;
  std::uint8_t* touched;
  PassCounters* counters;
};
cudaError_t move_changed_rows(const SumUpdate& task, cudaStream_t stream);

// boxes.cu and sort.cu. A box is its lowest corner followed by its highest.

/// Gives each row a key along a space-filling curve, and its own index as a value.
cudaError_t make_spatial_keys(const DeviceRows& rows, const double* centre, double scale,
                              std::uint32_t* keys, std::int32_t* indices, cudaStream_t stream);

struct KeySort {
  std::int32_t count;
  std::uint32_t* keys;
  std::uint32_t* spare_keys;
  std::int32_t* values;
  std::int32_t* spare_values;
  void* scratch;
  std::int64_t scratch_bytes;
};

/// Puts `values` in the order of their keys, or leaves them alone if the scratch is too small.
cudaError_t sort_by_key(const KeySort& task, cudaStream_t stream);

/// Bounds each run of `rows_per_box` rows in `order`.
cudaError_t make_row_boxes(const DeviceRows& rows, const std::int32_t* order, double* boxes,
                           cudaStream_t stream);

struct BoxSearch {
  DeviceRows rows;
  const std::int32_t* row_order;
  const double* row_boxes;
  const double* centroids;
  std::int32_t centroid_count;
  const std::int32_t* centroid_order;
  const double* centroid_boxes;  ///< Of each run of `centroids_per_box` in that order.
  std::int32_t* labels;
  PassCounters* counters;
};
cudaError_t search_boxes(const BoxSearch& task, cudaStream_t stream);

}  // namespace tilemeans::detail
