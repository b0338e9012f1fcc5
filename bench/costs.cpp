// What a feature or a size costs: two fits run in turn, and the ratio of their best times.

#include <algorithm>
#include <cstdio>
#include <limits>
#include <memory>

#include "bench/support.hpp"
#include "src/api/tuned.hpp"

#ifdef TILEMEANS_BENCH_READS_FILES
#include <tilemeans/io.hpp>
#endif

namespace tilemeans::bench {
namespace {

using benchmark::State;
using Fit = std::function<Result()>;

/// Reports `measured` over `baseline`, in time and in the memory that the fit held.
void compare(State& state, const Fit& baseline, const Fit& measured) {
  struct Best {
    double run(const Fit& fit) {
      const double taken = seconds_of([&] {
        const Report report = fit().report;
        bytes = double(report.peak_host_bytes + report.peak_device_bytes);
      });
      seconds = std::min(seconds, taken);
      return taken;
    }
    double seconds = std::numeric_limits<double>::infinity();
    double bytes = 0;
  } first, second;

  while (state.KeepRunning()) {
    first.run(baseline);
    state.SetIterationTime(second.run(measured));
  }
  state.counters["time_ratio"] = second.seconds / first.seconds;
  state.counters["memory_ratio"] = second.bytes / first.bytes;
}

/// Pruning on, over pruning off. Three iterations leave it no time to pay.
void pruning(State& state, const Workload& workload, Device device, int iterations) {
  const Data data(workload);
  const Options options = from_first_rows(data, workload.k, iterations, device);
  compare(
      state, [&] { return detail::fit(data.view(), options, {.no_pruning = true}); },
      [&] { return fit(data.view(), options); });
}

/// All the rows, over a tenth of them.
void ten_times_the_rows(State& state, const Workload& workload, Device device) {
  const Data data(workload);
  const Options options = from_first_rows(data, workload.k, 10, device);
  compare(
      state, [&] { return fit(data.head(workload.rows / 10), options); },
      [&] { return fit(data.view(), options); });
}

/// One thread over two, which is the speed-up.
void threads(State& state, const Input& input, const Options& given) {
  Options options = given;
  const auto with = [&](int count) {
    options.execution.threads = count;
    return fit(input, options);
  };
  compare(state, [&] { return with(2); }, [&] { return with(1); });
}

/// Writes each iteration's metrics as a line, as a logging user would.
class MetricsLog final : public Callback {
 public:
  Verdict on_iteration(const Iteration& iteration) override {
    if (!file_) throw IoError("cannot create a temporary file for the metrics");
    std::fprintf(file_.get(), "%d %.17g %.17g %g\n", iteration.iteration, iteration.inertia,
                 iteration.shift, iteration.skipped_share);
    std::fflush(file_.get());
    return Verdict::proceed;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{std::tmpfile(), &std::fclose};
};

/// The monitor and per-iteration metrics on, over both off.
void monitoring(State& state, const Input& input, const Options& plain) {
  MetricsLog log;
  Options watched = plain;
  watched.callbacks = {&log};
  watched.execution.monitor.on_sample = MemoryPolicy{.pause_below_available = 1};
  compare(state, [&] { return fit(input, plain); }, [&] { return fit(input, watched); });
}

/// Registers `body` on synthetic data, and on the file if one was given.
void add_on_any_data(const Settings& settings, const std::string& name, Device device,
                     void (*body)(State&, const Input&, const Options&)) {
  const std::string prefix = name + "/" + to_string(device) + "/";
  const Workload workload = settings.sized({30'000, 384, 1024, 300});
  add(prefix + workload.name(), [=](State& state) {
    const Data data(workload);
    body(state, data.view(), from_first_rows(data, workload.k, 20, device));
  })->Iterations(5);

#ifdef TILEMEANS_BENCH_READS_FILES
  if (settings.file.empty()) return;
  add(prefix + "file/k=" + std::to_string(settings.file_k), [=](State& state) {
    const io::Dataset data = io::Dataset::open({settings.file});
    body(state, data.input(),
         {.k = settings.file_k,
          .init = Init::random,
          .max_iter = 20,
          .tol = 0,
          .execution = {device}});
  })->Iterations(5);
#endif
}

}  // namespace

void add_cost_benchmarks(const Settings& settings) {
  for (const Device device : settings.devices) {
    const std::string on = "/" + to_string(device) + "/";
    for (const Workload& full : {Workload{100'000, 50, 1024}, {50'000, 256, 64}}) {
      const Workload workload = settings.sized(full);
      for (const int iterations : {3, 20}) {
        add("pruning/" + std::to_string(iterations) + on + workload.name(), [=](State& state) {
          pruning(state, workload, device, iterations);
        })->Iterations(5);
      }
    }
    for (const Workload& full : {Workload{5'000'000, 2, 100, 300}, {500'000, 64, 512, 300}}) {
      const Workload workload = settings.sized(full);
      add("rows_x10" + on + workload.name(), [=](State& state) {
        ten_times_the_rows(state, workload, device);
      })->Iterations(3);
    }
    add_on_any_data(settings, "monitoring", device, monitoring);
    if (device == Device::cpu()) add_on_any_data(settings, "threads", device, threads);
  }
}

}  // namespace tilemeans::bench
