#include "src/algorithms/fit_schedule.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "src/algorithms/seeding/seeding.hpp"

namespace tilemeans::detail {
namespace {

std::string shape_text(std::int64_t rows, std::int64_t features) {
  return std::to_string(rows) + " x " + std::to_string(features);
}

void require(bool holds, const std::string& name, auto value, const std::string& rule) {
  if (!holds) throw InvalidArgument(name + " is " + std::to_string(value) + "; it must be " + rule);
}

void check_combination(const Options& options) {
  if (options.metric == Metric::cosine && options.standardize) {
    throw InvalidArgument("the cosine metric cannot be combined with standardizing; choose one");
  }
  if (options.algorithm == Algorithm::hierarchical && options.initial_centroids) {
    throw InvalidArgument(
        "the hierarchical algorithm takes no initial centroids; use lloyd or minibatch");
  }
  require(options.batch_size == 0 || options.algorithm == Algorithm::minibatch ||
              options.algorithm == Algorithm::automatic,
          "batch_size", options.batch_size, "0 unless the algorithm is minibatch or auto");
  require(options.max_iter > 0 || !options.refine, "max_iter", options.max_iter,
          "at least 1 to refine");
}

/// More batches than this gain little, and each costs a move of all centroids.
constexpr std::int64_t most_usual_batches = 32;
constexpr std::int64_t least_usual_batch_size = 1024;

constexpr std::int64_t many_features = 64;

std::int64_t training_rows_of(const Options& options, std::int64_t rows) {
  return options.sample > 0 ? std::min(options.sample, rows) : rows;
}

/// The multiplications in a pass over the rows.
double products(std::int64_t rows, std::int64_t k, std::int64_t features) {
  return static_cast<double>(rows) * static_cast<double>(k) * static_cast<double>(features);
}

Algorithm algorithm_for(const Options& options, std::int64_t rows, std::int64_t features) {
  if (options.algorithm != Algorithm::automatic) return options.algorithm;
  return batches_win(options, rows, features) ? Algorithm::minibatch : Algorithm::lloyd;
}

/// Local optima multiply with k. The starts together cost no more than one fit of a modest job.
int small_job_starts(std::int64_t rows, std::int64_t k, std::int64_t features) {
  return static_cast<int>(
      std::clamp<std::int64_t>((1 << 20) / (rows * (k + features)), 2, 2 * k * k));
}

}  // namespace

void check_options(const Options& options, std::int64_t rows, std::int64_t features) {
  if (rows == 0) throw InvalidArgument("the input has no rows");
  require(options.k >= 1, "k", options.k, "at least 1");
  require(options.k <= rows, "k", options.k, "at most the number of rows, " + std::to_string(rows));
  require(options.k <= 1 << 30, "k", options.k, "at most 2^30");
  require(options.n_init >= 0, "n_init", options.n_init, "at least 1, or 0 to choose");
  require(options.max_iter >= 0, "max_iter", options.max_iter, "0 or more");
  require(options.tol >= 0 && std::isfinite(options.tol), "tol", options.tol,
          "finite, and 0 or more");
  require(options.batch_size >= 0, "batch_size", options.batch_size, "positive, or 0 to choose");
  require(options.sample == 0 || options.sample >= options.k, "sample", options.sample,
          "at least k, " + std::to_string(options.k) + ", or 0 for all rows");
  check_combination(options);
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

bool is_small_default(const Options& options, std::int64_t rows, std::int64_t features) {
  return options.n_init == 0 && options.init == Init::automatic && !options.initial_centroids &&
         options.k > 1 && rows <= 2048 && products(rows, options.k, features) <= 0x1p18 &&
         algorithm_for(options, rows, features) == Algorithm::lloyd;
}

// With few features or few centroids, Lloyd's later iterations cost next to nothing.
bool batches_win(const Options& options, std::int64_t rows, std::int64_t features) {
  const std::int64_t training_rows = training_rows_of(options, rows);
  return options.batch_size > 0 ||
         (features >= 16 && options.k >= 256 && training_rows >= 16 * options.k &&
          products(training_rows, options.k, features) >= 0x1p32);
}

FitSchedule::FitSchedule(const Options& options, std::int64_t rows, std::int64_t features,
                         bool is_stream, std::int64_t effective_rows)
    : k(options.k),
      algorithm(algorithm_for(options, rows, features)),
      searches(is_small_default(options, rows, features) && options.max_iter >= Options().max_iter),
      training_rows(training_rows_of(options, rows)),
      sampled(training_rows < rows),
      seeding_rows(training_rows),
      restarts(searches                    ? small_job_starts(rows, k, features)
               : options.initial_centroids ? 1
                                           : std::max(options.n_init, 1)),
      streams(is_stream),
      refines((options.refine || searches) && k > 1),
      judges_twice(refines && (sampled || options.standardize)) {
  if (algorithm == Algorithm::minibatch) {
    // A batch must stand for all rows, so the more uneven their weights, the more it needs.
    const std::int64_t to_deal = std::min(training_rows, effective_rows);
    batches = std::max<std::int64_t>(
        1, options.batch_size > 0 ? to_deal / options.batch_size
                                  : std::min(to_deal / least_usual_batch_size, most_usual_batches));
    // A move of all centroids costs about as much as a row for each does.
    later_batches = options.batch_size > 0
                        ? batches
                        : std::min(batches, std::max(most_usual_batches / 2, to_deal * 2 / 3 / k));
    if (options.init == Init::automatic && !options.initial_centroids && options.max_iter > 0 &&
        features >= many_features && batches >= most_usual_batches / 2)
      warm_up_batches = batches / 4;
    if (batches > 1) seeding_rows = std::min(training_rows, std::max<std::int64_t>(3 * k, 8192));
  } else if (algorithm == Algorithm::hierarchical) {
    parts = std::llround(std::sqrt(static_cast<double>(k)));
    seeding_rows = std::min(training_rows, std::max<std::int64_t>(256 * parts, 8192));
  }

  // Refining adds seeds, as does a hierarchical fit whose parts have too few distinct rows.
  if (refines || parts > 0) {
    candidates = seeding_candidates(Init::automatic, k, training_rows);
  } else if (!options.initial_centroids) {
    candidates = seeding_candidates(options.init, k, seeding_rows);
  }
}

}  // namespace tilemeans::detail
