#include <tilemeans/sweep.hpp>

#include <algorithm>
#include <chrono>
#include <string>

#include <tilemeans/plan.hpp>

#include "src/algorithms/fit_schedule.hpp"
#include "src/analysis/quality.hpp"
#include "src/base/arena.hpp"
#include "src/base/system/spill_file.hpp"
#include "src/runtime/call.hpp"
#include "src/runtime/monitor/watcher.hpp"

namespace tilemeans {
namespace {

using namespace detail;

std::vector<std::int64_t> checked_ks(const Options& options, const SweepOptions& sweeping) {
  if (options.initial_centroids || options.label_sink || !options.checkpoint.directory.empty()) {
    throw InvalidArgument(
        "a sweep takes no starting centroids, label sink or checkpoints; fit the chosen k instead");
  }
  if (sweeping.silhouette_rows < 2) {
    throw InvalidArgument("silhouette_rows must be at least 2, not " +
                          std::to_string(sweeping.silhouette_rows));
  }
  std::vector<std::int64_t> ks = sweeping.ks;
  std::ranges::sort(ks);
  ks.erase(std::unique(ks.begin(), ks.end()), ks.end());
  if (ks.empty()) throw InvalidArgument("a sweep needs at least one k");
  if (ks.front() < 1) {
    throw InvalidArgument("k must be at least 1, not " + std::to_string(ks.front()));
  }
  return ks;
}

void merge(Report& all, const Report& one, std::int64_t k, std::int64_t held_beside) {
  all.plan = one.plan;
  all.seconds.init += one.seconds.init;
  all.seconds.iterate += one.seconds.iterate;
  all.peak_host_bytes = std::max(all.peak_host_bytes, held_beside + one.peak_host_bytes);
  all.peak_device_bytes = std::max(all.peak_device_bytes, one.peak_device_bytes);
  all.fallbacks.insert(all.fallbacks.end(), one.fallbacks.begin(), one.fallbacks.end());
  for (const std::string& warning : one.warnings) {
    if (std::ranges::none_of(all.warnings, [&](const auto& w) { return w.ends_with(warning); })) {
      all.warnings.push_back("at k = " + std::to_string(k) + ": " + warning);
    }
  }
}

/// All rows against a few far ones have a silhouette near 1, whatever clusters there are among the
/// rest. So such a k is chosen only if nothing better is on offer.
std::optional<std::size_t> suggest(const std::vector<Scores>& all) {
  // The second cluster's weight over the first's, up to which it is strays, and may be.
  constexpr double surely_strays = 0.01;
  constexpr double maybe_strays = 0.05;
  constexpr double most_stray_rows = 10;  // More make a rare class, however many others there are.
  constexpr double clear_structure = 0.5;

  const auto best_of = [&](double above, const auto& qualifies) {
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!qualifies(all[i]) || !(all[i].quality.silhouette > above)) continue;
      above = all[i].quality.silhouette;
      best = i;
    }
    return best;
  };
  const auto has_two_clusters = [&](const Scores& scores) {
    const double strays = std::min(surely_strays, most_stray_rows * scores.mean_row);
    return scores.runner_up > std::max(strays, scores.mean_row);
  };
  const auto is_balanced = [&](const Scores& scores) {
    return has_two_clusters(scores) && scores.runner_up > maybe_strays;
  };
  if (const auto best = best_of(clear_structure, is_balanced)) return best;
  if (const auto best = best_of(-2, has_two_clusters)) return best;
  return best_of(-2, [](const Scores& /*scores*/) { return true; });
}

class Sweeper {
 public:
  Sweeper(const Input& input, const Options& options, const SweepOptions& sweeping)
      : input_(input),
        sweeping_(sweeping),
        options_(options),
        rows_(open_rows(input)),
        memory_(options.execution.host_resource),
        budget_(host_budget(options.execution)) {
    options_.inertia = true;
    options_.label_sink = [this](const LabelBatch& batch) {
      labels_->store(batch.first_row, std::ssize(batch.labels), batch.labels.data());
    };
  }

  /// Fails now if any k would fail, and finds a place for the labels.
  void prepare(const std::vector<std::int64_t>& ks) {
    const std::int64_t largest_k = ks.back();
    options_.k = largest_k;
    // Whether rows are read in place depends on whether they are scaled, not on the scales.
    means_.assign(options_.standardize ? rows_.features() : 0, 0);
    scales_.assign(means_.size(), 1);
    rows_.set_scaling({means_, scales_, options_.metric == Metric::cosine});
    const std::int64_t label_bytes = saturating_product(rows_.count(), sizeof(std::int32_t));
    // A spill folder that is itself in memory would save nothing.
    const bool can_spill = !detail::spills_to_memory(options_.execution.spill_directory);
    std::int64_t minimum =
        least_quality_bytes(task()) + (can_spill ? 0 : most_sample_bytes(task()));
    minimum = std::max(minimum, least_for_fit(largest_k));
    // A smaller k needs less, unless it is fitted in another way.
    for (std::size_t i = ks.size() - 1; i-- > 0;) {
      if (way_of(ks[i]) != way_of(ks[i + 1])) minimum = std::max(minimum, least_for_fit(ks[i]));
    }
    if (!can_spill) minimum += label_bytes;
    if (minimum > budget_) {
      throw OutOfMemory(ErrorKind::host_out_of_memory,
                        "fitting and scoring k = " + std::to_string(largest_k) + " needs " +
                            std::to_string(minimum) + " bytes of host memory, but the budget is " +
                            std::to_string(budget_),
                        minimum);
    }

    if (!can_spill || label_bytes <= (budget_ - minimum) / 4) {
      labels_.emplace(memory_, label_bytes);
    } else {
      labels_.emplace(options_.execution.spill_directory);
    }
    label_bytes_ = memory_.counter().held();
    if (options_.execution.host_memory != 0) options_.execution.host_memory -= label_bytes_;
  }

  /// Appends a point to the result.
  Scores try_k(std::int64_t k, SweepResult& result) {
    options_.k = k;
    Report& report = result.report;
    SweepPoint& point = result.points.emplace_back(fit_and_keep_labels(report));
    const Scores scores = score();
    point.quality = scores.quality;
    point.smallest_cluster = scores.smallest_cluster;
    result.silhouette_sampled = scores.silhouette_sampled;
    report.peak_host_bytes = std::max(report.peak_host_bytes, memory_.counter().peak());
    return scores;
  }

 private:
  std::pair<Algorithm, bool> way_of(std::int64_t k) {
    options_.k = k;
    const FitSchedule schedule(options_, rows_.count(), rows_.features());
    return {schedule.algorithm, schedule.searches};
  }

  std::int64_t least_for_fit(std::int64_t k) {
    options_.k = k;
    try {
      return plan_fit(input_, options_).minimum_host_bytes;
    } catch (const OutOfMemory& error) {
      if (error.kind() != ErrorKind::host_out_of_memory || error.minimum_bytes() <= budget_) throw;
      return error.minimum_bytes();
    }
  }

  QualityTask task() const { return {rows_, options_.k, sweeping_.silhouette_rows, options_.seed}; }

  SweepPoint fit_and_keep_labels(Report& report) {
    const Result result = fit(input_, options_);
    merge(report, result.report, options_.k, label_bytes_);
    std::ranges::copy(result.model.column_means(), means_.begin());
    std::ranges::copy(result.model.column_scales(), scales_.begin());
    return {options_.k, result.inertia, result.iterations, result.converged};
  }

  Scores score() {
    const Execution& execution = options_.execution;
    const MemoryCounter no_device_memory;
    Watcher watcher(execution, memory_.counter(), no_device_memory);
    ThreadPool pool(thread_count(execution));
    auto next_report = std::chrono::steady_clock::now();
    const auto poll = [&](double fraction) {
      watcher.throw_if_cancelled();
      if (watcher.pause_requested()) watcher.wait_while_paused();
      const auto now = std::chrono::steady_clock::now();
      if (!sweeping_.on_scoring || now < next_report) return;
      next_report = now + std::chrono::milliseconds(100);
      run_callers_code([&] { sweeping_.on_scoring(options_.k, fraction); });
    };
    return score_labels(task(), *labels_,
                        {memory_, budget_ - label_bytes_, pool, execution.spill_directory, poll});
  }

  const Input& input_;
  const SweepOptions& sweeping_;
  Options options_;
  std::vector<double> means_;
  std::vector<double> scales_;
  Rows rows_;
  HostMemory memory_;
  const std::int64_t budget_;
  std::optional<RowStore> labels_;
  std::int64_t label_bytes_ = 0;
};

SweepResult run_sweep(const Input& input, const Options& options, const SweepOptions& sweeping) {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<std::int64_t> ks = checked_ks(options, sweeping);
  check_execution(options.execution);
  Sweeper sweeper(input, options, sweeping);
  sweeper.prepare(ks);

  SweepResult result;
  std::vector<Scores> scores;
  scores.reserve(ks.size());
  for (const std::int64_t k : ks) scores.push_back(sweeper.try_k(k, result));
  if (const auto best = suggest(scores)) result.suggested_k = ks[*best];
  result.report.seconds.total =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace

SweepResult sweep(const Input& input, const Options& options, const SweepOptions& sweeping) {
  return at_api_boundary([&] { return run_sweep(input, options, sweeping); });
}

}  // namespace tilemeans
