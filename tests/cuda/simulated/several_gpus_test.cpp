// GPUs that share a call give the CPU's bytes, whatever their sizes and whichever of them fails.

#include <algorithm>
#include <set>

#include <tilemeans/tilemeans.hpp>

#include "tests/cuda/gpu_test.hpp"
#include "tests/sim/control.hpp"
#include "tests/support/compressed.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"

namespace tilemeans::gpu_testing {
namespace {

using testing::fails_with;
using testing::same_fit;

constexpr std::int64_t mebibyte = 1 << 20;

struct Listener final : Callback {
  Verdict on_iteration(const Iteration& iteration) override {
    heard.emplace_back(iteration.iteration, iteration.inertia);
    return Verdict::proceed;
  }

  std::vector<std::pair<int, double>> heard;
};

class SeveralGpus : public GpuTest {
 protected:
  static sim::Machine unequal(int devices) {
    return {.devices = devices, .memory_bytes = 8 * mebibyte, .more_bytes_each = 8 * mebibyte};
  }

  static Execution all_of(const sim::Machine& machine) {
    EXPECT_EQ(sim::counters().live_objects, 0);
    sim::reset(machine);
    Execution execution{.gpu_method = "direct"};
    choose_devices("cuda:all", execution);
    return execution;
  }

  Result run(const sim::Machine& machine) {
    Options own = options;
    own.execution = all_of(machine);
    return fit(x.input(), own);
  }

  Result on_cpu() const { return fit(x.input(), on(Device::cpu(), options)); }

  testing::Table x = testing::blobs(240, 6, 9, 3);
  Options options{.k = 4, .n_init = 1, .max_iter = 3, .tol = 0};
};

TEST_F(SeveralGpus, ShareRowsByFreeMemory) {
  const Result expected = on_cpu();
  const std::vector<std::vector<std::int64_t>> shares{
      {}, {80, 160}, {40, 80, 120}, {24, 48, 72, 96}};
  for (int devices = 1; devices <= 4; ++devices) {
    const Result result = run(unequal(devices));
    EXPECT_TRUE(same_fit(result, expected)) << devices;
    std::vector<std::int64_t> rows(result.report.plan.shares.size());
    std::ranges::transform(result.report.plan.shares, rows.begin(), &GpuShare::rows);
    EXPECT_EQ(rows, shares[devices - 1]);
    EXPECT_EQ(sim::counters().contexts, devices);
  }
}

TEST_F(SeveralGpus, EveryMethodGivesTheCpusBytes) {
  std::vector<double> weights(x.rows());
  for (std::size_t row = 0; row < weights.size(); ++row) weights[row] = 0.5 * double(row % 4);
  const testing::Table weighted(x.values, x.features, DataType::float64, weights);
  testing::TableSource source(weighted);
  for (const testing::Method& method : testing::every_method(4)) {
    for (const Input& input : {x.input(), Input(source)}) {
      const Result expected = fit(input, on(Device::cpu(), method.options));
      Options shared = method.options;
      shared.execution = all_of(unequal(3));
      EXPECT_TRUE(same_fit(fit(input, shared), expected)) << method.name;
    }
  }
}

TEST_F(SeveralGpus, TakeSparseRows) {
  for (const std::int64_t features : {20, 5000}) {
    const testing::Compressed rows(testing::with_weights(testing::texts(30, features, 1)));
    const Execution cpu{.device = Device::cpu()};
    Options own{.k = 2, .init = Init::random, .max_iter = 1, .execution = cpu};
    const Result expected = fit(rows.input(), own);
    own.execution = all_of(unequal(2));
    const Result result = fit(rows.input(), own);
    EXPECT_TRUE(same_fit(result, expected)) << features;
    EXPECT_EQ(result.report.plan.shares.size(), 2U);
    EXPECT_EQ(result.model.transform(rows.input(), own.execution),
              result.model.transform(rows.input(), cpu));
  }
}

TEST_F(SeveralGpus, TakeBatchesWithFewerRowsThanThereAreGpus) {
  x = x.first_rows(21);
  options = {.k = 2, .max_iter = 1, .algorithm = Algorithm::minibatch, .batch_size = 2};
  EXPECT_TRUE(same_fit(run(unequal(4)), on_cpu()));
}

TEST_F(SeveralGpus, KeepSizeLimitsAndServeAModel) {
  options.size_min = options.size_max = 60;
  const Result expected = on_cpu();
  EXPECT_TRUE(same_fit(run(unequal(3)), expected));
  const Model& model = expected.model;
  const Execution cpu{.device = Device::cpu()};
  const Execution all = all_of(unequal(3));
  EXPECT_EQ(model.predict(x.input(), all), model.predict(x.input(), cpu));
  EXPECT_EQ(model.score(x.input(), all), model.score(x.input(), cpu));
  EXPECT_EQ(model.nearest(x.input(), 2, all).labels, model.nearest(x.input(), 2, cpu).labels);
  EXPECT_EQ(model.transform(x.input(), all), model.transform(x.input(), cpu));
}

TEST_F(SeveralGpus, OneThatDiesHandsItsRowsOn) {
  Listener unhurt;
  options.callbacks = {&unhurt};
  const Result expected = on_cpu();
  for (int devices = 2; devices <= 4; ++devices) {
    options.callbacks = {};
    sim::Machine machine = unequal(devices);
    run(machine);
    const std::int64_t launches = sim::counters().launches;
    for (std::int64_t nth = launches - devices; nth > 0; nth -= launches / 6) {
      SCOPED_TRACE(std::to_string(devices) + " GPUs, launch " + std::to_string(nth));
      Listener listener;
      options.callbacks = {&listener};
      machine.fault_at_launch = nth;
      const Result result = run(machine);
      ASSERT_TRUE(same_fit(result, expected));
      EXPECT_EQ(listener.heard, unhurt.heard);
      EXPECT_EQ(std::ssize(result.report.plan.shares), devices - 1);
      ASSERT_EQ(result.report.fallbacks.size(), 1U);
      EXPECT_EQ(result.report.fallbacks[0].cause, ErrorKind::device_fault);
    }
  }
}

TEST_F(SeveralGpus, TheLastOneToDieEndsTheCall) {
  struct Killer final : Callback {
    void on_fallback(const Fallback& /*fallback*/) override {
      sim::Machine machine = sim::machine();
      machine.fault_at_launch = sim::counters().launches + 1;
      sim::change(machine);
    }
  } killer;
  options.callbacks = {&killer};
  sim::Machine machine = unequal(3);
  machine.fault_at_launch = 1;
  EXPECT_THROW(run(machine), DeviceFault);
}

TEST_F(SeveralGpus, SurviveEachFailedAllocation) {
  const Result expected = on_cpu();
  sim::Machine machine = unequal(3);
  for (machine.fail_allocation = 1; machine.fail_allocation <= 3; ++machine.fail_allocation) {
    const Result result = run(machine);
    EXPECT_TRUE(same_fit(result, expected));
    EXPECT_EQ(result.report.fallbacks.size(), 1U);
  }
  machine.fail_allocations_from = 1;
  EXPECT_THROW(run(machine), OutOfMemory);
}

TEST_F(SeveralGpus, LeaveOutOneThatIsFullOrDoesNotStart) {
  const Result expected = on_cpu();
  for (const sim::Machine& machine :
       {sim::Machine{.devices = 3, .memory_bytes = 1024, .more_bytes_each = 8 * mebibyte},
        sim::Machine{.devices = 3, .context_failures = 3}}) {
    const Result result = run(machine);
    EXPECT_TRUE(same_fit(result, expected));
    ASSERT_EQ(result.report.plan.shares.size(), 2U);
    EXPECT_EQ(result.report.plan.shares[0].device, Device::cuda(1));
  }
}

TEST_F(SeveralGpus, LeaveOutOneThatAnswersNoQuestions) {
  const Result result = run({.devices = 2, .lost_device = 1});
  EXPECT_TRUE(same_fit(result, on_cpu()));
  EXPECT_EQ(result.report.plan.device, Device::cuda(0));
  EXPECT_TRUE(result.report.warnings.at(0).find("GPU 1") != std::string::npos);
}

TEST_F(SeveralGpus, WriteLabelsToOneThatHasNoShare) {
  const Result expected = on_cpu();
  options.execution = all_of(unequal(2));
  options.execution.host_memory = plan_fit(x.input(), options).minimum_host_bytes;
  CallerMemory memory;
  std::int32_t* const labels = memory.upload(std::vector<std::int32_t>(x.rows()));
  options.device_labels = {labels, x.rows(), memory.stream()};
  EXPECT_EQ(fit(x.input(), options).report.plan.device, Device::cuda(1));
  EXPECT_EQ(memory.download(labels, x.rows()), expected.labels);
}

TEST_F(SeveralGpus, TheDeathOfTheOneThatTakesTheLabelsEndsTheCall) {
  sim::Machine machine = unequal(3);
  machine.fault_at_launch = 1;
  options.execution = all_of(machine);
  CallerMemory memory;
  options.device_labels = {memory.upload(std::vector<std::int32_t>(x.rows())), x.rows(),
                           memory.stream()};
  EXPECT_TRUE(fails_with<DeviceFault>([&] { fit(x.input(), options); }, {"GPU 0"}));
}

TEST_F(SeveralGpus, KeepToAnyHostBudgetFromTheMinimumUp) {
  const Result expected = on_cpu();
  options.execution = all_of(unequal(4));
  const Plan roomy = plan_fit(x.input(), options);
  std::set<std::size_t> counts;
  for (std::int64_t budget = roomy.minimum_host_bytes; !counts.contains(4); budget += budget / 2) {
    options.execution.host_memory = budget;
    const Result result = fit(x.input(), options);
    EXPECT_TRUE(same_fit(result, expected));
    ASSERT_LE(result.report.peak_host_bytes, budget);
    counts.insert(result.report.plan.shares.size());
  }
  EXPECT_TRUE(counts.contains(1));
}

TEST_F(SeveralGpus, RowsOnAGpuAreWorkedOnThere) {
  const Result expected = on_cpu();
  options.execution = all_of(unequal(3));
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  CallerMemory memory;
  const float* const rows = memory.upload(std::vector<float>(x.values.begin(), x.values.end()));
  const DeviceMatrixView<float> view{rows, x.rows(), x.features, x.features, 1, memory.stream()};
  const Result result = fit(view, options);
  EXPECT_TRUE(same_fit(result, expected));
  EXPECT_EQ(result.report.plan.device, Device::cuda(1));

  choose_devices("cuda:0,2", options.execution);
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { fit(view, options); }, {"on GPU 1", "listed"}));
}

TEST_F(SeveralGpus, BadListsAreNamed) {
  sim::reset({.devices = 2});
  const auto fit_on = [&](const char* text) {
    return [=, this] {
      choose_devices(text, options.execution);
      fit(x.input(), options);
    };
  };
  EXPECT_TRUE(fails_with<InvalidArgument>(fit_on("cuda:1,1"), {"cuda:1 is listed twice"}));
  EXPECT_TRUE(fails_with<DeviceUnavailable>(fit_on("cuda:0,2"), {"there is no GPU 2"}));
  for (const char* text : {"cuda:0,", "cuda:,1", "cuda:0,all", "cpu,cuda:0", "cuda:0, 1"})
    EXPECT_TRUE(fails_with<InvalidArgument>(fit_on(text), {text, "cuda:all"}));
  options.execution = {.devices = {Device::cpu()}};
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { fit(x.input(), options); }, {"GPUs by number"}));
}

}  // namespace
}  // namespace tilemeans::gpu_testing
