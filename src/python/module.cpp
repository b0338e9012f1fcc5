// tilemeans._native: the library as plain calls. The estimator around them is written in Python.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include <tilemeans/tilemeans.hpp>

#include "src/python/arrays.hpp"
#include "src/python/events.hpp"
#include "src/python/group.hpp"
#include "src/python/quantizers.hpp"
#include "src/python/rows.hpp"

namespace tilemeans::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Labels = nb::ndarray<std::int32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using LabelsOnGpu = nb::ndarray<std::int32_t, nb::ndim<1>, nb::c_contig>;
template <class T>
using Distances = nb::ndarray<T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

/// Calls `fitting(input, options)`, which is `fit` or `partial_fit`.
template <class Fitting>
nb::tuple run_fitting(const Rows& rows, const Weights& weights, const Rows* start, Options options,
                      const nb::list& callbacks, const Fitting& fitting) {
  if (start != nullptr) options.initial_centroids = start->input();
  Interruptible call;
  const std::stop_callback forward(options.execution.stop, [&] { call.cancel(); });
  options.execution.stop = call.token();
  // Not a callback, for whose sake a fit would take two more passes to derive its inertia.
  options.execution.heartbeat = [&] { call.check_signals(); };
  std::deque<PythonCallback> adapters;
  for (const nb::handle callback : callbacks) {
    if (nb::isinstance<ReportCallback>(callback)) {
      options.callbacks.push_back(nb::cast<ReportCallback*>(callback));
    } else {
      options.callbacks.push_back(&adapters.emplace_back(callback));
    }
  }

  const Input input = rows.input(span_of(weights));
  std::optional<Result> result;
  call.run([&] { result = fitting(input, options); });
  return nb::make_tuple(result->model, to_array(std::move(result->labels)), result->inertia,
                        result->iterations, result->imbalance, to_python(result->report),
                        result->algorithm, result->report.suggests_automatic);
}

nb::tuple run_fit(const Rows& rows, const Weights& weights, const Rows* start, Options options,
                  const nb::list& callbacks, Group* group) {
  if (group != nullptr) options.execution.stop = group->stop.get_token();
  return run_fitting(rows, weights, start, options, callbacks,
                     [&](const Input& input, const Options& given) {
                       if (group == nullptr) return fit(input, given);
                       return group->transport.last_if_it_throws(
                           [&] { return group->processes.fit(input, given); });
                     });
}

nb::tuple run_partial_fit(const Rows& rows, const Weights& weights, const Rows* start,
                          const Options& options, const nb::list& callbacks,
                          const std::optional<Model>& model) {
  return run_fitting(
      rows, weights, start, options, callbacks,
      [&](const Input& input, const Options& given) { return partial_fit(input, given, model); });
}

nb::list run_fit_many(const std::vector<const Rows*>& problems, const std::vector<Weights>& weights,
                      const Rows* start, Options options) {
  if (start != nullptr) options.initial_centroids = start->input();
  std::vector<Input> inputs;
  inputs.reserve(problems.size());
  for (std::size_t i = 0; i < problems.size(); ++i)
    inputs.push_back(problems[i]->input(span_of(weights.at(i))));
  nb::list fits;
  for (Result& result : interruptibly(options.execution, [&](const Execution& execution) {
         options.execution = execution;
         return fit_many(inputs, options);
       })) {
    fits.append(nb::make_tuple(centroids_of(result.model), to_array(std::move(result.labels)),
                               result.inertia, result.iterations, result.report.warnings));
  }
  return fits;
}

/// `weights` are those that a fit's model had, or none.
Model model_from(const Rows& centroids, std::vector<std::string> columns, Metric metric,
                 std::vector<double> weights) {
  Model model = Model::from_centroids(centroids.input(), std::move(columns), metric);
  if (std::ssize(weights) != model.k()) return model;
  return model.with_cluster_weights(std::move(weights));
}

nb::object predict_into(const Model& model, const Rows& rows, const Execution& how,
                        const Labels& out) {
  const Input input = rows.input();
  if (out.shape_ptr()[0] != input.rows()) throw InvalidArgument("out has the wrong shape");
  const LabelSink sink = [&](const LabelBatch& batch) {
    std::ranges::copy(batch.labels, out.data() + batch.first_row);
  };
  return to_python(interruptibly(
      how, [&](const Execution& execution) { return model.predict(input, sink, execution); }));
}

template <class T>
nb::object nearest_into(const Model& model, const Rows& rows, const Execution& how,
                        const Distances<T>& distances, const Distances<std::int32_t>& labels) {
  const Input input = rows.input();
  const std::int64_t n = labels.shape_ptr()[1];
  if (labels.shape_ptr()[0] != input.rows() || distances.size() != labels.size())
    throw InvalidArgument("the outputs have the wrong shape");
  const LabelSink sink = [&](const LabelBatch& batch) {
    std::ranges::copy(batch.distances, distances.data() + batch.first_row * n);
    std::ranges::copy(batch.labels, labels.data() + batch.first_row * n);
  };
  return to_python(interruptibly(
      how, [&](const Execution& execution) { return model.nearest(input, n, sink, execution); }));
}

template <class T>
nb::object transform_into(const Model& model, const Rows& rows, const Execution& how,
                          const Distances<T>& out) {
  const Input input = rows.input();
  if (out.shape_ptr()[0] != input.rows() || out.shape_ptr()[1] != model.k()) {
    throw InvalidArgument("out has the wrong shape");
  }
  const DistanceSink sink = [&](std::int64_t first_row, std::span<const double> distances) {
    std::ranges::copy(distances, out.data() + first_row * model.k());
  };
  return to_python(interruptibly(
      how, [&](const Execution& execution) { return model.transform(input, sink, execution); }));
}

double score_of(const Model& model, const Rows& rows, const Weights& weights,
                const Execution& how) {
  const Input input = rows.input(span_of(weights));
  return interruptibly(how,
                       [&](const Execution& execution) { return model.score(input, execution); });
}

std::vector<int> usable_gpus() {
  std::vector<int> ordinals;
  for (const DeviceInfo& info : devices()) {
    if (info.device.kind == Device::Kind::cuda && info.problem.empty())
      ordinals.push_back(info.device.ordinal);
  }
  return ordinals;
}

void bind_options(nb::module_& module) {
  nb::class_<Execution>(module, "Execution")
      .def(
          "__init__",
          [](Execution* self, std::string_view device, int threads, std::int64_t device_memory,
             std::int64_t host_memory, const std::optional<std::filesystem::path>& spill,
             const std::optional<std::string>& gpu_method) {
            Execution execution{.threads = threads,
                                .device_memory = device_memory,
                                .host_memory = host_memory,
                                .spill_directory = spill.value_or(""),
                                .gpu_method = gpu_method.value_or("")};
            choose_devices(device, execution);
            new (self) Execution(std::move(execution));
          },
          "device"_a, "threads"_a, "device_memory"_a, "host_memory"_a, "spill_dir"_a.none(),
          "gpu_method"_a.none());

  nb::enum_<Init>(module, "Init")
      .value("automatic", Init::automatic)
      .value("kmeans_plus_plus", Init::kmeans_plus_plus)
      .value("random", Init::random);

  nb::enum_<Metric>(module, "Metric")
      .value("euclidean", Metric::euclidean)
      .value("cosine", Metric::cosine);

  nb::enum_<Algorithm>(module, "Algorithm")
      .value("lloyd", Algorithm::lloyd)
      .value("minibatch", Algorithm::minibatch)
      .value("hierarchical", Algorithm::hierarchical)
      .value("auto", Algorithm::automatic)
      .value("optimal", Algorithm::optimal);

  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("k", &Options::k)
      .def_rw("init", &Options::init)
      .def_rw("n_init", &Options::n_init)
      .def_rw("max_iter", &Options::max_iter)
      .def_rw("tol", &Options::tol)
      .def_rw("seed", &Options::seed)
      .def_rw("columns", &Options::columns)
      .def_rw("metric", &Options::metric)
      .def_rw("algorithm", &Options::algorithm)
      .def_rw("batch_size", &Options::batch_size)
      .def_rw("sample", &Options::sample)
      .def_rw("refine", &Options::refine)
      .def_rw("size_min", &Options::size_min)
      .def_rw("size_max", &Options::size_max)
      .def_rw("labels", &Options::labels)
      .def_rw("inertia", &Options::inertia)
      .def_rw("execution", &Options::execution)
      .def(
          "set_device_labels",
          [](Options& self, const LabelsOnGpu& labels) {
            self.device_labels = {labels.data(), labels.shape_ptr()[0]};
          },
          "labels"_a.noconvert())
      .def("set_checkpoints",
           [](Options& self, const std::filesystem::path& directory, int iterations,
              std::int64_t milliseconds, bool resume, bool overwrite) {
             self.checkpoint = {directory, iterations, std::chrono::milliseconds(milliseconds),
                                resume, overwrite};
           });
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("from_centroids", &model_from)
      .def_static("load", &Model::load, nb::call_guard<nb::gil_scoped_release>())
      .def(
          "save",
          [](const Model& self, const std::filesystem::path& file, bool overwrite) {
            self.save(file, {.overwrite = overwrite});
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("centroids", &centroids_of)
      .def_prop_ro("columns", &Model::columns)
      .def_prop_ro("metric", &Model::metric)
      .def_prop_ro("weights",
                   [](const Model& self) {
                     return std::vector(self.cluster_weights().begin(),
                                        self.cluster_weights().end());
                   })
      .def_prop_ro("standardized", [](const Model& self) { return !self.column_scales().empty(); })
      .def("predict", &predict_into, "rows"_a, "execution"_a, "out"_a.noconvert())
      .def("nearest", &nearest_into<float>, "rows"_a, "execution"_a, "distances"_a.noconvert(),
           "labels"_a.noconvert())
      .def("nearest", &nearest_into<double>, "rows"_a, "execution"_a, "distances"_a.noconvert(),
           "labels"_a.noconvert())
      .def("transform", &transform_into<float>, "rows"_a, "execution"_a, "out"_a.noconvert())
      .def("transform", &transform_into<double>, "rows"_a, "execution"_a, "out"_a.noconvert())
      .def("score", &score_of, "rows"_a, "weights"_a.none(), "execution"_a)
      .def("__getstate__", [](const Model& self) { return to_bytes(self.to_bytes()); })
      .def("__setstate__", [](Model* self, const nb::bytes& state) {
        new (self) Model(Model::from_bytes({state.c_str(), state.size()}));
      });
}

void bind_predictor(nb::module_& module) {
  nb::class_<Predictor>(module, "Predictor")
      .def(
          "__init__",
          [](Predictor* self, const Model& model) {
            new (self) Predictor(model, {.device = Device::cpu()});
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def(
          "predict",
          [](Predictor& self, const Rows& rows, const Labels& out) {
            const Input input = rows.input();
            const nb::gil_scoped_release release;
            self.predict(input, std::span(out.data(), out.size()));
          },
          "rows"_a, "out"_a.noconvert());
}

void bind_report_callback(nb::module_& module) {
  nb::class_<ReportCallback>(module, "ReportCallback")
      .def("__init__",
           [](ReportCallback* self, const nb::callable& report,
              const std::vector<std::pair<std::string, std::string>>& metrics, int frequency,
              bool checkpoint_at_end, const std::string& filename, int rank) {
             ReportCallback::Settings settings{.frequency = frequency,
                                               .checkpoint_at_end = checkpoint_at_end,
                                               .filename = filename,
                                               .rank = rank};
             for (const auto& [name, source] : metrics) settings.metrics.emplace_back(name, source);
             settings.report = [report](const Metrics& values,
                                        const std::filesystem::path& folder) {
               const nb::gil_scoped_acquire acquire;
               report(values, folder.empty() ? nb::none() : nb::cast(folder));
             };
             new (self) ReportCallback(std::move(settings));
           })
      .def_ro_static("default_filename", &ReportCallback::default_filename);
}

}  // namespace

NB_MODULE(_native, module) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      set_python_error(error);
    }
  });

  bind_rows(module);
  bind_options(module);
  bind_group(module);
  bind_model(module);
  bind_predictor(module);
  bind_report_callback(module);
  bind_quantizers(module);
  module.def("fit_many", &run_fit_many, "problems"_a, "weights"_a, "start"_a.none(), "options"_a);
  module.def("fit", &run_fit, "rows"_a, "weights"_a.none(), "start"_a.none(), "options"_a,
             "callbacks"_a, "group"_a.none() = nb::none());
  module.def("partial_fit", &run_partial_fit, "rows"_a, "weights"_a.none(), "start"_a.none(),
             "options"_a, "callbacks"_a, "model"_a.none());
  module.def("classify_error",
             [](std::string_view message) { return to_string(classify_error(message)); });
  module.def("spills_to_memory", &spills_to_memory);
  module.def("usable_gpus", &usable_gpus, nb::call_guard<nb::gil_scoped_release>());
  module.def("version", &version);
}

}  // namespace tilemeans::python
