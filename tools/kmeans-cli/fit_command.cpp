// fit and sweep.

#include <algorithm>
#include <cmath>
#include <optional>

#include <tilemeans/sweep.hpp>

#include "commands.hpp"
#include "html_report.hpp"
#include "observer.hpp"
#include "outputs.hpp"
#include "src/algorithms/overview.hpp"
#include "summary.hpp"
#include "text.hpp"

namespace tilemeans::cli {
namespace {

using tilemeans::detail::ColumnSpread;

/// Warns if the clusters can reflect only one column.
void suggest_standardizing(const Workload& workload, const ColumnSpread& spread, Console& console) {
  constexpr double nearly_all = 0.95;
  if (workload.options().standardize || spread.deviations.size() < 2) return;
  const auto widest = std::ranges::max_element(spread.deviations);
  double variances = 0;
  for (const double deviation : spread.deviations) variances += std::pow(deviation / *widest, 2);
  const double share = 1 / variances;
  const auto varying = std::ranges::count_if(spread.deviations, [](double d) { return d > 0; });
  if (varying < 2 || !(share >= nearly_all)) return;
  console.warn("column '" + workload.data().columns()[widest - spread.deviations.begin()] +
               "' holds " + fixed(std::min(99.9, 100 * share), 1) +
               "% of the variance, so the others hardly count; pass --standardize to weigh all "
               "columns alike");
}

ColumnSpread survey(Workload& workload, const Arguments& arguments, Console& console) {
  ColumnSpread spread = tilemeans::detail::sample_spread(workload.data().input());
  suggest_standardizing(workload, spread, console);
  if (!arguments.outputs.report.empty()) {
    workload.reserve(tilemeans::detail::projection_bytes(workload.data().input()));
  }
  return spread;
}

/// A sample of the rows in two dimensions, under the budget that the fit had.
tilemeans::detail::Projection project(const Workload& workload, const Model& model,
                                      const Options& options) {
  Execution execution = options.execution;
  execution.monitor = {};
  return tilemeans::detail::project(model, workload.data().input(), execution);
}

}  // namespace

void run_fit(const Arguments& arguments, Console& console) {
  Outputs outputs(arguments);
  Workload workload(arguments, console);
  const ColumnSpread spread = survey(workload, arguments, console);
  LabelTables tables(outputs, workload, workload.options().k);
  Observer observer(arguments, workload, console);

  Options options;
  std::optional<Result> result;
  workload.run([&](std::int64_t host_budget) {
    options = observer.options(host_budget);
    options.label_sink = tables.sink();
    result = fit(workload.data().input(), options);
    return result->report.peak_host_bytes;
  });
  tables.finish();

  const Run run{arguments, workload, console, result->report};
  if (outputs.report() != nullptr) {
    const auto projection = project(workload, result->model, options);
    const ClusterView clusters{*result, spread, projection};
    write_report(*outputs.report(), run, observer.history(), &clusters, nullptr);
  }
  outputs.commit(result->model, console);
  print_outcome(arguments, console, run, *result);
}

void run_sweep(const Arguments& arguments, Console& console) {
  Outputs outputs(arguments);
  Workload workload(arguments, console);
  const ColumnSpread spread = survey(workload, arguments, console);
  Observer observer(arguments, workload, console);

  SweepOptions sweeping{.ks = arguments.ks};
  sweeping.silhouette_rows = arguments.silhouette_rows.value_or(sweeping.silhouette_rows);
  sweeping.on_scoring = [&console](std::int64_t k, double fraction) {
    console.show(
        {.name = "scoring", .pass = "k = " + grouped(k), .fraction = fraction, .minor = true});
  };
  Options options;
  SweepResult result;
  workload.run([&](std::int64_t host_budget) {
    options = observer.options(host_budget);
    result = sweep(workload.data().input(), options, sweeping);
    return result.report.peak_host_bytes;
  });

  const Run run{arguments, workload, console, result.report};
  if (outputs.report() != nullptr) {
    if (result.suggested_k) {
      // Keeping every model would take memory, and a second fit gives the same one.
      options.k = *result.suggested_k;
      const Result suggested = fit(workload.data().input(), options);
      const auto projection = project(workload, suggested.model, options);
      const ClusterView clusters{suggested, spread, projection};
      write_report(*outputs.report(), run, observer.history(), &clusters, &result);
    } else {
      write_report(*outputs.report(), run, observer.history(), nullptr, &result);
    }
    console.throw_if_stopped();
    outputs.report()->commit();
  }
  print_outcome(arguments, console, run, result);
}

}  // namespace tilemeans::cli
