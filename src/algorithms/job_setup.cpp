#include "src/algorithms/job_setup.hpp"

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "kernels/common/canonical.hpp"
#include "src/core/statistics.hpp"
#include "src/model/model_data.hpp"

namespace tilemeans::detail {
namespace {

double round_to(DataType type, double value) {
  return type == DataType::float32 ? static_cast<float>(value) : value;
}

std::string shape_text(std::int64_t rows, std::int64_t features) {
  return std::to_string(rows) + " x " + std::to_string(features);
}

}  // namespace

void check_options(const Options& options, std::int64_t rows, std::int64_t features) {
  const auto require = [](bool holds, const std::string& name, auto value,
                          const std::string& rule) {
    if (!holds)
      throw InvalidArgument(name + " is " + std::to_string(value) + "; it must be " + rule);
  };
  if (rows == 0) throw InvalidArgument("the input has no rows");
  require(options.k >= 1, "k", options.k, "at least 1");
  require(options.k <= rows, "k", options.k, "at most the number of rows, " + std::to_string(rows));
  require(options.k <= 1 << 30, "k", options.k, "at most 2^30");
  require(options.n_init >= 1, "n_init", options.n_init, "at least 1");
  require(options.max_iter >= 0, "max_iter", options.max_iter, "0 or more");
  require(options.tol >= 0 && std::isfinite(options.tol), "tol", options.tol,
          "finite, and 0 or more");
  const Checkpointing& checkpoint = options.checkpoint;
  require(checkpoint.every_iterations >= 0, "checkpoint.every_iterations",
          checkpoint.every_iterations, "0 or more");
  require(checkpoint.every.count() >= 0, "checkpoint.every", checkpoint.every.count(), "0 or more");
  if (checkpoint.resume && checkpoint.directory.empty()) {
    throw InvalidArgument("resuming needs a checkpoint directory");
  }
  if (std::ranges::find(options.callbacks, nullptr) != options.callbacks.end()) {
    throw InvalidArgument("one of the callbacks is null");
  }
  if (!options.columns.empty() && std::ssize(options.columns) != features) {
    throw InvalidArgument("there are " + std::to_string(options.columns.size()) +
                          " column names for " + std::to_string(features) + " features");
  }
  if (const auto& given = options.initial_centroids;
      given && (given->rows() != options.k || given->features() != features)) {
    throw InvalidArgument("the initial centroids are " +
                          shape_text(given->rows(), given->features()) + ", but k x features is " +
                          shape_text(options.k, features));
  }
}

Job describe_job(Task task, const Rows& rows, std::int64_t k, int threads) {
  return {.task = task,
          .rows = rows.count(),
          .features = rows.features(),
          .stored_type = rows.stored_type(),
          .place = rows.view() == nullptr ? RowPlace::source
                   : rows.on_device()     ? RowPlace::device_view
                                          : RowPlace::host_view,
          .plain_view = rows.plain_view(),
          .scratch_bytes_per_row = rows.scratch_bytes_per_row(),
          .weighted = rows.weighted(),
          .k = k,
          .threads = threads};
}

Job describe_fit(const Rows& rows, const Options& options, const SumLayout& sums, int threads) {
  Job job = describe_job(Task::fit, rows, options.k, threads);
  job.sums = sums;
  if (!options.initial_centroids)
    job.candidates = seeding_candidates(options.init, job.k, job.rows);
  return job;
}

int restart_count(const Options& options) { return options.initial_centroids ? 1 : options.n_init; }

FitBuffers::FitBuffers(Arena& arena, const Job& job, const Options& options)
    : centroids(arena.take<double>(job.k, job.features)),
      best_centroids(arena.take<double>(restart_count(options) > 1 ? job.k : 0, job.features)),
      seeding(arena, job),
      lloyd(arena, job) {}

std::int64_t column_bytes(std::int64_t features) { return features * 5 * 8; }

std::int64_t fit_buffer_bytes(const Job& job, const Options& options) {
  Arena arena;
  const FitBuffers counted(arena, job, options);
  return arena.bytes();
}

std::int64_t fit_result_bytes(const Job& job, const Options& options) {
  return 8 * job.k * (job.features + 1) + (stores_labels(options) ? 4 * job.rows : 0);
}

CallNeeds call_needs(const Rows& rows, const Job& job, std::int64_t held,
                     std::int64_t state_bytes) {
  const std::int64_t columns = column_bytes(job.features);
  return {columns + held, columns + HostPass::minimum_bytes(job.scratch_bytes_per_row, state_bytes),
          columns + HostPass::most_bytes(rows, job.threads, state_bytes)};
}

CallNeeds fit_needs(const Rows& rows, const Job& job, const Options& options) {
  return call_needs(rows, job, fit_buffer_bytes(job, options) + fit_result_bytes(job, options),
                    std::max(scan_state_bytes(job.features),
                             statistics_state_bytes(job.features, job.sums.values)));
}

void read_centroids(const Input& input, DataType type, double largest, std::span<double> out) {
  const Rows given(input);
  std::vector<double> scratch(given.scratch_bytes_per_row() / 8);
  for (std::int64_t c = 0; c < given.count(); ++c) {
    given.copy_row(c, reinterpret_cast<std::byte*>(scratch.data()), &out[c * given.features()]);
  }
  if (type == DataType::float32)
    largest = std::min<double>(largest, std::numeric_limits<float>::max());
  check_values({.values = out.data(), .count = given.count()}, DataType::float64, given.features(),
               largest, "centroid", {});
  for (double& value : out) value = round_to(type, value);
}

void scale_centroids(std::span<double> centroids, DataType type, Scaling scaling) {
  if (!scaling.active()) return;
  for (std::size_t i = 0; i < centroids.size(); ++i) {
    const std::size_t f = i % scaling.means.size();
    centroids[i] =
        round_to(type, standardized<double>(centroids[i], scaling.means[f], scaling.scales[f]));
  }
}

void unscale_centroids(std::span<double> centroids, DataType type, Scaling scaling) {
  if (!scaling.active()) return;
  for (std::size_t i = 0; i < centroids.size(); ++i) {
    const std::size_t f = i % scaling.means.size();
    centroids[i] =
        round_to(type, unscaled(centroids[i], scaling.means[f], scaling.scales[f], type));
  }
}

}  // namespace tilemeans::detail
