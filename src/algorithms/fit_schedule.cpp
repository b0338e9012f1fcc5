#include "src/algorithms/fit_schedule.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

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

/// The centroids that a row chooses among, beside its own.
constexpr std::int64_t most_listed = 8;
/// So that 32 bits number all rows' choices.
constexpr std::int64_t most_limited_rows = 400'000'000;

void refuse_beside(const std::string& asked, bool is_given, const std::string& other,
                   const std::string& reason) {
  if (is_given) throw InvalidArgument(asked + " cannot be combined with " + other + ": " + reason);
}

void check_limits(const Options& options, std::int64_t rows) {
  const auto [least, most] = std::pair(options.size_min, options.size_max);
  require(least >= 0, "size_min", least, "positive, or 0 for no limit");
  require(most >= 0, "size_max", most, "positive, or 0 for no limit");
  require(most == 0 || least <= most, "size_min", least,
          "at most size_max, " + std::to_string(most));
  const auto refuse = [&](const std::string& name, std::int64_t size, const char* verb,
                          const char* remedy, std::int64_t bound) {
    const std::string k = std::to_string(options.k);
    const std::string total = size <= INT64_MAX / options.k ? std::to_string(size * options.k)
                                                            : "over " + std::to_string(INT64_MAX);
    throw InvalidArgument(name + " is " + std::to_string(size) + ", so " + k + " clusters " + verb +
                          " " + k + " x " + std::to_string(size) + " = " + total +
                          " rows, but there are " + std::to_string(rows) + "; it must be " +
                          remedy + " " + std::to_string(bound));
  };
  if (least > rows / options.k) refuse("size_min", least, "need", "at most", rows / options.k);
  if (most > 0 && most < ceil_div(rows, options.k))
    refuse("size_max", most, "hold", "at least", ceil_div(rows, options.k));
  if (rows > most_limited_rows) {
    throw InvalidArgument("size limits take at most " + std::to_string(most_limited_rows) +
                          " rows, but there are " + std::to_string(rows));
  }

  const std::string asked = "size limits";
  const std::string reason = "the limits need every row in every iteration";
  refuse_beside(
      asked, options.algorithm != Algorithm::lloyd && options.algorithm != Algorithm::automatic,
      "the algorithm " + std::string(to_string(options.algorithm)), "only lloyd keeps them");
  refuse_beside(asked, options.batch_size > 0, "batch_size", reason);
  refuse_beside(asked, options.sample > 0, "sample", reason);
  refuse_beside(asked, options.refine, "refine", "its trials empty some clusters and crowd others");
}

void check_optimal(const Options& options, std::int64_t features) {
  const std::string asked = "the algorithm optimal";
  if (features != 1) {
    throw InvalidArgument(asked + " takes one feature, but there are " + std::to_string(features) +
                          "; choose one column, or another algorithm");
  }
  const std::string reason = "it finds the one best clustering, from no start";
  refuse_beside(asked, options.metric == Metric::cosine, "the cosine metric",
                "one feature has only two directions");
  refuse_beside(asked, options.initial_centroids.has_value(), "initial centroids", reason);
  refuse_beside(asked, options.init != Init::automatic, "init", reason);
  refuse_beside(asked, options.n_init > 1, "n_init", reason);
  refuse_beside(asked, options.refine, "refine", reason);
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
  if (has_limits(options)) check_limits(options, rows);
  if (options.algorithm == Algorithm::optimal) check_optimal(options, features);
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

void check_limits_suit(const Options& options, bool has_weights, bool has_ranks) {
  if (!has_limits(options)) return;
  refuse_beside("size limits", has_weights, "weights",
                "a size could then mean rows or weight; repeat the heavy rows instead");
  refuse_beside("size limits", has_ranks, "several ranks", "one process assigns all the rows");
}

bool is_small_default(const Options& options, std::int64_t rows, std::int64_t features) {
  return options.n_init == 0 && options.init == Init::automatic && !options.initial_centroids &&
         !has_limits(options) && options.k > 1 && rows <= 2048 &&
         products(rows, options.k, features) <= 0x1p18 &&
         algorithm_for(options, rows, features) == Algorithm::lloyd;
}

// With few features or few centroids, Lloyd's later iterations cost next to nothing.
bool batches_win(const Options& options, std::int64_t rows, std::int64_t features) {
  const std::int64_t training_rows = training_rows_of(options, rows);
  if (has_limits(options)) return false;
  return options.batch_size > 0 ||
         (features >= 16 && options.k >= 256 && training_rows >= 16 * options.k &&
          products(training_rows, options.k, features) >= 0x1p32);
}

FitSchedule::FitSchedule(const Options& options, std::int64_t rows, std::int64_t feature_count,
                         bool is_stream, std::int64_t effective_rows)
    : k(options.k),
      features(feature_count),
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

  if (detail::has_limits(options)) {
    least_size = std::max<std::int64_t>(options.size_min, 1);
    most_size = options.size_max > 0 ? std::min(options.size_max, rows) : rows;
    listed = std::min(k, most_listed);
  }

  // Refining adds seeds, as does a hierarchical fit whose parts have too few distinct rows.
  if (refines || parts > 0) {
    candidates = seeding_candidates(Init::automatic, k, training_rows);
  } else if (!options.initial_centroids && algorithm != Algorithm::optimal) {
    candidates = seeding_candidates(options.init, k, seeding_rows);
  }
}

}  // namespace tilemeans::detail
