#pragma once

#include <cstdint>
#include <span>

#include <tilemeans/fit.hpp>

#include "src/algorithms/lloyd.hpp"
#include "src/algorithms/seeding.hpp"
#include "src/plan/whole_plan.hpp"

namespace tilemeans::detail {

/// Throws `InvalidArgument` for options that are out of range or do not suit the shape.
void check_options(const Options& options, std::int64_t rows, std::int64_t features);

Job describe_job(Task task, const Rows& rows, std::int64_t k, int threads);
Job describe_fit(const Rows& rows, const Options& options, const SumLayout& sums, int threads);

/// All that a fit keeps on the host beside its back end, apart from its result.
struct FitBuffers {
  FitBuffers(Arena& arena, const Job& job, const Options& options);

  double* centroids;
  double* best_centroids;
  SeedingBuffers seeding;
  LloydBuffers lloyd;
};

/// The bytes of per-column statistics, which are held in plain vectors.
std::int64_t column_bytes(std::int64_t features);
std::int64_t fit_buffer_bytes(const Job& job, const Options& options);
std::int64_t fit_result_bytes(const Job& job, const Options& options);
/// For a call that holds `held` bytes, and whose first passes need `state_bytes` per worker.
CallNeeds call_needs(const Rows& rows, const Job& job, std::int64_t held, std::int64_t state_bytes);
CallNeeds fit_needs(const Rows& rows, const Job& job, const Options& options);

int restart_count(const Options& options);
inline bool stores_labels(const Options& options) { return options.labels && !options.label_sink; }

/// Reads centroids from a host view or a source, rounded to `type`. Throws `BadInput` for a value
/// that is not finite or is above `largest`.
void read_centroids(const Input& input, DataType type, double largest, std::span<double> out);

/// Takes centroids of `type` from the data's own units to the space that is clustered, and back.
void scale_centroids(std::span<double> centroids, DataType type, Scaling scaling);
void unscale_centroids(std::span<double> centroids, DataType type, Scaling scaling);

}  // namespace tilemeans::detail
