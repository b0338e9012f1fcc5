#pragma once

#include <cstdint>

#include <tilemeans/fit.hpp>

namespace tilemeans::detail {

/// Throws `InvalidArgument` for options that are out of range or do not suit the shape.
void check_options(const Options& options, std::int64_t rows, std::int64_t features);

/// Throws `InvalidArgument` if there are size limits, and rows that they do not take.
void check_limits_suit(const Options& options, bool has_weights, bool has_ranks);

/// Refining compares up to this many centroids pair by pair, and more as rows through the screens.
inline constexpr std::int64_t neighbour_run = 512;

/// Whether a job is so small that it may search, and its options leave that to the library.
bool is_small_default(const Options& options, std::int64_t rows, std::int64_t features);

/// Whether `Algorithm::automatic` means mini-batches.
bool batches_win(const Options& options, std::int64_t rows, std::int64_t features);

/// What a fit will do, in numbers. They follow from the options and the rows of all ranks alone.
struct FitSchedule {
  /// `effective_rows` are those of `WeightTotals`, if they are known.
  FitSchedule(const Options& options, std::int64_t rows, std::int64_t feature_count,
              bool is_stream = false, std::int64_t effective_rows = INT64_MAX);

  /// Whether steps run on anything but all the rows.
  bool picks_rows() const {
    return sampled || batches > 1 || parts > 0 || (refines && k > neighbour_run);
  }
  bool ends_with_lloyd() const { return refines || (batches == 1 && parts == 0); }
  bool has_limits() const { return listed > 0; }
  bool keeps_best() const { return restarts > 1 || refines; }
  bool has_batches() const { return batches > 1 || streams; }
  std::int64_t batches_in(int pass) const { return pass == 0 ? batches : later_batches; }

  std::int64_t k;
  std::int64_t features;
  Algorithm algorithm;  ///< Never `automatic`.
  /// Whether it restarts and refines unasked. A lowered `max_iter` asks for less work, not more.
  bool searches;
  std::int64_t training_rows;
  bool sampled;
  std::int64_t batches = 1;  ///< In the first pass. One batch is Lloyd's iteration.
  std::int64_t later_batches = 1;
  /// Before the first pass. With many features, these do more for random seeds than a search would.
  std::int64_t warm_up_batches = 0;
  std::int64_t parts = 0;     ///< Coarse clusters; 0 unless the fit is hierarchical.
  std::int64_t seeding_rows;  ///< Those from which the first seeds, or the coarse ones, are drawn.
  int restarts;
  bool streams;  ///< Whether the rows are one batch of a stream.
  bool refines;
  /// Whether a trial of refining can lower the training inertia and yet raise the final one.
  bool judges_twice;
  std::int64_t candidates = 0;  ///< The most that a round of seeding weighs.

  // All 0 without size limits.
  std::int64_t least_size = 0;
  std::int64_t most_size = 0;
  std::int64_t listed = 0;  ///< The centroids that a row chooses among.
};

inline bool has_limits(const Options& options) {
  return options.size_min != 0 || options.size_max != 0;
}

}  // namespace tilemeans::detail
