// fit and sweep.

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include <tilemeans/overview.hpp>
#include <tilemeans/sweep.hpp>

#include "commands.hpp"
#include "html_report.hpp"
#include "observer.hpp"
#include "outputs.hpp"
#include "summary.hpp"
#include "text.hpp"

namespace tilemeans::cli {
namespace {

/// Warns if the clusters can reflect only one column.
void suggest_standardizing(const Workload& workload, const ColumnSpread& spread, Console& console) {
  constexpr double nearly_all = 0.95;
  const Options& options = workload.options();
  if (options.standardize || options.metric == Metric::cosine || spread.deviations.size() < 2)
    return;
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
  if (!workload.holds_first_row()) return {};  // One rank's rows are enough for a hint.
  const Input input = workload.data().input();
  // In units of their deviations, the rarest columns of sparse rows would look the most unusual.
  ColumnSpread spread = input.is_sparse() ? ColumnSpread{} : sample_spread(input);
  suggest_standardizing(workload, spread, console);
  if (!arguments.outputs.report.empty()) {
    workload.reserve(projection_bytes(input));
  }
  return spread;
}

/// A sample of the rows in two dimensions, under the budget that the fit had.
Projection project(const Workload& workload, const Model& model, const Options& options) {
  Execution execution = options.execution;
  execution.monitor = {};
  return tilemeans::project(model, workload.data().input(), execution);
}

/// Collective. Has rank 0 print the warnings that only other ranks had.
void pass_warnings_on(Console& console, ProcessGroup& group, std::set<std::string>& known) {
  std::vector<std::string> fresh = console.warnings();
  std::erase_if(fresh, [&known](const std::string& text) { return known.contains(text); });
  const auto warnings = gather_texts(group, fresh);
  for (int rank = 0; rank < std::ssize(warnings); ++rank) {
    for (const std::string& text : warnings[rank]) {
      if (!known.insert(text).second || rank == 0) continue;
      known.insert(from_rank(rank, text));
      console.warn(from_rank(rank, text));
    }
  }
}

/// Collective. It also has rank 0 print the other ranks' fallbacks.
std::vector<RankOutcome> gather_outcomes(const Workload& workload, const Report& report,
                                         Console& console) {
  ProcessGroup& group = workload.group();
  std::vector<std::string> notes;
  for (const Fallback& fallback : report.fallbacks) {
    if (!group.leads())
      notes.push_back(from_rank(group.ranks().rank, "fell back from " + fallback_text(fallback)));
  }
  for (const auto& of_rank : gather_texts(group, notes)) {
    for (const std::string& note : of_rank) console.note(note);
  }

  return group.gather(RankOutcome{.rows = workload.data().rows(),
                                  .fallbacks = std::ssize(report.fallbacks),
                                  .peak_host_bytes = workload.peak_host_bytes(),
                                  .peak_device_bytes = report.peak_device_bytes,
                                  .device = report.plan.device,
                                  .rung = report.plan.rung,
                                  .rows_in_memory = workload.data().in_memory()});
}

}  // namespace

void run_fit(const Arguments& arguments, Console& console, ProcessGroup& group) {
  Outputs outputs(arguments);
  Workload workload(arguments, console, group);
  ColumnSpread spread = survey(workload, arguments, console);
  std::set<std::string> known_warnings;
  pass_warnings_on(console, group, known_warnings);
  LabelTables tables(outputs, workload, workload.options().k);
  Observer observer(arguments, workload, console);

  const std::int64_t top = arguments.writing.top;
  Options options;
  std::optional<Result> result;
  workload.run([&](std::int64_t host_budget) {
    options = observer.options(host_budget);
    if (top == 1) options.label_sink = tables.sink();
    result = group.fit(workload.data().input(), options);
    return result->report.peak_host_bytes;
  });
  if (top > 1) {
    workload.run([&](std::int64_t host_budget) {
      const Execution execution = observer.options(host_budget).execution;
      return result->model.nearest(workload.data().input(), top, tables.sink(), execution)
          .peak_host_bytes;
    });
  }
  Run run{arguments, workload, console, result->report, {}, std::move(spread)};
  run.algorithm = result->algorithm;
  if (arguments.mpi) run.ranks = gather_outcomes(workload, result->report, console);
  pass_warnings_on(console, group, known_warnings);
  tables.finish();
  if (result->report.suggests_automatic)
    console.note("on data of this shape, --algorithm auto is usually quicker, and as good");

  if (outputs.report() != nullptr) {
    const auto projection = project(workload, result->model, options);
    const ClusterView clusters{*result, run.spread, projection};
    write_report(*outputs.report(), run, observer.history(), &clusters, nullptr);
  }
  // No file appears unless every rank has come this far, and after that only rank 0 can fail.
  console.throw_if_stopped();
  group.check();
  if (!group.leads()) return;
  outputs.commit(result->model, console);
  if (arguments.quiet && !result->converged) console.warn(cut_short_text(arguments, "the fit"));
  print_outcome(arguments, console, run, *result);
}

void run_sweep(const Arguments& arguments, Console& console) {
  Outputs outputs(arguments);
  ProcessGroup alone;
  Workload workload(arguments, console, alone);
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
  if (const std::string text = cut_short_text(arguments, result); arguments.quiet && !text.empty())
    console.warn(text);
  print_outcome(arguments, console, run, result);
}

}  // namespace tilemeans::cli
