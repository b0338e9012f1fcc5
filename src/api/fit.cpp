#include <tilemeans/fit.hpp>

#include <algorithm>
#include <limits>
#include <string>

#include "src/algorithms/labelling.hpp"
#include "src/algorithms/training/training.hpp"
#include "src/api/scaled_model.hpp"
#include "src/api/scanned_rows.hpp"
#include "src/api/tuned.hpp"
#include "src/data/statistics.hpp"
#include "src/runtime/machine_share.hpp"

namespace tilemeans {
namespace detail {
namespace {

/// Restarts take the seed's streams from 0 up.
constexpr std::int64_t sample_stream = -1;

void measure_spread(Spread& spread, Call& call, const Rows& rows, const Options& options,
                    const ScannedRows& scanned) {
  const bool derives_inertia = call.team.any(!options.callbacks.empty()) ||
                               scanned.recipe.refines || scanned.recipe.batches > 1;
  if (options.tol == 0 && !derives_inertia) return;
  spread.mean = column_means(call.host_pass(rows), scanned.facts);
  const Scatter scatter = scatter_about(call.host_pass(rows), spread.mean);
  const double cells = static_cast<double>(rows.total()) * static_cast<double>(rows.features());
  if (options.tol > 0) spread.tolerance = options.tol * (scatter.unweighted / cells);
  if (derives_inertia) spread.total = {spread.mean, scatter.weighted};
}

double imbalance_of(std::span<const std::int64_t> sizes, std::int64_t rows) {
  Uint128 squares = 0;
  for (const std::int64_t size : sizes) squares += Uint128(size) * Uint128(size);
  return static_cast<double>(squares * sizes.size()) / square(static_cast<double>(rows));
}

/// Makes a fit take its rows as one batch of a stream.
struct StreamBatch {
  const ModelData* earlier = nullptr;
};

/// Sets a fit up, has it trained, and makes its result.
class Fit {
 public:
  Fit(const Input& input, const Options& options, const Tuning& tuning, Team* team = nullptr,
      std::optional<StreamBatch> stream = {})
      : options_(options),
        stream_(stream),
        call_(input, options.execution, tuning, options.callbacks, team),
        scanned_(call_, options, stream ? stream->earlier : nullptr),
        job_(scanned_.job),
        recipe_(scanned_.recipe),
        layout_(call_, job_, options, recipe_),
        widest_(call_.rows, job_, layout_.needs, recipe_),
        ladder_(call_, scanned_.facts, widest_.job, widest_.needs),
        stage_(call_, ladder_, job_, layout_.needs, recipe_,
               RandomStream(options.seed).child(sample_stream)) {}

  Result run() {
    Spread spread;
    measure_spread(spread, call_, stage_.training_rows(), options_, scanned_);
    Checkpointer checkpointer(call_, options_, scanned_.description);
    const HostArray<std::byte> workspace =
        with_retries([&] { return HostArray<std::byte>(call_.memory, layout_.buffer_bytes); });
    Arena arena(workspace.data());
    const FitBuffers buffers(arena, layout_.buffers_job, recipe_, !call_.team.alone());
    lay_out_state(buffers);

    const bool resumed = checkpointer.resume(state_);
    if (!resumed) start_afresh();
    const FitStart start{call_.rows.total(), job_.features, job_.k, ladder_.plan(), resumed};
    call_.for_each_callback([&](Callback& callback) { callback.on_start(start); });
    call_.report().seconds.init = call_.seconds();

    const FitContext context{options_, recipe_, call_, ladder_, stage_, buffers, spread};
    Training training(context, checkpointer, state_, [this] { return make_model(); });
    if (stream_) {
      training.run_stream_batch();
    } else {
      training.run();
    }
    return finish(training.empty_clusters());
  }

 private:
  double largest_value() const {
    return largest_safe_value(job_.features, scanned_.facts.largest_weight);
  }

  void lay_out_state(const FitBuffers& buffers) {
    const auto k = static_cast<std::size_t>(job_.k);
    const auto features = static_cast<std::size_t>(job_.features);
    state_.centroids = {buffers.centroids, k * features};
    state_.weights = {buffers.weights, k};
    state_.coarse = {buffers.coarse, recipe_.parts * features};
    std::ranges::fill(state_.coarse, 0);  // A resumed fit may save it without having read it.
    if (!recipe_.keeps_best()) return;
    state_.best_centroids = {buffers.best_centroids, k * features};
    state_.best_weights = {buffers.best_weights, k};
  }

  void start_afresh() {
    std::ranges::fill(state_.weights, 0);
    if (!options_.initial_centroids) return;
    read_centroids(*options_.initial_centroids, scanned_.description, largest_value(),
                   state_.centroids);
    scale_centroids(state_.centroids, call_.rows.type(), call_.rows.scaling());
    check_values({.values = state_.centroids.data(), .count = job_.k}, DataType::float64,
                 job_.features, largest_value(), "standardized centroid", options_.columns);
    if (stream_ && stream_->earlier != nullptr)
      std::ranges::copy(stream_->earlier->weights, state_.weights.begin());
    state_.run.seeds = job_.k;
  }

  Model make_model() const {
    ModelData data = scanned_.description;
    data.centroids.assign(state_.centroids.begin(), state_.centroids.end());
    data.weights.assign(state_.weights.begin(), state_.weights.end());
    if (options_.initial_centroids && state_.run.iterations == 0) {
      read_centroids(*options_.initial_centroids, data, largest_value(), data.centroids);
    } else {
      unscale_centroids(data.centroids, data.type, call_.rows.scaling());
    }
    return ModelAccess::make(std::move(data));
  }

  /// Labels are those of the model's centroids, which are rounded in the data's own units.
  void label_all_rows(Result& result) {
    std::ranges::copy(result.model.centroids(), state_.centroids.begin());
    scale_centroids(state_.centroids, call_.rows.type(), call_.rows.scaling());
    if (stores_labels(options_)) result.labels.resize(call_.rows.count());
    result.cluster_sizes.resize(job_.k);
    stage_.use_for_labels(call_.rows, job_.k);
    result.inertia = label_rows(call_, ladder_, {state_.centroids.data(), job_.k, job_.features},
                                {.labels = result.labels,
                                 .sizes = result.cluster_sizes,
                                 .sink = options_.label_sink ? &options_.label_sink : nullptr,
                                 .inertia = options_.inertia});
    result.imbalance = imbalance_of(result.cluster_sizes, call_.rows.total());
  }

  Result finish(std::int64_t empty_clusters) {
    call_.memory.counter().add(fit_result_bytes(job_, options_));
    Result result{.model = make_model(),
                  .inertia = std::numeric_limits<double>::quiet_NaN(),
                  .iterations = state_.run.iterations,
                  .converged = state_.run.converged,
                  .imbalance = std::numeric_limits<double>::quiet_NaN()};
    if (call_.team.any(options_.labels || options_.inertia || options_.label_sink)) {
      label_all_rows(result);
      empty_clusters = std::ranges::count(result.cluster_sizes, 0);
    }
    ladder_.release();
    if (empty_clusters > 0 && !stream_) {
      call_.warn("only " + std::to_string(job_.k - empty_clusters) +
                 " distinct clusters were found for k = " + std::to_string(job_.k) +
                 (options_.algorithm == Algorithm::lloyd
                      ? "; the data may have fewer distinct rows than k"
                      : "; unless the data has too few distinct rows, an iteration of lloyd from "
                        "these centroids fills the rest"));
    }

    result.report = call_.report();
    result.report.seconds.iterate = result.report.seconds.total - result.report.seconds.init;
    call_.for_each_callback([&](Callback& callback) { callback.on_end(result); });
    return result;
  }

  const Options& options_;
  std::optional<StreamBatch> stream_;
  Call call_;
  ScannedRows scanned_;
  const Job& job_;
  const Recipe& recipe_;
  FitLayout layout_;
  WidestJob widest_;
  Ladder ladder_;
  Stage stage_;
  FitState state_;
};

/// The options of a fit that is one step from `model`, or from seeds if that is null.
Options stream_options(Options options, const ModelData* model, std::int64_t features) {
  if (options.sample != 0 || options.refine || !options.checkpoint.directory.empty()) {
    throw InvalidArgument(
        "partial_fit takes no sample, refining or checkpoints; save the model between batches");
  }
  options.algorithm = Algorithm::lloyd;
  options.batch_size = 0;
  options.n_init = options.max_iter = 1;
  options.tol = 0;
  if (model == nullptr) return options;

  check_features(*model, features);
  if (options.k != 0 && options.k != model->k) {
    throw InvalidArgument("k is " + std::to_string(options.k) + ", but the model has " +
                          std::to_string(model->k) + " centroids");
  }
  options.k = model->k;
  options.initial_centroids = MatrixView<double>{model->centroids.data(), model->k, features};
  options.metric = model->metric;
  options.standardize = false;
  options.columns = model->columns;
  return options;
}

}  // namespace

Result fit(const Input& input, const Options& options, const Tuning& tuning) {
  return at_api_boundary([&] { return Fit(input, options, tuning).run(); });
}

Result fit_together(const Input& own_rows, const Options& options, Transport& transport) {
  Team team(&transport);
  return team.together([&] {
    return at_api_boundary([&] {
      Options own = options;
      own.execution =
          share_of_machine(options.execution, team.ranks(), InputAccess::view(own_rows).on_device);
      return Fit(own_rows, own, {}, &team).run();
    });
  });
}

Result partial_fit(const Input& batch, const Options& options, const std::optional<Model>& model,
                   const Tuning& tuning) {
  return at_api_boundary([&] {
    const ModelData* earlier = model ? &ModelAccess::data(*model) : nullptr;
    const Options step = stream_options(options, earlier, batch.features());
    return Fit(batch, step, tuning, nullptr, StreamBatch{earlier}).run();
  });
}

}  // namespace detail

Result fit(const Input& input, const Options& options) { return detail::fit(input, options, {}); }

Result partial_fit(const Input& batch, const Options& options, const std::optional<Model>& model) {
  return detail::partial_fit(batch, options, model, {});
}

}  // namespace tilemeans
