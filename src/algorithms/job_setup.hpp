#pragma once

#include <cstdint>
#include <span>

#include <tilemeans/fit.hpp>

#include "src/algorithms/hierarchy/partition.hpp"
#include "src/algorithms/lloyd/lloyd.hpp"
#include "src/algorithms/recipe.hpp"
#include "src/algorithms/refining/refining.hpp"
#include "src/algorithms/seeding/seeding.hpp"
#include "src/model/model_data.hpp"
#include "src/runtime/whole_plan.hpp"

namespace tilemeans::detail {

Job describe_job(Task task, const Rows& rows, std::int64_t k, int threads);
Job describe_fit(const Rows& rows, const Recipe& recipe, const SumLayout& sums, int threads);

/// Enough to read a row of `rows`, or of any set picked from them.
std::int64_t picked_scratch_bytes_per_row(const Rows& rows);

/// All that a fit keeps on the host beside its back end, apart from its result.
struct FitBuffers {
  FitBuffers(Arena& arena, const Job& job, const Recipe& recipe, bool shared);

  double* centroids;
  double* weights;
  double* best_centroids;
  double* best_weights;
  double* judged;  ///< A trial's centroids as its model would hold them.
  double* coarse;
  SeedingBuffers seeding;
  UpdateBuffers update;
  PartitionBuffers partition;
  RefiningBuffers refining;
};

/// The sizes of that.
struct FitLayout {
  FitLayout(const Call& call, const Job& whole, const Options& options, const Recipe& recipe);

  Job buffers_job;  ///< For `FitBuffers`.
  std::int64_t buffer_bytes;
  CallNeeds needs;
};

/// The bytes of per-column statistics, which are held in plain vectors.
std::int64_t column_bytes(std::int64_t features);
std::int64_t fit_result_bytes(const Job& job, const Options& options);
/// For a call that holds `held` bytes, and whose first passes need `state_bytes` per worker.
CallNeeds call_needs(const Rows& rows, const Job& job, std::int64_t held, std::int64_t state_bytes);

inline bool stores_labels(const Options& options) { return options.labels && !options.label_sink; }

/// Reads centroids from a host view or a source, to suit the model's type and metric. Throws
/// `BadInput` for a value that is not finite or is above `largest`.
void read_centroids(const Input& input, const ModelData& model, double largest,
                    std::span<double> out);

/// Takes centroids of `type` from the data's own units to the space that is clustered, and back.
void scale_centroids(std::span<double> centroids, DataType type, Scaling scaling);
void unscale_centroids(std::span<double> centroids, DataType type, Scaling scaling);

}  // namespace tilemeans::detail
