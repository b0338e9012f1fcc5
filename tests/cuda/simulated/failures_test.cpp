// Everything that can go wrong with a GPU, made to happen at every point of a fit.

#include <tilemeans/tilemeans.hpp>

#include "src/api/tuned.hpp"
#include "src/backend/cuda/gpu.hpp"
#include "tests/cuda/gpu_test.hpp"
#include "tests/sim/control.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"

namespace tilemeans::gpu_testing {
namespace {

using testing::fails_with;
using testing::mentions;

constexpr std::int64_t mib = 1 << 20;

class GpuFailure : public GpuTest {
 protected:
  /// Checks on the way that the machine before it was left clean.
  static void start(const sim::Machine& machine) {
    EXPECT_EQ(sim::counters().live_objects, 0);
    EXPECT_EQ(sim::counters().rejected_calls, 0);
    sim::reset(machine);
  }

  Result run(const sim::Machine& machine, Device device, const std::string& method = {}) const {
    start(machine);
    Result result =
        detail::fit(x.view(), on(device, options), {.method = method, .gpu_for_small_jobs = true});
    EXPECT_TRUE(same_bytes(result, expected));
    return result;
  }

  template <class Expected>
  Expected error_from(const sim::Machine& machine) const {
    try {
      run(machine, Device::cuda());
    } catch (const Expected& error) {
      return error;
    }
    throw std::logic_error("the fit did not fail");
  }

  static bool ended_on_gpu(const Result& result) {
    return result.report.plan.device.kind == Device::Kind::cuda;
  }

  static ErrorKind first_cause(const Result& result) { return result.report.fallbacks.at(0).cause; }

  Table<float> x = blobs(130, 9, 5);
  Options options{.k = 3, .max_iter = 2, .tol = 0};
  Result expected = fit(x.view(), on(Device::cpu(), options));
};

TEST_F(GpuFailure, EveryMethodSurvivesAFailureWhileItChangesRows) {
  for (const testing::Method& method : testing::every_method(3)) {
    SCOPED_TRACE(method.name);
    options = method.options;
    expected = fit(x.view(), options);
    run({}, Device::cuda(), "direct");
    const sim::Counters whole = sim::counters();
    for (int quarter = 1; quarter < 4; ++quarter) {
      EXPECT_TRUE(ended_on_gpu(
          run({.fail_allocation = 1 + whole.allocations * quarter / 4}, Device::cuda(), "direct")));
      EXPECT_FALSE(
          ended_on_gpu(run({.fault_at_launch = whole.launches * quarter / 4}, {}, "direct")));
    }
  }
}

TEST_F(GpuFailure, AnySingleFailedAllocationIsSurvivedOnTheGpu) {
  for (const char* method : {"fused", "cublas", "direct"}) {
    for (const bool pools : {true, false}) {
      run({}, Device::cuda(), method);
      const std::int64_t allocations = sim::counters().allocations;
      ASSERT_GT(allocations, 0);
      for (std::int64_t nth = 1; nth <= allocations; ++nth) {
        const Result result = run({.memory_pools = pools, .fail_allocation = nth}, {}, method);
        EXPECT_TRUE(ended_on_gpu(result));
        EXPECT_EQ(cudaGetLastError(), cudaSuccess);
      }
    }
  }
}

TEST_F(GpuFailure, WhenEveryAllocationFailsTheCpuTakesOverOrTheErrorSaysAll) {
  const sim::Machine full{.memory_bytes = 64 * mib, .fail_allocations_from = 1};
  const Result result = run(full, {});
  EXPECT_FALSE(ended_on_gpu(result));
  EXPECT_EQ(first_cause(result), ErrorKind::device_out_of_memory);

  const auto error = error_from<OutOfMemory>(full);
  EXPECT_EQ(error.kind(), ErrorKind::device_out_of_memory);
  EXPECT_EQ(error.call().name, "cudaMalloc");
  EXPECT_EQ(error.call().code, cudaErrorMemoryAllocation);
  EXPECT_EQ(error.call().device, 0);
  EXPECT_GT(error.call().requested_bytes, 0);
  EXPECT_EQ(error.call().free_bytes, 64 * mib);
}

TEST_F(GpuFailure, AFaultAtAnyLaunchMovesToTheCpuOrThrows) {
  for (const char* method : {"fused", "cublas"}) {
    run({}, Device::cuda(), method);
    const std::int64_t launches = sim::counters().launches;
    for (std::int64_t nth = 1; nth <= launches; ++nth) {
      SCOPED_TRACE(std::string(method) + ", launch " + std::to_string(nth));
      const Result result = run({.fault_at_launch = nth}, {}, method);
      EXPECT_FALSE(ended_on_gpu(result));
      ASSERT_EQ(result.report.fallbacks.size(), 1) << "a dead device is never tried again";
      EXPECT_EQ(first_cause(result), ErrorKind::device_fault);
    }
  }
  EXPECT_EQ(error_from<DeviceFault>({.fault_at_launch = 12}).call().code, cudaErrorIllegalAddress);
}

TEST_F(GpuFailure, RowsThatDiedWithTheDeviceCannotMoveToTheCpu) {
  start({.fault_at_launch = 12});
  CallerMemory caller;
  const DeviceMatrixView<float> view{caller.upload(x.values), x.rows(), 9, 9, 1, caller.stream()};
  EXPECT_THROW(fit(view, options), DeviceFault);
}

TEST_F(GpuFailure, ANeighbourMayTakeAllFreeMemoryAtAnyMoment) {
  sim::Machine machine{.memory_bytes = 64 * mib, .neighbour_bytes = 64 * mib};
  run({}, Device::cuda());
  for (std::int64_t nth = sim::counters().launches; nth > 0; nth -= 3) {
    machine.neighbour_at_launch = nth;
    run(machine, {});
  }
  machine.neighbour_at_launch = 0;
  machine.neighbour_at_allocation = 1;
  EXPECT_FALSE(ended_on_gpu(run(machine, {})));
}

TEST_F(GpuFailure, AFitClimbsBackWhenTheNeighbourLeaves) {
  x = blobs(1200, 9, 40);
  options = {.k = 8, .init = Init::random, .max_iter = 12, .tol = 0};
  expected = fit(x.view(), on(Device::cpu(), options));
  const Result result = run({.memory_bytes = 64 * mib,
                             .neighbour_bytes = 64 * mib - 60'000,
                             .neighbour_at_allocation = 1,
                             .neighbour_leaves_at_launch = 20},
                            Device::cuda());
  EXPECT_EQ(first_cause(result), ErrorKind::device_out_of_memory);
  EXPECT_GT(result.report.fallbacks[0].after.rung, Rung::resident);
  EXPECT_EQ(result.report.plan.rung, Rung::resident);
}

TEST_F(GpuFailure, OutOfMemoryInDisguiseIsSurvivedOnTheGpu) {
  const std::vector<sim::Machine> machines{
      {.memory_bytes = 64 * mib, .cublas_start_failures = 1},
      {.memory_bytes = 64 * mib, .cublas_start_failures = 1000},
      {.memory_bytes = 64 * mib, .module_load_failures = 1},
      {.memory_bytes = 64 * mib, .fail_gemm = 3}};
  for (const sim::Machine& machine : machines) {
    const Result result = run(machine, Device::cuda(), "cublas");
    EXPECT_EQ(first_cause(result), ErrorKind::device_out_of_memory);
  }
}

TEST_F(GpuFailure, AContextThatFindsNoRoomIsOutOfMemory) {
  for (const int code : {cudaErrorMemoryAllocation, cudaErrorDevicesUnavailable}) {
    const sim::Machine machine{.context_failures = 1000, .context_error = code};
    EXPECT_EQ(error_from<OutOfMemory>(machine).kind(), ErrorKind::device_out_of_memory);
    EXPECT_FALSE(ended_on_gpu(run(machine, {})));
  }
}

TEST_F(GpuFailure, LookAlikesAreNotOutOfMemory) {
  EXPECT_TRUE(run({.refuse_pinned_memory = true}, Device::cuda()).report.fallbacks.empty());
  run({}, Device::cuda(), "cublas");
  const std::int64_t last = sim::counters().gemms;
  EXPECT_THROW(run({.fail_gemm = last}, Device::cuda(), "cublas"), LaunchFailure)
      << "memory is ample";
  EXPECT_TRUE(mentions(
      error_from<DeviceUnavailable>({.module_load_failures = 1000, .module_load_error = 209})
          .what(),
      {"TILEMEANS_CUDA_ARCHITECTURES"}));
  EXPECT_TRUE(mentions(error_from<DeviceUnavailable>({.driver_error = 35}).what(), {"driver"}));
}

/// Thrust's allocator, like this one, throws bad_alloc whatever the reason.
TEST_F(GpuFailure, BadAllocOnADeadContextIsAFault) {
  struct KillsTheContext final : DeviceMemoryResource {
    void* allocate(std::size_t /*bytes*/, Stream /*stream*/) override {
      sim::change({.fault_at_launch = sim::counters().launches + 1});
      devices();
      throw std::bad_alloc();
    }
    void deallocate(void* /*pointer*/, std::size_t /*bytes*/, Stream /*stream*/) noexcept override {
    }
  } resource;
  options.execution.device_resource = &resource;
  EXPECT_EQ(error_from<DeviceFault>({}).call().name, "DeviceMemoryResource::allocate");
}

TEST_F(GpuFailure, APathThatFailsItsProbeIsSkippedWithAWarning) {
  const std::vector<std::tuple<sim::Machine, std::string, std::string>> cases{
      {{.wrong_mma = true}, "fused", "self-test"},
      {{.wrong_mma = true}, "fused-int8", "self-test"},
      {{.built_for = 70}, "fused", "invalid device function"},
      {{.compute_capability = 75, .wrong_gemm = true}, "cublas", "self-test"},
      {{.compute_capability = 75, .wrong_gemm = true}, "cublas-int8", "self-test"},
      {{.compute_capability = 75, .cublas_missing = true}, "cublas", "cannot be loaded"}};
  for (const auto& [machine, method, reason] : cases) {
    SCOPED_TRACE(method + ": " + reason);
    const Result result = run(machine, Device::cuda(), method);
    EXPECT_NE(result.report.plan.method, method);
    EXPECT_TRUE(mentions(result.report.warnings.at(0), {method, reason}));
    const DeviceInfo gpu = devices().at(1);
    EXPECT_TRUE(
        mentions(std::ranges::find(gpu.paths, method, &KernelPath::name)->problem, {reason}));

    std::vector<std::int32_t> labels(x.rows());
    Predictor predictor(result.model, {.device = Device::cuda()});
    predictor.predict(x.view(), labels);
    if (method == "fused") {
      EXPECT_TRUE(mentions(predictor.report().warnings.at(0), {method, reason}));
    }
    EXPECT_EQ(labels, expected.labels);
  }
}

TEST_F(GpuFailure, StreamingIsOrderedWhicheverStreamRunsFirst) {
  x = blobs(900, 9);
  options.init = Init::random;
  expected = fit(x.view(), on(Device::cpu(), options));
  options.execution.device_memory = 40'000;
  for (const auto order : {sim::StreamOrder::lazy, sim::StreamOrder::others_first}) {
    for (const bool refuse : {false, true}) {
      const Result result =
          run({.stream_order = order, .refuse_pinned_memory = refuse}, Device::cuda());
      EXPECT_EQ(result.report.plan.rung, Rung::streamed);
    }
  }
}

TEST_F(GpuFailure, TheCurrentDeviceIsLeftAsItWasFound) {
  int current = -1;
  EXPECT_EQ(run({.devices = 2}, Device::cuda(1)).report.plan.device, Device::cuda(1));
  cudaGetDevice(&current);
  EXPECT_EQ(current, 0);
  EXPECT_THROW(run({.devices = 2, .fault_at_launch = 12}, Device::cuda(1)), DeviceFault);
  cudaGetDevice(&current);
  EXPECT_EQ(current, 0);
  EXPECT_TRUE(
      fails_with<DeviceUnavailable>([&] { run({.devices = 2}, Device::cuda(2)); }, {"cuda:1"}));
}

TEST_F(GpuFailure, WorkOnAnotherGpuMakesNoContextOnTheFirst) {
  run({.devices = 2}, Device::cuda(1));
  std::vector<std::int32_t> labels(x.rows());
  Predictor(expected.model, {.device = Device::cuda(1)}).predict(x.view(), labels);
  EXPECT_EQ(sim::counters().contexts, 1);
}

TEST_F(GpuFailure, ASmallJobOnTheHostDoesNotWakeTheGpu) {
  EXPECT_FALSE(ended_on_gpu(fit(x.view(), options)));
  EXPECT_EQ(sim::counters().contexts, 0);
  EXPECT_EQ(plan_fit(Shape{.rows = 1'000'000, .features = 128}, {.k = 1000}).device.kind,
            Device::Kind::cuda);
}

TEST_F(GpuFailure, AProbeRunsOnceInAProcess) {
  run({}, Device::cuda());
  const std::int64_t with_probe = sim::counters().launches;
  sim::zero_counters();
  fit(x.view(), on(Device::cuda(), options));
  const std::int64_t without = sim::counters().launches;
  EXPECT_LT(without, with_probe);
  fit(x.view(), on(Device::cuda(), options));
  EXPECT_EQ(sim::counters().launches, 2 * without);
}

TEST_F(GpuFailure, TheProbeReachesEveryKernelOfTheFit) {
  struct Stop {};
  struct StopsAtOnce final : Callback {
    void on_progress(const Progress& progress) override {
      if (progress.phase == Phase::seeding) throw Stop{};
    }
  } stopper;
  for (const auto& [method, features] : {std::pair{"fused", 9},
                                         {"fused", 200},
                                         {"fused-int8", 40},
                                         {"fused-prefix", 40},
                                         {"cublas", 9},
                                         {"cublas-int8", 9},
                                         {"direct", 9},
                                         {"boxes", 2}}) {
    x = blobs(400, features);
    const detail::Tuning tuning{.method = method, .centroid_tile = 64};
    options = on(Device::cuda(), {.k = 130, .max_iter = 3, .callbacks = {&stopper}});
    start({});
    EXPECT_THROW(detail::fit(x.view(), options, tuning), Stop);
    const std::set<const void*> probed = sim::launched_kernels();
    options.callbacks = {};
    detail::fit(x.view(), options, tuning);
    EXPECT_EQ(sim::launched_kernels().size(), probed.size()) << method << ", " << features;
  }
}

TEST_F(GpuFailure, ThreadsThatReadRowsMakeNoContextOnAnotherGpu) {
  start({.devices = 2});
  cudaSetDevice(1);
  {
    CallerMemory caller;
    const std::vector<float> values(6 << 20, 1);
    const DeviceMatrixView<float> view{caller.upload(values), 6 << 10, 1024, 1024, 1,
                                       caller.stream()};
    fit(view, {.k = 1, .max_iter = 0, .execution = {.device = Device::cpu(), .threads = 3}});
  }
  EXPECT_EQ(sim::counters().contexts, 1);
  cudaSetDevice(0);
}

TEST_F(GpuFailure, TheHostDoesNotWaitForEachScoreTile) {
  x = blobs(1000, 9);
  options = {.k = 200, .init = Init::random, .max_iter = 3};
  expected = fit(x.view(), on(Device::cpu(), options));
  run({}, Device::cuda(), "cublas");
  const sim::Counters large_tiles = sim::counters();
  run({.l2_bytes = 1024}, Device::cuda(), "cublas");
  EXPECT_GT(sim::counters().gemms, 4 * large_tiles.gemms);
  EXPECT_EQ(sim::counters().synchronisations, large_tiles.synchronisations);
}

TEST_F(GpuFailure, APredictorAllocatesNothing) {
  Predictor predictor(expected.model, {.device = Device::cuda(), .device_memory = mib});
  const sim::Counters before = sim::counters();
  std::vector<std::int32_t> labels(x.rows());
  predictor.predict(x.view(), labels);
  EXPECT_GT(sim::counters().launches, before.launches);
  EXPECT_EQ(sim::counters().allocations, before.allocations);
  EXPECT_EQ(sim::counters().pinned_allocations, before.pinned_allocations);
}

}  // namespace
}  // namespace tilemeans::gpu_testing
