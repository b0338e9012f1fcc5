// One card stands for several, so that hardware too runs shares side by side on their threads.

#include "src/api/tuned.hpp"
#include "tests/cuda/gpu_test.hpp"
#include "tests/sim/simulated.hpp"
#include "tests/support/methods.hpp"

namespace tilemeans::gpu_testing {
namespace {

using Shares = GpuTest;

TEST_F(Shares, GiveTheCpusBytesByEveryMethod) {
  const Table<float> x = blobs(simulated ? 150 : 40'000, 12);
  for (const testing::Method& method : testing::every_method(simulated ? 3 : 300)) {
    Options shared = method.options;
    shared.execution = {.devices = {Device::cuda(0)}};
    const Result result = detail::fit(x.view(), shared, {.shares_per_gpu = 3});
    EXPECT_TRUE(testing::same_fit(result, fit(x.view(), method.options))) << method.name;
    EXPECT_EQ(result.report.plan.shares.size(), 3U);
  }
}

}  // namespace
}  // namespace tilemeans::gpu_testing
