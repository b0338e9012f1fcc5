// A fit whose arrays are on a GPU goes on from its snapshot, with the same bytes.

#include <cmath>
#include <numeric>

#include <tilemeans/tilemeans.hpp>

#include "src/api/tuned.hpp"
#include "tests/cuda/gpu_test.hpp"
#include "tests/sim/control.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tilemeans::gpu_testing {
namespace {

constexpr std::int64_t every_launch = INT64_MAX;

struct Listener final : Callback {
  Verdict on_iteration(const Iteration& iteration) override {
    heard.emplace_back(iteration.restart, iteration.iteration, iteration.inertia, iteration.shift,
                       wants_models ? iteration.model().to_bytes().size() : 0);
    if (wants_models) first_values.push_back(iteration.model().centroids()[0]);
    return std::ssize(heard) == stops_after ? Verdict::stop : Verdict::proceed;
  }

  bool wants_models = false;
  std::int64_t stops_after = -1;
  std::vector<std::tuple<int, int, double, double, std::size_t>> heard;
  std::vector<double> first_values;
};

class Recovery : public GpuTest {
 protected:
  Result run(const sim::Machine& machine, Device device, Listener& listener) {
    EXPECT_EQ(sim::counters().live_objects, 0);
    sim::reset(machine);
    Options own = on(device, options);
    own.callbacks = {&listener};
    return detail::fit(x.view(), own, {.method = "direct", .gpu_for_small_jobs = true});
  }

  /// Calls check(result) for a failure at `tries` launches, evenly spread, once the fit is seen to
  /// be right.
  template <class Check>
  void fail_each_launch(std::int64_t sim::Machine::* failure, sim::Machine machine, Device device,
                        std::int64_t tries, const Listener& like, Check check) {
    Listener on_cpu = like;
    const Result expected = run({}, Device::cpu(), on_cpu);
    Listener unhurt = like;
    run(machine, device, unhurt);
    const std::int64_t launches = sim::counters().launches;
    for (std::int64_t nth = launches; nth > 0; nth -= std::max<std::int64_t>(launches / tries, 1)) {
      SCOPED_TRACE("launch " + std::to_string(nth));
      machine.*failure = nth;
      Listener listener = like;
      const Result result = run(machine, device, listener);
      ASSERT_TRUE(testing::same_fit(result, expected));
      ASSERT_EQ(listener.heard, on_cpu.heard);
      ASSERT_EQ(listener.first_values, on_cpu.first_values);
      check(result);
    }
  }

  static void stays_on_gpu(const Result& result) {
    EXPECT_EQ(result.report.plan.device.kind, Device::Kind::cuda);
  }
  static void ends_on_cpu(const Result& result) {
    EXPECT_EQ(result.report.plan.device, Device::cpu());
  }

  Table<float> x = blobs(96, 5, 5);
  Options options{.k = 4, .n_init = 2, .max_iter = 3, .tol = 0};
};

class RecoveryOfEachMethod : public Recovery, public ::testing::WithParamInterface<int> {
 protected:
  RecoveryOfEachMethod() { options = testing::every_method(4).at(GetParam()).options; }
};

TEST_P(RecoveryOfEachMethod, ARefusedLaunchIsSurvivedOnTheGpu) {
  fail_each_launch(&sim::Machine::fail_launch, {}, Device::cuda(),
                   GetParam() == 0 ? every_launch : 24, {}, stays_on_gpu);
}

TEST_P(RecoveryOfEachMethod, AFaultIsReplayedOnTheCpuFromARecentSnapshot) {
  fail_each_launch(&sim::Machine::fault_at_launch, {.seconds_per_launch = 0.001}, {}, 24, {},
                   ends_on_cpu);
}

INSTANTIATE_TEST_SUITE_P(All, RecoveryOfEachMethod, ::testing::Range(0, 6));

TEST_F(Recovery, RefiningAndEmptyClustersSurviveBothKindsOfFailure) {
  const Table<float> start{5, std::vector<float>(20, 50)};
  options = {.k = 4,
             .initial_centroids = start.view(),
             .max_iter = 3,
             .standardize = true,
             .refine = true};
  x = blobs(2500, 5, 3);
  fail_each_launch(&sim::Machine::fail_launch, {}, Device::cuda(), 5, {}, stays_on_gpu);
  fail_each_launch(&sim::Machine::fault_at_launch, {.seconds_per_launch = 1}, {}, 5, {},
                   ends_on_cpu);
}

TEST_F(Recovery, AReplayStopsWhereACallbackDidAndGivesItTheSameModels) {
  Listener stopper;
  stopper.stops_after = 4;
  fail_each_launch(&sim::Machine::fault_at_launch, {}, {}, 16, stopper, ends_on_cpu);
  stopper.wants_models = true;
  fail_each_launch(&sim::Machine::fault_at_launch, {}, {}, 16, stopper, ends_on_cpu);
}

TEST_F(Recovery, SnapshotsAreTakenOnlyAsOftenAsTheClockRepays) {
  x = blobs(600, 16, 1);
  options = {.k = 10, .init = Init::random, .max_iter = 4, .tol = 0, .labels = false};
  const auto downloaded = [&](double seconds_per_launch, bool wants_models) {
    Listener listener;
    listener.wants_models = wants_models;
    EXPECT_EQ(run({.seconds_per_launch = seconds_per_launch}, Device::cuda(), listener).iterations,
              4);
    return sim::counters().bytes_to_host;
  };
  const std::int64_t state_bytes = 8 * options.k * x.features;
  const std::int64_t least = downloaded(0, false);
  EXPECT_EQ(downloaded(1e-6, false), least);
  EXPECT_GE(downloaded(1, false), least + 2 * state_bytes);
  EXPECT_GE(downloaded(0, true), least + 2 * state_bytes);
}

TEST_F(Recovery, ACheckpointOfTheGpuResumesOnTheCpuInMidPass) {
  struct Canceller final : Callback {
    Verdict on_iteration(const Iteration& /*iteration*/) override {
      sim::change({.fault_at_launch = sim::counters().launches + 40});
      return Verdict::proceed;
    }
  } canceller;
  options = testing::every_method(4).at(4).options;
  options.batch_size = 8;
  const Result expected = fit(x.view(), options);
  const testing::ScratchFolder folder;
  options.checkpoint = {
      .directory = folder.path(), .every = std::chrono::milliseconds(0), .resume = true};
  Options doomed = on(Device::cuda(), options);
  doomed.callbacks = {&canceller};
  sim::reset({.seconds_per_launch = 1});
  EXPECT_THROW(fit(x.view(), doomed), DeviceFault);
  ASSERT_FALSE(std::filesystem::is_empty(folder.path()));
  EXPECT_TRUE(testing::same_fit(fit(x.view(), options), expected));
}

TEST_F(Recovery, SlowWorkIsNotAbandonedWhileTheFitGoesOn) {
  options = testing::every_method(4).at(4).options;
  Listener listener;
  const Result expected = run({}, Device::cpu(), listener);
  EXPECT_TRUE(testing::same_fit(
      run({.streams_seem_busy = true, .fail_allocation = 1}, Device::cuda(), listener), expected));
}

TEST_F(Recovery, APredictorIsRightAfterARefusedBatchOnABusyGpu) {
  const Result expected = fit(x.view(), on(Device::cpu(), options));
  Predictor predictor(expected.model, {.device = Device::cuda()});
  CallerMemory caller;
  std::vector<std::int32_t> labels(x.rows());
  const DeviceLabels out{caller.upload(labels), x.rows(), caller.stream()};
  Table<float> bad = x;
  bad.values.back() = NAN;
  sim::change({.streams_seem_busy = true});
  EXPECT_THROW(predictor.predict(bad.view(), out), BadInput);
  predictor.predict(x.view(), labels);
  EXPECT_EQ(labels, expected.labels);
}

TEST_F(Recovery, TheCallersPinnedMemoryIsNotReusedWhileACopyReadsIt) {
  struct Pinned final : std::pmr::memory_resource {
    void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
      void* memory = nullptr;
      EXPECT_EQ(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault), cudaSuccess);
      return memory;
    }
    void do_deallocate(void* memory, std::size_t, std::size_t) override { cudaFreeHost(memory); }
    bool do_is_equal(const memory_resource& other) const noexcept override {
      return this == &other;
    }
  } pinned;
  x = blobs(900, 5, 9);
  options = {.k = 16, .max_iter = 4, .algorithm = Algorithm::hierarchical};
  const Result expected = fit(x.view(), on(Device::cpu(), options));
  options.execution.host_resource = &pinned;
  EXPECT_TRUE(testing::same_fit(
      detail::fit(x.view(), on(Device::cuda(), options), {.row_tile = 64}), expected));
}

}  // namespace
}  // namespace tilemeans::gpu_testing
