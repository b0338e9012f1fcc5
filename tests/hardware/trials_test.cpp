// Failures brought about for real, where other tests inject them. They fill the card or kill the
// context, so on hardware they wait for TILEMEANS_OWN_GPU=1, which tools/gpu-check sets.

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <optional>
#include <random>
#include <tilemeans/tilemeans.hpp>

#include "kernels/cuda/kernels.hpp"
#include "src/api/tuned.hpp"
#include "tests/sim/simulated.hpp"

namespace tilemeans {
namespace {

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

// tools/gpu-check copies the lines that start with "device:" into its report.
TEST(Devices, EveryKernelPathPassesItsProbe) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  std::printf("device: CUDA driver %d.%d sees %d GPUs\n", driver / 1000, driver % 1000 / 10,
              gpu_count());
  std::fflush(stdout);
  const std::vector<DeviceInfo> all = devices();
  for (const DeviceInfo& info : all) {
    std::printf("device: %s: %s%s\n", to_string(info.device).c_str(), info.name.c_str(),
                info.problem.c_str());
  }
  if (gpu_count() == 0) GTEST_SKIP() << "needs a GPU";
  const DeviceInfo& gpu = all.at(1);
  EXPECT_EQ(gpu.problem, "");
  EXPECT_FALSE(gpu.paths.empty());
  for (const KernelPath& path : gpu.paths) EXPECT_EQ(path.problem, "") << path.name;
}

std::size_t free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  return free;
}

/// Holds all of the card's free memory but `spare` bytes.
class Hog {
 public:
  explicit Hog(std::size_t spare) {
    for (std::size_t piece = std::size_t{1} << 36; piece >= 1 << 16; piece /= 2) {
      void* block = nullptr;
      while (free_bytes() >= spare + piece && cudaMalloc(&block, piece) == cudaSuccess) {
        blocks_.push_back(block);
      }
    }
    cudaGetLastError();
  }
  Hog(const Hog&) = delete;
  Hog& operator=(const Hog&) = delete;
  ~Hog() {
    for (void* block : blocks_) cudaFree(block);
  }

 private:
  std::vector<void*> blocks_;
};

class AfterFirstIteration : public Callback {
 public:
  explicit AfterFirstIteration(std::function<void()> action) : action_(std::move(action)) {}

  Verdict on_iteration(const Iteration& iteration) override {
    if (iteration.iteration == 1) action_();
    return Verdict::proceed;
  }

 private:
  std::function<void()> action_;
};

class Trial : public testing::Test {
 protected:
  static constexpr std::int64_t rows = simulated ? 300 : 500'000;
  static constexpr std::int64_t features = simulated ? 20 : 64;

  void SetUp() override {
#ifdef TILEMEANS_SIMULATED
    sim::reset({.memory_bytes = 24 << 20});
#endif
    if (gpu_count() == 0 || (!simulated && std::getenv("TILEMEANS_OWN_GPU") == nullptr)) {
      GTEST_SKIP() << "needs a GPU to itself, and TILEMEANS_OWN_GPU=1";
    }
    std::mt19937 random(1);
    values_.resize(rows * features);
    for (float& value : values_) value = static_cast<float>(random() % 100'000) / 1000;
    expected_.emplace(fit_on(Device::cpu()));
  }

  Result fit_on(Device device, std::vector<Callback*> callbacks = {}) const {
    return detail::fit(MatrixView<float>{values_.data(), rows, features},
                       {.k = simulated ? 10 : 256,
                        .init = Init::random,
                        .max_iter = 3,
                        .tol = 0,
                        .callbacks = std::move(callbacks),
                        .execution = {.device = device}},
                       {.gpu_for_small_jobs = true});
  }

  void expect_the_cpus_bytes(const Result& result) const {
    ASSERT_TRUE(expected_.has_value());
    EXPECT_TRUE(result.labels == expected_->labels);
    EXPECT_TRUE(std::ranges::equal(result.model.centroids(), expected_->model.centroids()));
    EXPECT_EQ(result.inertia, expected_->inertia);
  }

 private:
  std::vector<float> values_;
  std::optional<Result> expected_;
};

using FullCard = Trial;
using DeadContext = Trial;

// Fullest first, while kernels and cuBLAS are still to be loaded.
TEST_F(FullCard, AFitFinishesInWhateverIsLeft) {
  for (const std::size_t mebibytes : {0, 8, 64, 256, 1024}) {
    SCOPED_TRACE(mebibytes);
    const Hog hog(mebibytes << 20);
    const Result result = fit_on({});
    expect_the_cpus_bytes(result);
    const Plan& plan = result.report.plan;
    std::printf("with %zu MiB free: %s, %s, %s, %zu fallbacks\n", free_bytes() >> 20,
                to_string(plan.device).c_str(), std::string(to_string(plan.rung)).c_str(),
                plan.method.c_str(), result.report.fallbacks.size());
    try {
      expect_the_cpus_bytes(fit_on(Device::cuda()));
    } catch (const OutOfMemory& error) {
      EXPECT_EQ(error.kind(), ErrorKind::device_out_of_memory);
      EXPECT_LT(mebibytes, 1024U) << error.what();
    }
  }
}

TEST_F(FullCard, AFitSurvivesANeighbourThatTakesTheRest) {
  std::optional<Hog> hog;
  AfterFirstIteration neighbour([&] { hog.emplace(0); });
  expect_the_cpus_bytes(fit_on({}, {&neighbour}));
  EXPECT_TRUE(hog.has_value());
}

TEST_F(FullCard, RepeatedFitsGiveAllMemoryBack) {
  fit_on(Device::cuda());
  const std::size_t before = free_bytes();
  for (int i = 0; i < (simulated ? 1 : 20); ++i) fit_on(Device::cuda());
  EXPECT_GE(free_bytes(), before);
}

/// Has a kernel write through a null pointer, which the context does not survive.
void kill_context() {
#ifdef TILEMEANS_SIMULATED
  sim::Machine machine = sim::machine();
  machine.fault_at_launch = sim::counters().launches + 1;
  sim::change(machine);
#endif
  ASSERT_EQ(detail::set_infinite(nullptr, 1, nullptr), cudaSuccess);
  EXPECT_EQ(classify_error(cudaGetErrorString(cudaDeviceSynchronize())), ErrorKind::device_fault);
}

TEST_F(DeadContext, AFitMovesToTheCpuOrThrows) {
  AfterFirstIteration fault(kill_context);
  const Result result = fit_on({}, {&fault});
  expect_the_cpus_bytes(result);
  ASSERT_FALSE(result.report.fallbacks.empty());
  EXPECT_EQ(result.report.fallbacks.back().cause, ErrorKind::device_fault);
  EXPECT_EQ(result.report.plan.device, Device::cpu());
  EXPECT_THROW(fit_on(Device::cuda()), DeviceFault);
}

}  // namespace
}  // namespace tilemeans
