// The speed of each step and of whole fits. FLOP/s counts 2 x rows x features x k for a pass,
// whatever was skipped, and bytes/s counts the rows as float32.

#include <sys/resource.h>

#include <algorithm>

#include "bench/support.hpp"

namespace tilemeans::bench {
namespace {

using benchmark::State;

void unpruned_pass(State& state, const Workload& workload, Device device, int iteration) {
  const Data data(workload);
  while (state.KeepRunning()) {
    const TimedIteration timed = unpruned_iteration(data, workload.k, iteration, device);
    state.SetLabel(timed.method);
    state.SetIterationTime(timed.seconds);
  }
  report_rates(state, workload.flops(), workload.bytes());
}

void seeding(State& state, const Workload& workload, Device device, Init init) {
  const Data data(workload);
  const Options options{.k = workload.k, .init = init, .max_iter = 1, .execution = {device}};
  while (state.KeepRunning()) {
    const Result result = fit(data.view(), options);
    state.SetIterationTime(result.report.seconds.init);
    state.counters["inertia"] = result.inertia;
  }
  report_rates(state, workload.flops(), workload.bytes());
}

void whole_fit(State& state, const Workload& workload, Device device) {
  const Data data(workload);
  const Options options = from_first_rows(data, workload.k, 20, device);
  int passes = 0;
  while (state.KeepRunning()) {
    state.SetIterationTime(seconds_of([&] {
      const Result result = fit(data.view(), options);
      state.SetLabel(leading_method(result.report));
      passes = result.iterations + 1;
    }));
  }
  report_rates(state, workload.flops() * passes, workload.bytes() * passes);
}

void predictor_latency(State& state, const Workload& workload, Device device, std::int64_t batch) {
  const Data data(workload);
  Predictor predictor(Model::from_centroids(data.head(workload.k)), {.device = device});
  std::vector<std::int32_t> labels(batch);
  MatrixView<float> rows = data.head(batch);
  std::int64_t first = 0;
  while (state.KeepRunning()) {
    first = workload.k + (first + batch) % (workload.rows - workload.k - batch);
    rows.data = &data.values[first * workload.features];
    state.SetIterationTime(seconds_of([&] { predictor.predict(rows, labels); }));
  }
  const Workload call{batch, workload.features, workload.k};
  report_rates(state, call.flops(), call.bytes());
}

/// One iteration from random seeding, with the rows and the fit inside 1 GiB.
void many_clusters(State& state, const Workload& workload, Device device) {
  constexpr std::int64_t mebibyte = 1 << 20;
  const Data data(workload);
  const std::int64_t budget = 992 * mebibyte - static_cast<std::int64_t>(workload.bytes());
  const Options options{
      .k = workload.k,
      .init = Init::random,
      .max_iter = 1,
      .labels = false,
      .inertia = false,
      .execution = {.device = device, .device_memory = 1024 * mebibyte, .host_memory = budget}};
  while (state.KeepRunning()) {
    const Report report = fit(data.view(), options).report;
    state.SetIterationTime(report.seconds.total);
    state.counters["host_MiB"] = double(report.peak_host_bytes) / mebibyte;
    state.counters["device_MiB"] = double(report.peak_device_bytes) / mebibyte;
  }
  // The process's peak, so it means something only when this benchmark runs alone.
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["resident_MiB"] = double(usage.ru_maxrss) / 1024;
  report_rates(state, workload.flops(), workload.bytes());
}

void add_for_device(const Settings& settings, Device device) {
  const auto add_step = [&](const std::string& step, Workload workload, auto body, auto... rest) {
    workload = settings.sized(workload);
    return add(step + "/" + to_string(device) + "/" + workload.name(),
               [=](State& state) { body(state, workload, device, rest...); });
  };

  for (const Workload& workload : {Workload{1'000'000, 2, 100, 300},
                                   {100'000, 50, 2048},
                                   {50'000, 128, 4096, 1000},
                                   {20'000, 768, 1024, 300}}) {
    // By the second iteration few rows change cluster, so the update is a small part.
    add_step("assign", workload, unpruned_pass, 2)->Iterations(3);
    add_step("fit", workload, whole_fit)->Iterations(3);
    add_step("seed/auto", workload, seeding, Init::automatic)->Iterations(1);
  }
  for (const Workload& workload : {Workload{1'000'000, 16, 2, 2}, {100'000, 384, 2, 2}}) {
    // In the first iteration every row enters a sum, and two distances are a small part.
    add_step("update", workload, unpruned_pass, 1)->Iterations(3);
  }
  const Workload to_seed{50'000, 64, 256, 300};
  add_step("seed/auto", to_seed, seeding, Init::automatic)->Iterations(3);
  add_step("seed/k-means++", to_seed, seeding, Init::kmeans_plus_plus)->Iterations(3);
  add_step("seed/random", to_seed, seeding, Init::random)->Iterations(3);
  for (const std::int64_t batch : {1, 64}) {
    add_step("predictor/" + std::to_string(batch), {20'000, 128, 1024, 300}, predictor_latency,
             batch)
        ->Unit(benchmark::kMicrosecond);
  }

  if (!settings.large) return;
  add_step("large/million", {2'000'000, 16, 1'000'000}, many_clusters)->Iterations(1);
  if (device.kind == Device::Kind::cuda) {
    add_step("large/assign", {10'000'000, 128, 20'000}, unpruned_pass, 2)->Iterations(1);
  }
}

}  // namespace

void add_step_benchmarks(const Settings& settings) {
  for (const Device device : settings.devices) add_for_device(settings, device);
}

}  // namespace tilemeans::bench
