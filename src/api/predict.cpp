// A model applied to a whole input: predict, nearest, transform and score.

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "src/algorithms/job_setup.hpp"
#include "src/algorithms/labelling.hpp"
#include "src/api/scaled_model.hpp"
#include "src/api/tuned.hpp"
#include "src/backend/wide_distances.hpp"
#include "src/base/arena.hpp"

namespace tilemeans {
namespace detail {
namespace {

using Pass = std::function<void(Call&, Ladder&, Centroids)>;

struct Asked {
  Task task = Task::label;
  std::int64_t output_bytes = 0;  ///< What the pass allocates for its answer.
  std::int64_t listed = 0;
};

/// Checks the rows and runs `pass`.
Report apply(const Model& model, const Input& input, const Execution& execution,
             const Tuning& tuning, Asked asked, const Pass& pass) {
  return at_api_boundary([&] {
    const ModelData& data = ModelAccess::data(model);
    check_features(data, input.features());
    // A GPU could give only canonical distances.
    Execution where = execution;
    if (asked.task == Task::transform &&
        is_wide_and_sparse(input.is_sparse() && data.scales.empty(), data.features)) {
      where.device = Device::cpu();
      where.devices.clear();
    }
    Call call(input, where, tuning);
    if (call.rows.count() == 0) return call.report();
    call.rows.set_scaling(scaling_of(data));
    call.memory.counter().add(column_bytes(data.features));
    const RowFacts facts = scan_rows(call.host_pass(), data.columns);

    Job job = describe_job(asked.task, call.rows, data.k, call.pool.threads());
    job.listed = asked.listed;
    const CallNeeds needs = call_needs(
        call.rows, job, ScaledModel::bytes(data) + asked.output_bytes, scan_state_bytes(call.rows));
    Ladder ladder(call, facts, job, needs);
    const ScaledModel scaled(data, call.memory,
                             largest_safe_value(data.features, facts.largest_weight));
    call.memory.counter().add(asked.output_bytes);
    const double scanned_at = call.seconds();
    pass(call, ladder, scaled.centroids());

    Report report = call.report();
    report.seconds.init = scanned_at;
    report.seconds.iterate = report.seconds.total - scanned_at;
    return report;
  });
}

void deliver_distances(Call& call, Ladder& ladder, Centroids centroids, const DistanceSink& sink) {
  std::int64_t next = 0;  // A pass that is redone skips the rows that it had delivered.
  ladder.step([&](Passes& passes) {
    call.begin_pass_over_rows(Phase::labelling);
    passes.all_distances(centroids, [&](std::int64_t first, std::span<double> distances) {
      const std::int64_t end = first + std::ssize(distances) / centroids.count;
      if (end <= next) return;
      distances = distances.subspan((next - first) * centroids.count);
      for (double& distance : distances) distance = std::sqrt(distance);
      run_callers_code([&] { sink(next, distances); });
      next = end;
    });
  });
}

/// Lists go to the sink in batches of this many entries, or one by one if they are longer.
constexpr std::int64_t batch_entries = 4096;

/// For a caller that keeps `kept_rows` of the answer.
Asked ask_for_lists(const Model& model, std::int64_t n, std::int64_t kept_rows) {
  if (n < 1 || n > model.k()) {
    throw InvalidArgument("n is " + std::to_string(n) + "; it must be from 1 to k, " +
                          std::to_string(model.k()));
  }
  return {Task::label, saturating_product(kept_rows, 12 * n) + 12 * std::max(n, batch_entries), n};
}

void deliver_lists(Call& call, Ladder& ladder, Centroids centroids, const LabelSink& sink) {
  const std::int64_t n = ladder.job().listed;
  std::vector<std::int32_t> labels(std::max(n, batch_entries / n * n));
  std::vector<double> distances(labels.size());
  std::int64_t next = 0;  // A pass that is redone skips the rows that it had delivered.
  ladder.step([&](Passes& passes) {
    call.begin_pass_over_rows(Phase::labelling);
    passes.list_nearest(centroids, nullptr, [&](std::int64_t first, auto lists) {
      while ((next - first) * n < std::ssize(lists)) {
        const auto rest = lists.subspan((next - first) * n);
        const std::size_t size = std::min(rest.size(), labels.size());
        for (std::size_t i = 0; i < size; ++i) {
          labels[i] = rest[i].index;
          distances[i] = std::sqrt(rest[i].cost);
        }
        run_callers_code([&] { sink({next, {labels.data(), size}, {distances.data(), size}}); });
        next += static_cast<std::int64_t>(size) / n;
      }
    });
  });
}

}  // namespace

Report nearest(const Model& model, const Input& input, std::int64_t n, const LabelSink& sink,
               const Execution& execution, const Tuning& tuning) {
  if (!sink) throw InvalidArgument("the label sink is empty");
  return apply(model, input, execution, tuning, ask_for_lists(model, n, 0),
               [&](Call& call, Ladder& ladder, Centroids centroids) {
                 deliver_lists(call, ladder, centroids, sink);
               });
}

Report predict(const Model& model, const Input& input, const LabelSink& sink,
               const Execution& execution, const Tuning& tuning) {
  if (!sink) throw InvalidArgument("the label sink is empty");
  return apply(model, input, execution, tuning, {},
               [&](Call& call, Ladder& ladder, Centroids centroids) {
                 Labelling{.sink = &sink}.run(call, ladder, centroids);
               });
}

Report transform(const Model& model, const Input& input, const DistanceSink& sink,
                 const Execution& execution, const Tuning& tuning) {
  if (!sink) throw InvalidArgument("the distance sink is empty");
  return apply(model, input, execution, tuning, {Task::transform},
               [&](Call& call, Ladder& ladder, Centroids centroids) {
                 deliver_distances(call, ladder, centroids, sink);
               });
}

double score(const Model& model, const Input& input, const Execution& execution,
             const Tuning& tuning) {
  double inertia = 0;
  apply(model, input, execution, tuning, {}, [&](Call& call, Ladder& ladder, Centroids centroids) {
    inertia = Labelling{.inertia = true}.run(call, ladder, centroids);
  });
  return -inertia;
}

}  // namespace detail

std::vector<std::int32_t> Model::predict(const Input& input, const Execution& execution) const {
  std::vector<std::int32_t> labels;
  detail::apply(*this, input, execution, {},
                {.output_bytes = detail::saturating_product(input.rows(), 4)},
                [&](detail::Call& call, detail::Ladder& ladder, detail::Centroids centroids) {
                  labels.resize(input.rows());
                  detail::Labelling{.labels = labels}.run(call, ladder, centroids);
                });
  return labels;
}

Report Model::predict(const Input& input, const LabelSink& sink, const Execution& execution) const {
  return detail::predict(*this, input, sink, execution, {});
}

Nearest Model::nearest(const Input& input, std::int64_t n, const Execution& execution) const {
  Nearest all;
  detail::apply(*this, input, execution, {}, detail::ask_for_lists(*this, n, input.rows()),
                [&](detail::Call& call, detail::Ladder& ladder, detail::Centroids centroids) {
                  all.labels.resize(input.rows() * n);
                  all.distances.resize(input.rows() * n);
                  detail::deliver_lists(call, ladder, centroids, [&](const LabelBatch& batch) {
                    std::ranges::copy(batch.labels, &all.labels[batch.first_row * n]);
                    std::ranges::copy(batch.distances, &all.distances[batch.first_row * n]);
                  });
                });
  return all;
}

Report Model::nearest(const Input& input, std::int64_t n, const LabelSink& sink,
                      const Execution& execution) const {
  return detail::nearest(*this, input, n, sink, execution, {});
}

std::vector<double> Model::transform(const Input& input, const Execution& execution) const {
  std::vector<double> all;
  detail::apply(*this, input, execution, {},
                {detail::Task::transform, detail::saturating_product(input.rows(), 8 * k())},
                [&](detail::Call& call, detail::Ladder& ladder, detail::Centroids centroids) {
                  all.reserve(input.rows() * k());
                  detail::deliver_distances(call, ladder, centroids,
                                            [&](std::int64_t, std::span<const double> distances) {
                                              all.insert(all.end(), distances.begin(),
                                                         distances.end());
                                            });
                });
  return all;
}

Report Model::transform(const Input& input, const DistanceSink& sink,
                        const Execution& execution) const {
  return detail::transform(*this, input, sink, execution, {});
}

double Model::score(const Input& input, const Execution& execution) const {
  return detail::score(*this, input, execution, {});
}

Model Model::from_centroids(const Input& centroids, std::vector<std::string> columns,
                            Metric metric) {
  return detail::at_api_boundary([&] {
    detail::check_shape(centroids.rows(), centroids.features());
    const Options described{.k = centroids.rows(), .columns = std::move(columns)};
    detail::check_options(described, centroids.rows(), centroids.features());
    detail::ModelData data{.k = described.k,
                           .features = centroids.features(),
                           .type = detail::compute_type(centroids.data_type()),
                           .columns = described.columns,
                           .metric = metric};
    data.centroids.resize(data.k * data.features);
    detail::read_centroids(centroids, data, detail::largest_safe_value(data.features),
                           data.centroids);
    return detail::ModelAccess::make(std::move(data));
  });
}

}  // namespace tilemeans
