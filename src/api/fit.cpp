#include <tilemeans/fit.hpp>

#include <algorithm>
#include <limits>
#include <string>

#include "src/algorithms/job_setup.hpp"
#include "src/algorithms/labelling.hpp"
#include "src/algorithms/lloyd/empty_clusters.hpp"
#include "src/algorithms/shared_steps.hpp"
#include "src/algorithms/training/training.hpp"
#include "src/api/device_outputs.hpp"
#include "src/api/scaled_model.hpp"
#include "src/api/scanned_rows.hpp"
#include "src/api/tuned.hpp"
#include "src/runtime/machine_share.hpp"

namespace tilemeans {
namespace detail {
namespace {

/// Restarts take the seed's streams from 0 up.
constexpr std::int64_t sample_stream = -1;

double imbalance_of(std::span<const std::int64_t> sizes, std::int64_t rows) {
  Uint128 squares = 0;
  for (const std::int64_t size : sizes) squares += Uint128(size) * Uint128(size);
  return static_cast<double>(squares * sizes.size()) / square(static_cast<double>(rows));
}

/// Sets a fit up, has it trained, and makes its result.
class Fit {
 public:
  Fit(const Input& input, const Options& options, const Tuning& tuning, Team* team = nullptr,
      std::optional<StreamBatch> stream = {}, Seat* seat = nullptr)
      : options_(options),
        stream_(stream),
        call_(input, options.execution, tuning, options.callbacks, team),
        scanned_(check_and_scan()),
        job_(scanned_.job),
        schedule_(scanned_.schedule),
        outlook_(call_, job_, options, schedule_),
        ladder_(call_, scanned_.facts, outlook_.widest, outlook_.needs, seat),
        selector_(call_, ladder_, scanned_.facts, schedule_,
                  RandomStream(options.seed).child(sample_stream)) {}

  Result run() {
    const Spread spread =
        measure_spread(call_, selector_.training_rows(), options_, schedule_, scanned_.facts);
    Checkpointer checkpointer(call_, ladder_, options_, scanned_.description);
    std::byte* const snapshot =
        ladder_.make_snapshot(std::as_writable_bytes(std::span(&state_, 1)));
    StateArrays(snapshot, job_, schedule_).show_in(state_);
    const HostArray<std::byte> table_memory = with_retries([&] {
      return HostArray<std::byte>(call_.memory, HostTables(nullptr, job_, schedule_).bytes);
    });
    const HostTables tables(table_memory.data(), job_, schedule_);

    std::optional<SizeLimits> limits;
    if (schedule_.has_limits()) limits.emplace(call_, ladder_, selector_, schedule_, state_);

    std::ranges::fill(state_.coarse, 0);  // A resumed fit may save it without having read it.
    const bool resumed = checkpointer.resume(state_);
    if (!resumed) start_afresh();
    const FitStart start{call_.rows.total(),
                         job_.features,
                         job_.k,
                         ladder_.plan(),
                         resumed,
                         schedule_.algorithm,
                         state_.has_one_start ? 1 : schedule_.restarts};
    call_.for_each_callback([&](Callback& callback) { callback.on_start(start); });
    call_.report().seconds.init = call_.seconds();

    const FitSetting setting{options_, schedule_, job_,
                             call_,    ladder_,   selector_,
                             tables,   spread,    limits ? &*limits : nullptr};
    Audience audience(call_, ladder_,
                      [this] { return make_model(state_.centroids, state_.weights, state_.run); });
    train(setting, state_, checkpointer, audience);
    leave_none_empty(setting);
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

  MovingCentroids winner_in(const FitContext& fit) const {
    return earlier_restart_won() ? fit.state.best : fit.state.running;
  }

  /// No checkpoint holds this, so that a resumed fit can still go on from the last iteration.
  void leave_none_empty(const FitSetting& setting) {
    if (stream_ || schedule_.has_limits() ||
        (options_.initial_centroids && state_.run.iterations == 0 && !schedule_.refines))
      return;
    if (earlier_restart_won()) ladder_.forget_centroids();
    std::int64_t left_empty = 0;
    ladder_.replay([&](std::byte* state, std::byte* scratch) {
      const FitContext fit(setting, state, scratch);
      left_empty = fill_empty_clusters(fit, winner_in(fit), state_);
      ladder_.catch_up();
    });
    if (left_empty == 0) return;
    call_.warn("only " + std::to_string(job_.k - left_empty) +
               " distinct clusters were found for k = " + std::to_string(job_.k) +
               ", because there are no more distinct rows" +
               (call_.rows.weighted() ? " of positive weight" : ""));
  }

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
    ladder_.replay([&](std::byte* state, std::byte* scratch) {
      const FitContext fit(setting, state, scratch);
      const MovingCentroids winner = winner_in(fit);
      if (call_.rows.scaling().standardizes())
        place_as_modelled(fit, result.model.centroids(), false, winner.values);
      if (setting.limits != nullptr) {
        const Call::HeldProgress progress(call_, Phase::labelling, 0,
                                          static_cast<double>(call_.rows.count()));
        const bool earlier = earlier_restart_won();
        setting.limits->settle(winner.view(), earlier ? state_.best_run : state_.run,
                               earlier ? state_.best_membership : state_.membership);
      }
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
                  .imbalance = std::numeric_limits<double>::quiet_NaN(),
                  .algorithm = schedule_.algorithm};
    if (call_.team.any(options_.labels || options_.inertia || options_.label_sink ||
                       options_.device_labels.data != nullptr)) {
      label_all_rows(setting, result);
    }
    ladder_.release();
    write_device_centroids(options_, result.model);

    result.report = call_.report();
    result.report.seconds.iterate = result.report.seconds.total - result.report.seconds.init;
    result.report.suggests_automatic =
        !stream_ && !call_.rows.is_sparse() && options_.algorithm == Algorithm::lloyd &&
        result.report.seconds.total >= call_.tuning.long_fit_seconds &&
        batches_win(options_, call_.rows.total(), job_.features);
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

/// Options at their defaults leave the choice to the model. Others must agree with it.
void check_suits(const Options& options, const ModelData& model) {
  const auto refuse = [](const std::string& difference) {
    throw InvalidArgument(difference + "; to change that, fit a new model");
  };
  if (options.k != 0 && options.k != model.k) {
    refuse("k is " + std::to_string(options.k) + ", but the model has " + std::to_string(model.k) +
           " centroids");
  }
  if (options.metric == Metric::cosine && model.metric != Metric::cosine)
    refuse("the metric is cosine, but the model's is euclidean");
  if (options.standardize && model.scales.empty())
    refuse("standardize is on, but the model is not standardized");
  if (!options.columns.empty() && !model.columns.empty() && options.columns != model.columns)
    refuse("the columns have other names than the model's, or come in another order");
}

/// The options of a fit that is one step from `model`, or from seeds if that is null.
Options stream_options(Options options, const ModelData* model, std::int64_t features) {
  if (options.sample != 0 || options.refine || !options.checkpoint.directory.empty()) {
    throw InvalidArgument(
        "partial_fit takes no sample, refining or checkpoints; save the model between batches");
  }
  if (has_limits(options))
    throw InvalidArgument("partial_fit takes no size limits, which hold for all rows at once");
  if (options.algorithm == Algorithm::optimal)
    throw InvalidArgument("partial_fit cannot use the algorithm optimal, which needs all rows");
  options.algorithm = Algorithm::lloyd;
  options.batch_size = 0;
  options.n_init = options.max_iter = 1;
  options.tol = 0;
  if (model == nullptr) return options;

  check_features(*model, features);
  check_suits(options, *model);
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

Result fit_seated(const Input& input, const Options& options, const Tuning& tuning, Seat* seat) {
  return at_api_boundary([&] { return Fit(input, options, tuning, nullptr, {}, seat).run(); });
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
