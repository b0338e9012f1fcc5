#include <tilemeans/fit.hpp>

#include <algorithm>
#include <limits>
#include <string>

#include "src/algorithms/job_setup.hpp"
#include "src/algorithms/labelling.hpp"
#include "src/algorithms/shared_steps.hpp"
#include "src/algorithms/training/training.hpp"
#include "src/api/device_outputs.hpp"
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

Spread measure_spread(Call& call, const Rows& rows, const Options& options,
                      const ScannedRows& scanned) {
  const FitSchedule& schedule = scanned.schedule;
  const RowFacts& facts = scanned.facts;
  Spread spread{
      .derives_inertia =
          call.team.any(!options.callbacks.empty()) || schedule.refines || schedule.batches > 1,
      .largest_value = std::max(std::ranges::max(facts.maximum), -std::ranges::min(facts.minimum))};
  if (schedule.has_batches()) spread.mean_weight = mean_weight(call.host_pass(rows), facts);
  if (options.tol == 0 && !spread.derives_inertia) return spread;
  spread.mean = column_means(call.host_pass(rows), facts);
  const Scatter scatter = scatter_about(call.host_pass(rows), spread.mean);
  const double cells = static_cast<double>(rows.total()) * static_cast<double>(rows.features());
  if (options.tol > 0) spread.tolerance = options.tol * (scatter.unweighted / cells);
  spread.scatter = scatter.weighted;
  return spread;
}

double imbalance_of(std::span<const std::int64_t> sizes, std::int64_t rows) {
  Uint128 squares = 0;
  for (const std::int64_t size : sizes) squares += Uint128(size) * Uint128(size);
  return static_cast<double>(squares * sizes.size()) / square(static_cast<double>(rows));
}

/// Sets a fit up, has it trained, and makes its result.
class Fit {
 public:
  Fit(const Input& input, const Options& options, const Tuning& tuning, Team* team = nullptr,
      std::optional<StreamBatch> stream = {})
      : options_(options),
        stream_(stream),
        call_(input, options.execution, tuning, options.callbacks, team),
        scanned_(check_and_scan()),
        job_(scanned_.job),
        schedule_(scanned_.schedule),
        outlook_(call_, job_, options, schedule_),
        ladder_(call_, scanned_.facts, outlook_.widest, outlook_.needs),
        selector_(call_, ladder_, scanned_.facts, schedule_,
                  RandomStream(options.seed).child(sample_stream)) {}

  Result run() {
    const Spread spread = measure_spread(call_, selector_.training_rows(), options_, scanned_);
    Checkpointer checkpointer(call_, ladder_, options_, scanned_.description);
    std::byte* const snapshot =
        ladder_.make_snapshot(std::as_writable_bytes(std::span(&state_, 1)));
    StateArrays(snapshot, job_, schedule_).show_in(state_);
    const HostArray<std::byte> table_memory = with_retries([&] {
      return HostArray<std::byte>(call_.memory, HostTables(nullptr, job_, schedule_).bytes);
    });
    const HostTables tables(table_memory.data(), job_, schedule_);

    std::ranges::fill(state_.coarse, 0);  // A resumed fit may save it without having read it.
    const bool resumed = checkpointer.resume(state_);
    if (!resumed) start_afresh();
    const FitStart start{call_.rows.total(), job_.features, job_.k, ladder_.plan(), resumed};
    call_.for_each_callback([&](Callback& callback) { callback.on_start(start); });
    call_.report().seconds.init = call_.seconds();

    const FitSetting setting{options_, schedule_, job_, call_, ladder_, selector_, tables, spread};
    Audience audience(call_, ladder_,
                      [this] { return make_model(state_.centroids, state_.weights, state_.run); });
    train(setting, state_, checkpointer, audience);
    return finish(setting);
  }

 private:
  ScannedRows check_and_scan() {
    check_device_outputs(options_, call_.rows);
    return {call_, options_, stream_};
  }

  double largest_value() const {
    return largest_safe_value(job_.features, scanned_.facts.largest_weight);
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

  Model make_model(std::span<const double> centroids, std::span<const double> weights,
                   const RunState& run) const {
    ModelData data = scanned_.description;
    data.centroids.assign(centroids.begin(), centroids.end());
    data.weights.assign(weights.begin(), weights.end());
    if (options_.initial_centroids && run.iterations == 0) {
      read_centroids(*options_.initial_centroids, data, largest_value(), data.centroids);
    } else {
      unscale_centroids(data.centroids, data.type, call_.rows.scaling());
    }
    return ModelAccess::make(std::move(data));
  }

  bool earlier_restart_won() const { return state_.best_restart >= 0 && !state_.last_restart_won; }

  /// Labels are those of the model's centroids, which are rounded in the data's own units.
  void label_all_rows(const FitSetting& setting, Result& result) {
    if (stores_labels(options_)) result.labels.resize(call_.rows.count());
    result.cluster_sizes.resize(job_.k);
    Labelling labelling{.labels = result.labels,
                        .device_labels = options_.device_labels,
                        .sizes = result.cluster_sizes,
                        .sink = options_.label_sink ? &options_.label_sink : nullptr,
                        .inertia = options_.inertia};
    selector_.select_for_labels(call_.rows, job_.k);
    if (earlier_restart_won()) ladder_.forget_centroids();
    ladder_.replay([&](std::byte* state, std::byte* scratch) {
      const FitContext fit(setting, state, scratch);
      const MovingCentroids& winner = earlier_restart_won() ? fit.state.best : fit.state.running;
      if (call_.rows.scaling().standardizes())
        place_as_modelled(fit, result.model.centroids(), false, winner.values);
      result.inertia = labelling.run(call_, ladder_, winner.view());
    });
    result.imbalance = imbalance_of(result.cluster_sizes, call_.rows.total());
  }

  Result finish(const FitSetting& setting) {
    ladder_.drop_scratch();
    call_.memory.counter().add(fit_result_bytes(job_, options_));
    const bool earlier = earlier_restart_won();
    const RunState& run = earlier ? state_.best_run : state_.run;
    Result result{.model = make_model(earlier ? state_.best_centroids : state_.centroids,
                                      earlier ? state_.best_weights : state_.weights, run),
                  .inertia = std::numeric_limits<double>::quiet_NaN(),
                  .iterations = run.iterations,
                  .converged = run.converged,
                  .imbalance = std::numeric_limits<double>::quiet_NaN()};
    std::int64_t empty_clusters = state_.empty_clusters;
    if (call_.team.any(options_.labels || options_.inertia || options_.label_sink ||
                       options_.device_labels.data != nullptr)) {
      label_all_rows(setting, result);
      empty_clusters = std::ranges::count(result.cluster_sizes, 0);
    }
    ladder_.release();
    write_device_centroids(options_, result.model);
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
  const FitSchedule& schedule_;
  FitOutlook outlook_;
  Ladder ladder_;
  RowSelector selector_;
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
  return fit_together(own_rows, options, transport, {});
}

Result fit_together(const Input& own_rows, const Options& options, Transport& transport,
                    const Tuning& tuning) {
  Team team(&transport);
  return team.together([&] {
    return at_api_boundary([&] {
      Options own = options;
      own.execution =
          share_of_machine(options.execution, team.ranks(), InputAccess::view(own_rows).on_device);
      return Fit(own_rows, own, tuning, &team).run();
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
