// Every problem is a fit of its own. Small ones run side by side, and then the rest one by one.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "src/algorithms/fit_arrays.hpp"
#include "src/algorithms/job_setup.hpp"
#include "src/api/tuned.hpp"
#include "src/backend/seat_passes.hpp"
#include "src/backend/wide_distances.hpp"
#include "src/runtime/many_calls.hpp"

namespace tilemeans {
namespace detail {
namespace {

/// A problem with more products in a pass has enough work for all threads, or for a GPU's screens.
constexpr double most_small_products = 0x1p28;
/// A seat sorts by counting.
constexpr std::int64_t most_small_k = 2048;

void check_suit_many(const Options& options) {
  const auto refuse = [](bool is_given, const std::string& name) {
    if (is_given)
      throw InvalidArgument("fit_many takes no " + name + ", as that is for a single problem");
  };
  refuse(!options.callbacks.empty(), "callbacks");
  refuse(!options.checkpoint.directory.empty() || options.checkpoint.resume, "checkpoints");
  refuse(static_cast<bool>(options.label_sink), "label sink");
  refuse(options.device_labels.data != nullptr ||
             std::visit([](auto out) { return out.data != nullptr; }, options.device_centroids),
         "outputs on a GPU");
}

class ManyFits {
 public:
  ManyFits(std::span<const Input> problems, const Options& options, const Tuning& tuning,
           const char* noun)
      : problems_(problems),
        options_(options),
        tuning_(tuning),
        noun_(noun),
        results_(problems.size()) {
    check_suit_many(options);
    check_execution(options.execution);
    for (std::int64_t problem = 0; problem < std::ssize(problems); ++problem)
      naming(problem, [&] { survey(problem); });
  }

  std::vector<Result> run() {
    if (problems_.empty()) return {};
    const std::int64_t budget = host_budget(options_.execution);
    if (budget <= result_bytes_) throw shortage_of(budget);
    run_small();
    std::vector<Result> results;
    results.reserve(problems_.size());
    for (std::int64_t problem = 0; problem < std::ssize(problems_); ++problem) {
      if (!results_[problem]) naming(problem, [&] { run_alone(problem, budget); });
      results.push_back(std::move(results_[problem]).value());
    }
    return results;
  }

 private:
  template <class Work>
  void naming(std::int64_t problem, Work work) const {
    const auto named = [&](const Error& error) {
      return noun_ + (" " + std::to_string(problem)) + " (counted from 0): " + error.what();
    };
    try {
      work();
    } catch (const BadInput& error) {
      throw BadInput(named(error));
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(named(error));
    }
  }

  void survey(std::int64_t problem) {
    const Rows rows = open_rows(problems_[problem]);
    check_options(options_, rows.count(), rows.features());
    check_limits_suit(options_, rows.weighted(), false);
    const FitSchedule schedule(options_, rows.count(), rows.features());
    // The sums' range is known only once the rows are read. Few need more than this.
    const SumLayout sums{rows.features(), {.limbs = rows.weighted() ? 6 : 4}, {.limbs = 3}};
    const Job job = describe_fit(rows, schedule, sums, 1);
    result_bytes_ += fit_result_bytes(job, options_) + std::int64_t{sizeof(Result)} * 3;

    const double products = static_cast<double>(job.rows) * static_cast<double>(job.k) *
                            static_cast<double>(job.features);
    if (products > most_small_products || job.k > most_small_k || is_wide_and_sparse(job)) return;
    small_.push_back(problem);
    products_ += products;
    const FitArrayBytes arrays(job, schedule, false);
    const std::int64_t passes = SeatPasses::bytes(job);
    seat_ = {.bytes = std::max(seat_.bytes, arrays.state + arrays.scratch + passes),
             .state_bytes = std::max(seat_.state_bytes, arrays.state),
             .ranked = std::max({seat_.ranked, job.k, job.candidates}),
             .mailbox_bytes = std::max(seat_.mailbox_bytes,
                                       std::min<std::int64_t>(arrays.state + passes, 4 << 20)),
             .host_bytes = std::max(seat_.host_bytes,
                                    4 * (arrays.state + arrays.scratch) + passes + (512 << 10))};
  }

  void run_small() {
    Call call(problems_.front(), options_.execution, tuning_);
    call.memory.counter().add(result_bytes_);
    run_side_by_side(
        call,
        {problems_, small_, has_limits(options_) ? std::nullopt : std::optional(seat_), products_},
        [&](std::int64_t problem, const Input& rows, const Execution& execution, Seat* seat) {
          Options own = options_;
          own.execution = execution;
          naming(problem, [&] { results_[problem] = fit_seated(rows, own, tuning_, seat); });
        });
    const Report& shared = call.report();
    for (std::optional<Result>& result : results_) {
      if (!result) continue;
      result->report.peak_host_bytes = shared.peak_host_bytes;
      result->report.peak_device_bytes = shared.peak_device_bytes;
      if (shared.plan.device != Device::cpu()) result->report.plan = shared.plan;
    }
  }

  void run_alone(std::int64_t problem, std::int64_t budget) {
    Options own = options_;
    own.execution.host_memory = budget - result_bytes_;
    try {
      results_[problem] = fit(problems_[problem], own, tuning_);
    } catch (const OutOfMemory& error) {
      if (error.kind() != ErrorKind::host_out_of_memory ||
          error.minimum_bytes() <= own.execution.host_memory)
        throw;
      throw shortage_of(budget);
    }
    results_[problem]->report.peak_host_bytes += result_bytes_;
  }

  /// Asks each problem for its minimum.
  OutOfMemory shortage_of(std::int64_t budget) const {
    Options starved = options_;
    starved.execution.host_memory = 1;
    std::int64_t most = 0;
    for (const Input& problem : problems_) {
      try {
        fit(problem, starved, tuning_);
      } catch (const OutOfMemory& error) {
        most = std::max(most, error.minimum_bytes());
      }
    }
    return host_shortage(result_bytes_ + most, budget);
  }

  std::span<const Input> problems_;
  const Options& options_;
  const Tuning& tuning_;
  const char* noun_;
  std::vector<std::optional<Result>> results_;
  std::int64_t result_bytes_ = 0;

  std::vector<std::int64_t> small_;
  double products_ = 0;
  SeatShape seat_{};
};

}  // namespace

std::vector<Result> fit_many(std::span<const Input> problems, const Options& options,
                             const Tuning& tuning, const char* noun) {
  return at_api_boundary([&] { return ManyFits(problems, options, tuning, noun).run(); });
}

}  // namespace detail

std::vector<Result> fit_many(std::span<const Input> problems, const Options& options) {
  return detail::fit_many(problems, options, {});
}

}  // namespace tilemeans
