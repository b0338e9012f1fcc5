// A whole fit by each algorithm, which must give the CPU's bytes, with the time of each phase. The
// fits are large enough to time only with TILEMEANS_OWN_GPU=1, which tools/gpu-check sets.

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include <tilemeans/tilemeans.hpp>

#include "tests/sim/simulated.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/reference.hpp"

namespace tilemeans {
namespace {

/// Finds the ends of phases from events, which unlike progress are never left out.
class Stopwatch : public Callback {
 public:
  void on_start(const FitStart& /*start*/) override {
    scanning_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count();
  }

  Verdict on_iteration(const Iteration& iteration) override {
    iterating_ += iteration.seconds;
    ++iterations_;
    return Verdict::proceed;
  }

  /// tools/gpu-check copies the lines that start with "fit:" into its report.
  void on_end(const Result& result) override {
    const Report& report = result.report;
    std::printf(
        "fit:   %-6s %8.3f s = scan %.3f + seed %.3f + %d iterations %.3f + rest %.3f; %s\n",
        to_string(report.plan.device).c_str(), report.seconds.total, scanning_,
        std::max(0.0, report.seconds.init - scanning_), iterations_, iterating_,
        std::max(0.0, report.seconds.total - report.seconds.init - iterating_),
        report.plan.method.c_str());
    std::fflush(stdout);
  }

 private:
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  double scanning_ = 0;
  double iterating_ = 0;
  int iterations_ = 0;
};

class WholeFit : public ::testing::Test {
 protected:
  void SetUp() override {
#ifdef TILEMEANS_SIMULATED
    sim::reset();
#endif
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) GTEST_SKIP() << "needs a GPU";
  }

  void compare(const char* name) const {
    const testing::Table x = testing::blobs(rows, features, 4 * static_cast<int>(options.k), 1);
    // The context and the probes are paid for once in a process, and belong to no phase.
    if (timed) {
      fit(x.first_rows(4 * options.k).input(),
          {.k = options.k, .max_iter = 1, .execution = {.device = Device::cuda()}});
    }
    std::printf("fit: %s, %lld x %lld, k = %lld\n", name, static_cast<long long>(rows),
                static_cast<long long>(features), static_cast<long long>(options.k));
    const Result on_gpu = timed_fit(x, Device::cuda());
    const Result on_cpu = timed_fit(x, Device::cpu());
    EXPECT_TRUE(on_gpu.report.fallbacks.empty());
    EXPECT_TRUE(testing::same_bytes(on_gpu, on_cpu));
  }

  const bool timed = !simulated && std::getenv("TILEMEANS_OWN_GPU") != nullptr;
  const std::int64_t features = timed ? 96 : 12;
  std::int64_t rows = timed ? 1'000'000 : 200;
  Options options{.k = timed ? 1024 : 4, .max_iter = timed ? 10 : 2, .tol = 0};

 private:
  Result timed_fit(const testing::Table& x, Device device) const {
    Stopwatch stopwatch;
    Options watched = options;
    watched.callbacks = {&stopwatch};
    watched.execution.device = device;
    return fit(x.input(), watched);
  }
};

TEST_F(WholeFit, Lloyd) { compare("lloyd"); }

TEST_F(WholeFit, MiniBatch) {
  options.algorithm = Algorithm::minibatch;
  compare("minibatch");
}

TEST_F(WholeFit, Hierarchical) {
  options.algorithm = Algorithm::hierarchical;
  compare("hierarchical");
}

TEST_F(WholeFit, Sample) {
  options.sample = rows / 4;
  compare("sample");
}

// Last, as the number of its trials is not known in advance. Very few rows would get thousands.
TEST_F(WholeFit, Refine) {
  rows = timed ? rows / 4 : 2500;
  if (timed) options.k /= 4;
  options.refine = true;
  compare("refine");
}

}  // namespace
}  // namespace tilemeans
