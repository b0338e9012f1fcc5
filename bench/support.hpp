#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <tilemeans/tilemeans.hpp>

#include "src/backend/job.hpp"

namespace tilemeans::bench {

/// A synthetic float32 job: overlapping blobs, or with none, noise that defeats pruning.
struct Workload {
  std::int64_t rows = 0;
  std::int64_t features = 0;
  std::int64_t k = 0;
  std::int64_t blobs = 0;

  /// Such as "noise/100000x50/k=1000".
  std::string name() const;
  /// The operations of one pass that computes every distance.
  double flops() const { return 2.0 * double(rows) * double(features) * double(k); }
  double bytes() const { return double(rows) * double(features) * sizeof(float); }
};

struct Data {
  explicit Data(const Workload& workload);
  MatrixView<float> head(std::int64_t rows) const { return {values.data(), rows, features}; }
  MatrixView<float> view() const { return head(std::ssize(values) / features); }

  std::int64_t features;
  std::vector<float> values;
};

/// What the command line asked for.
struct Settings {
  std::vector<Device> devices{};
  bool large = false;
  std::int64_t shrink = 1;
  std::string file{};
  std::int64_t file_k = 1024;

  /// `workload` with its rows and k divided by `shrink`.
  Workload sized(Workload workload) const;
};

/// Exactly `iterations` iterations, unless the fit converges, from the first k rows.
Options from_first_rows(const Data& data, std::int64_t k, int iterations, Device device);

/// The winner of the race, or without one the plan's method.
std::string leading_method(const Report& report);

struct TimedIteration {
  double seconds;
  std::string method;
};

/// Times iteration number `iteration` with every distance computed, which leaves out scanning,
/// uploads and probes.
TimedIteration unpruned_iteration(const Data& data, std::int64_t k, int iteration, Device device,
                                  detail::Tuning tuning = {});

/// Registers a benchmark that sets its own time. A library error fails it and not the program.
benchmark::Benchmark* add(const std::string& name, std::function<void(benchmark::State&)> body);

/// Reports the work of one benchmark iteration as FLOP/s and bytes/s.
void report_rates(benchmark::State& state, double flops, double bytes);

double seconds_of(const std::function<void()>& work);

void add_step_benchmarks(const Settings& settings);
void add_cost_benchmarks(const Settings& settings);
void add_gpu_benchmarks(const Settings& settings);

}  // namespace tilemeans::bench
