#include "src/python/events.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "src/python/arrays.hpp"

namespace tilemeans::python {
namespace {

namespace nb = nanobind;

/// An instance of a dataclass of `tilemeans._events`, from its fields in order.
template <class... Fields>
nb::object make(const char* type, const Fields&... fields) {
  return nb::module_::import_("tilemeans._events").attr(type)(fields...);
}

/// Messages quote paths and column names, which need not be valid UTF-8.
nb::object text(const std::string& bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()),
                                        "backslashreplace"));
}

nb::object to_python(const Plan& plan) {
  nb::list shares;
  for (const GpuShare& share : plan.shares)
    shares.append(make("GpuShare", to_string(share.device), share.rows, to_string(share.rung)));
  return make("Plan", to_string(plan.device), to_string(plan.rung), plan.method, plan.threads,
              plan.row_tile, plan.centroid_tile, plan.bound_groups, plan.peak_host_bytes,
              plan.peak_device_bytes, plan.minimum_host_bytes, plan.minimum_device_bytes,
              nb::tuple(shares));
}

nb::object to_python(const Fallback& fallback) {
  return make("Fallback", to_string(fallback.cause), text(fallback.message),
              to_python(fallback.before), to_python(fallback.after));
}

}  // namespace

nb::object to_python(const Report& report) {
  nb::list fallbacks;
  for (const Fallback& fallback : report.fallbacks) fallbacks.append(to_python(fallback));
  nb::list warnings;
  for (const std::string& warning : report.warnings) warnings.append(text(warning));
  nb::list race;
  for (const MethodRate& rate : report.race)
    race.append(make("MethodRate", text(rate.method), rate.pairs_per_second));
  const Timings& seconds = report.seconds;
  return make("Report", to_python(report.plan),
              make("Timings", seconds.init, seconds.iterate, seconds.total), report.peak_host_bytes,
              report.peak_device_bytes, fallbacks, warnings, nb::tuple(race));
}

nb::object centroids_of(const Model& model) {
  nb::ndarray<nb::numpy, const double> view(
      model.centroids().data(),
      {static_cast<std::size_t>(model.k()), static_cast<std::size_t>(model.features())});
  return view.cast(nb::rv_policy::reference).attr("astype")(to_string(model.data_type()));
}

void set_python_error(const Error& error) {
  const auto* out_of_memory = dynamic_cast<const OutOfMemory*>(&error);
  const FailedCall& call = error.call();
  const nb::object raised =
      nb::module_::import_("tilemeans._errors")
          .attr("from_native")(to_string(error.kind()), text(error.what()), call.name, call.code,
                               call.device, call.requested_bytes, call.free_bytes,
                               out_of_memory != nullptr ? out_of_memory->minimum_bytes() : 0);
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
}

void PythonCallback::on_start(const FitStart& start) {
  const nb::gil_scoped_acquire acquire;
  target_.attr("on_start")(
      make("FitStart", start.rows, start.features, start.k, to_python(start.plan), start.resumed));
}

void PythonCallback::on_progress(const Progress& progress) {
  const nb::gil_scoped_acquire acquire;
  target_.attr("on_progress")(
      make("Progress", to_string(progress.phase), progress.restart, progress.done, progress.total));
}

Verdict PythonCallback::on_iteration(const Iteration& iteration) {
  const nb::gil_scoped_acquire acquire;
  // Python may keep the event for longer than the fit keeps the centroids.
  const auto current = std::make_shared<const Iteration*>(&iteration);
  const auto model = [weak = std::weak_ptr(current)](const std::string& asker) {
    const auto alive = weak.lock();
    if (!alive) throw InvalidArgument(asker + " can only be called during on_iteration");
    return (*alive)->model();
  };
  const nb::object centroids =
      nb::cpp_function([model] { return centroids_of(model("centroids()")); });
  const nb::object weights = nb::cpp_function([model] {
    const Model now = model("weights()");
    return to_array(std::vector(now.cluster_weights().begin(), now.cluster_weights().end()));
  });
  const nb::object stop = target_.attr("on_iteration")(make(
      "Iteration", iteration.restart, iteration.iteration, iteration.inertia, iteration.shift,
      iteration.rows_changed, iteration.empty_clusters, iteration.skipped_share, iteration.seconds,
      iteration.total_seconds, to_python(iteration.plan), centroids, weights));
  return static_cast<bool>(nb::bool_(stop)) ? Verdict::stop : Verdict::proceed;
}

void PythonCallback::on_fallback(const Fallback& fallback) {
  const nb::gil_scoped_acquire acquire;
  target_.attr("on_fallback")(to_python(fallback));
}

void Interruptible::check_signals() {
  if (raised_) return;
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) {
    raised_ = std::make_exception_ptr(nb::python_error());
    stop_.request_stop();
  }
}

}  // namespace tilemeans::python
