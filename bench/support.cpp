#include "bench/support.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <random>
#include <utility>

#include "src/api/tuned.hpp"

namespace tilemeans::bench {
namespace {

/// Close to a standard normal: a binomial, smoothed by a uniform. Fast enough for 10^9 values.
float bell(std::mt19937_64& random) {
  const std::uint64_t bits = random();
  const auto steps = static_cast<float>(std::popcount(bits >> 28));
  return (steps + static_cast<float>(bits & 0xffffff) * 0x1p-24F - 18.5F) / 3;
}

struct LastIteration final : Callback {
  Verdict on_iteration(const Iteration& iteration) override {
    seconds = iteration.seconds;
    return Verdict::proceed;
  }
  double seconds = 0;
};

}  // namespace

std::string Workload::name() const {
  return (blobs > 0 ? "blobs/" : "noise/") + std::to_string(rows) + "x" + std::to_string(features) +
         "/k=" + std::to_string(k);
}

Data::Data(const Workload& workload)
    : features(workload.features), values(workload.rows * workload.features) {
  std::mt19937_64 random(1);
  std::vector<float> centres(std::max<std::int64_t>(workload.blobs, 1) * features);
  if (workload.blobs > 0) std::ranges::generate(centres, [&] { return 2 * bell(random); });
  for (std::int64_t row = 0; row < workload.rows; ++row) {
    const float* centre = &centres[random() % (centres.size() / features) * features];
    for (std::int64_t j = 0; j < features; ++j) {
      values[row * features + j] = centre[j] + bell(random);
    }
  }
}

Workload Settings::sized(Workload workload) const {
  workload.k = std::min(workload.k, std::max<std::int64_t>(workload.k / shrink, 8));
  workload.rows = std::max(workload.rows / shrink, 16 * std::min<std::int64_t>(workload.k, 8));
  return workload;
}

Options from_first_rows(const Data& data, std::int64_t k, int iterations, Device device) {
  return {.k = k,
          .initial_centroids = data.head(k),
          .max_iter = iterations,
          .tol = 0,
          .execution = {.device = device}};
}

std::string leading_method(const Report& report) {
  return report.race.empty() ? report.plan.method : report.race.front().method;
}

TimedIteration unpruned_iteration(const Data& data, std::int64_t k, int iteration, Device device,
                                  detail::Tuning tuning) {
  LastIteration last;
  Options options = from_first_rows(data, k, iteration, device);
  options.labels = options.inertia = false;
  options.callbacks = {&last};
  tuning.no_pruning = true;
  const Report report = detail::fit(data.view(), options, tuning).report;
  return {last.seconds, leading_method(report)};
}

benchmark::Benchmark* add(const std::string& name, std::function<void(benchmark::State&)> body) {
  auto guarded = [body = std::move(body)](benchmark::State& state) {
    try {
      body(state);
    } catch (const Error& error) {
      state.SkipWithError(error.what());
    }
  };
  return benchmark::RegisterBenchmark(name, guarded)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

void report_rates(benchmark::State& state, double flops, double bytes) {
  using benchmark::Counter;
  state.counters["FLOP"] = Counter(flops, Counter::kIsIterationInvariantRate);
  state.counters["bytes"] = Counter(bytes, Counter::kIsIterationInvariantRate);
}

double seconds_of(const std::function<void()>& work) {
  const auto began = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

}  // namespace tilemeans::bench
