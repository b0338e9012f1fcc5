#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include "src/base/system/descriptor.hpp"
#include "tests/support/child_process.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/small_fit.hpp"

namespace tilemeans::testing {
namespace {

using Action = Steering::Action;

/// A monitor that other threads operate.
class RemoteControl {
 public:
  Monitor monitor() {
    const auto on_sample = [this](const ResourceSample& sample) {
      const std::scoped_lock lock(mutex_);
      latest_ = sample;
      ++samples_;
      sampled_.notify_all();
      return answer_;
    };
    return {on_sample, std::chrono::milliseconds(1)};
  }

  void answer(const Steering& steering) {
    const std::scoped_lock lock(mutex_);
    answer_ = steering;
  }

  /// Waits for a sample begun after this call. By then the fit can see the current answer.
  ResourceSample fresh_sample() {
    std::unique_lock lock(mutex_);
    sampled_.wait(lock, [this, wanted = samples_ + 2] { return samples_ >= wanted; });
    return latest_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable sampled_;
  Steering answer_;
  ResourceSample latest_;
  int samples_ = 0;
};

class Steer : public ::testing::Test, public SmallFit {
 protected:
  Steer() : SmallFit(2000) {
    options.max_iter = 6;
    options.execution.threads = 3;
    options.execution.spill_directory = folder.path();
  }

  /// Runs the fit under the remote control, with `action` in its second iteration's callback.
  Result run_with(const std::function<void()>& action) {
    EachIteration callback([&](const Iteration& iteration) {
      iterations = iteration.iteration;
      if (iteration.iteration == 2) action();
    });
    Options watched = options;
    watched.callbacks = {&callback};
    watched.execution.monitor = remote.monitor();
    return fit(x, watched);
  }

  /// Returns once the fit, on another thread, has been told to pause after its second iteration.
  std::future<Result> start_and_pause() {
    std::future<Result> result = std::async(std::launch::async, [this] {
      return run_with([this] {
        remote.answer({Action::pause});
        told.set_value(remote.fresh_sample());
      });
    });
    when_told = told.get_future().get();
    return result;
  }

  ScratchFolder folder;
  RemoteControl remote;
  std::atomic<int> iterations{0};
  std::promise<ResourceSample> told;
  ResourceSample when_told;
};

TEST_F(Steer, MonitorTellsWhoHoldsTheMemory) {
  constexpr std::int64_t step = 96 << 20;
  const auto take_memory = [] {
    return mmap(nullptr, step, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                -1, 0);
  };
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const detail::Descriptor ours(ends[0]);
  const detail::Descriptor theirs(ends[1]);
  char byte = 0;
  const ChildProcess neighbour([&] {
    while (read(theirs.number(), &byte, 1) == 1) {
      take_memory();
      theirs.append(1, &byte);
    }
    return 0;
  });

  // Who is blamed for half a step or more, as {fit, process, others}.
  const auto blame = [&](const std::function<void()>& allocate) {
    const MemoryUse before = remote.fresh_sample().host;
    allocate();
    const MemoryUse after = remote.fresh_sample().host;
    return std::array{after.fit_bytes != before.fit_bytes,
                      after.process_bytes.value() - before.process_bytes.value() > step / 2,
                      after.others_bytes.value() - before.others_bytes.value() > step / 2};
  };
  // Other programs come and go, and the kernel's count lags, so a quiet moment is needed.
  const auto is_blamed = [&](std::array<bool, 3> culprit, const std::function<void()>& allocate) {
    for (int attempt = 0; attempt < 16; ++attempt) {
      if (blame(allocate) == culprit) return true;
    }
    return false;
  };
  std::int64_t fit_bytes = 0;
  const Result result = run_with([&] {
    fit_bytes = remote.fresh_sample().host.fit_bytes;
    EXPECT_TRUE(is_blamed({false, false, true}, [&] {
      ours.append(1, &byte);
      ASSERT_EQ(read(ours.number(), &byte, 1), 1);
    }));
    std::vector<void*> blocks;
    EXPECT_TRUE(is_blamed({false, true, false}, [&] { blocks.push_back(take_memory()); }));
    for (void* block : blocks) munmap(block, step);
  });
  EXPECT_GT(fit_bytes, 0);
  EXPECT_LE(fit_bytes, result.report.peak_host_bytes);
}

TEST_F(Steer, PauseHoldsTheFitAndChangesNoByte) {
  const Result expected = run();
  std::future<Result> result = start_and_pause();
  for (int sample = 0; sample < 25; ++sample) EXPECT_TRUE(remote.fresh_sample().paused);
  EXPECT_EQ(iterations, 2);
  remote.answer({});
  EXPECT_TRUE(same_bytes(result.get(), expected));
}

TEST_F(Steer, PauseGivesBackAllDeviceMemory) {
  if (!has_usable_gpu()) GTEST_SKIP() << "no GPU";
  const Result expected = run();
  options.execution.device = Device::cuda();
  std::future<Result> result = start_and_pause();
  EXPECT_GT(when_told.device.fit_bytes, 0);
  while (remote.fresh_sample().device.fit_bytes > 0) {
  }
  EXPECT_EQ(iterations, 2);
  remote.answer({});
  const Result resumed = result.get();
  EXPECT_TRUE(same_bytes(resumed, expected));
  EXPECT_EQ(resumed.report.plan.device.kind, Device::Kind::cuda);
}

TEST_F(Steer, CancelEndsAPausedFitAndLeavesACheckpoint) {
  const Result expected = run();
  options.checkpoint = {.directory = folder / "run", .resume = true};
  std::future<Result> result = start_and_pause();
  remote.answer({Action::cancel});
  EXPECT_TRUE(fails_with<Cancelled>([&] { result.get(); }, {"monitor"}));
  EXPECT_EQ(iterations, 2);

  int first_iteration = 0;
  EachIteration note_first([&](const Iteration& iteration) {
    if (first_iteration == 0) first_iteration = iteration.iteration;
  });
  options.callbacks = {&note_first};
  EXPECT_TRUE(same_bytes(run(), expected));
  EXPECT_EQ(first_iteration, 3);
}

TEST_F(Steer, LoweredHostBudgetIsKeptAndChangesNoByte) {
  const Result expected = run();
  const std::int64_t budget = expected.report.plan.minimum_host_bytes;
  std::int64_t held_later = 0;
  EachIteration callback([&](const Iteration& iteration) {
    if (iteration.iteration == 2) remote.answer({.host_memory = budget});
    const std::int64_t held = remote.fresh_sample().host.fit_bytes;
    if (iteration.iteration == 2) {
      EXPECT_GT(held, budget);
    }
    if (iteration.iteration > 2) held_later = std::max(held_later, held);
  });
  options.callbacks = {&callback};
  options.execution.monitor = remote.monitor();
  const Result result = run();
  EXPECT_TRUE(same_bytes(result, expected));
  EXPECT_LE(held_later, budget);
  ASSERT_EQ(result.report.fallbacks.size(), 1);
  EXPECT_TRUE(mentions(result.report.fallbacks[0].message, {"monitor"}));
  EXPECT_LE(result.report.fallbacks[0].after.peak_host_bytes, budget);
}

TEST_F(Steer, LoweredDeviceBudgetIsKeptAndChangesNoByte) {
  if (!has_usable_gpu()) GTEST_SKIP() << "no GPU";
  options.execution.device = Device::cuda();
  const Result expected = run();
  const Plan& roomy = expected.report.plan;
  const std::int64_t budget = (roomy.minimum_device_bytes + roomy.peak_device_bytes) / 2;
  const Result result = run_with([&] {
    remote.answer({.device_memory = budget});
    EXPECT_GT(remote.fresh_sample().device.fit_bytes, budget);
  });
  EXPECT_TRUE(same_bytes(result, expected));
  EXPECT_LE(result.report.plan.peak_device_bytes, budget);
  EXPECT_EQ(result.report.fallbacks.size(), 1);
}

TEST_F(Steer, BudgetBelowTheMinimumDoesNotLoseTheFit) {
  const Result expected = run();
  const Result result = run_with([&] {
    remote.answer({.host_memory = 1});
    remote.fresh_sample();
  });
  EXPECT_TRUE(same_bytes(result, expected));
  EXPECT_EQ(result.report.plan.peak_host_bytes, expected.report.plan.minimum_host_bytes);
  options.execution.monitor = remote.monitor();  // Now it says so from the start.
  EXPECT_TRUE(same_bytes(run(), expected));
}

TEST_F(Steer, ReadyPolicyStopsEvenAShortCall) {
  const Model model = run().model;
  options.execution.monitor = {MemoryPolicy{.cancel_above_process = 1}};
  EXPECT_THROW(run(), Cancelled);
  EXPECT_THROW(model.predict(x, options.execution), Cancelled);
}

TEST_F(Steer, MonitorsExceptionReachesTheCaller) {
  options.execution.monitor.on_sample = [](const ResourceSample&) -> Steering {
    throw std::domain_error("the user's own");
  };
  EXPECT_THROW(run(), std::domain_error);
}

TEST_F(Steer, HeartbeatComesOnTheCallingThreadAndMayEndAnyCall) {
  const Result expected = run();
  int beats = 0;
  options.execution.heartbeat = [&, caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    ++beats;
  };
  EXPECT_TRUE(same_bytes(run(), expected));
  EXPECT_GT(beats, 0);

  options.execution.heartbeat = [] { throw std::domain_error("the user's own"); };
  EXPECT_THROW(run(), std::domain_error);
  EXPECT_THROW(expected.model.predict(x, options.execution), std::domain_error);
}

}  // namespace
}  // namespace tilemeans::testing
