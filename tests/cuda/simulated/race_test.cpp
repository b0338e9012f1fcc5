// The race between methods, with a clock that makes each of them the fastest in turn.

#include <algorithm>

#include "src/api/tuned.hpp"
#include "tests/cuda/gpu_test.hpp"
#include "tests/sim/control.hpp"

namespace tilemeans::gpu_testing {
namespace {

/// Seconds for a billion pairs.
struct Prices {
  double bytes = 1;
  double halves = 1;
  double gemm = 0;  ///< On top of those.
} prices;

double seconds_for(const sim::Counters& counts) {
  return 1e-9 * (prices.bytes * static_cast<double>(counts.byte_pairs) +
                 prices.halves * static_cast<double>(counts.half_pairs) +
                 prices.gemm * static_cast<double>(counts.gemm_pairs));
}

class GpuRace : public GpuTest {
 protected:
  Result race(Prices set, sim::Machine machine = {}) {
    prices = set;
    machine.seconds_for = seconds_for;
    sim::reset(machine);
    Result result = detail::fit(x.view(), on(Device::cuda(), options), tuning);
    EXPECT_TRUE(same_bytes(result, fit(x.view(), on(Device::cpu(), options))));
    return result;
  }

  static std::vector<std::string> finishers(const Result& result) {
    std::vector<std::string> names;
    names.reserve(result.report.race.size());
    for (const MethodRate& rate : result.report.race) names.push_back(rate.method);
    return names;
  }

  const Table<float> x = blobs(1024, 36);
  Options options{.k = 64, .initial_centroids = x.head(64), .max_iter = 3, .tol = 0};
  detail::Tuning tuning{.no_pruning = true, .races_any_job = true};
};

TEST_F(GpuRace, TheFastestWinsAndDoesTheRest) {
  constexpr std::int64_t pass = 1024 * 64;
  struct Case {
    Prices prices;
    const char* winner;
    bool by_bytes, by_cublas;
  };
  for (const Case& test : {Case{{2, 8, 4}, "fused-int8", true, false},
                           {{8, 2, 4}, "fused", false, false},
                           {{4, 8, -2}, "cublas-int8", true, true},
                           {{8, 4, -2}, "cublas", false, true}}) {
    const Report report = race(test.prices).report;
    ASSERT_EQ(report.race.size(), 5);
    EXPECT_EQ(report.race.front().method, test.winner);
    EXPECT_NEAR(report.race.front().pairs_per_second, 0.5e9, 1e6);
    EXPECT_TRUE(std::ranges::is_sorted(report.race, std::greater{}, &MethodRate::pairs_per_second));
    // Of four passes, the lap and the probes are under two.
    const sim::Counters counts = sim::counters();
    EXPECT_LT(test.by_bytes ? counts.half_pairs : counts.byte_pairs, 2 * pass) << test.winner;
    EXPECT_EQ(counts.gemm_pairs > 3 * pass, test.by_cublas) << test.winner;
  }
}

TEST_F(GpuRace, MethodsShareOneHistoryAndAnyChunks) {
  tuning = {.row_tile = 300, .centroid_tile = 64, .races_any_job = true, .most_rivals = 2};
  options = {.k = 130, .max_iter = 5, .tol = 0};
  EXPECT_EQ(finishers(race({8, 4, -2})).size(), 5);
  options.algorithm = Algorithm::minibatch;
  options.batch_size = 256;
  options.max_iter = 2;
  EXPECT_EQ(finishers(race({2, 8, 4})).size(), 5);
}

TEST_F(GpuRace, RunsAgainWhenTheUndecidedShareShifts) {
  struct ChangePrices final : Callback {
    Verdict on_iteration(const Iteration& iteration) override {
      if (iteration.iteration == 1) prices = {8, 2, 4};
      return Verdict::proceed;
    }
  };
  const auto winner_after = [&](int iterations) {
    ChangePrices change;
    options.callbacks = {&change};
    options.max_iter = iterations;
    prices = {2, 8, 4};
    sim::reset({.seconds_for = seconds_for});
    return finishers(detail::fit(x.view(), on(Device::cuda(), options), tuning)).at(0);
  };
  EXPECT_EQ(winner_after(6), "fused-int8") << "without pruning, the share stays about the same";
  // Pruning closes more and more rows before any screen sees them.
  tuning.no_pruning = false;
  EXPECT_EQ(winner_after(100), "fused");
}

TEST_F(GpuRace, GoesOnQuietlyWithoutCublas) {
  for (const sim::Machine& machine :
       {sim::Machine{.cublas_missing = true}, {.cublas_start_failures = 100}}) {
    const Result result = race({2, 8, 4}, machine);
    EXPECT_EQ(finishers(result), (std::vector<std::string>{"fused-int8", "fused-prefix", "fused"}));
    EXPECT_TRUE(result.report.warnings.empty());
    EXPECT_TRUE(result.report.fallbacks.empty());
  }
}

TEST_F(GpuRace, LeavesOutAContenderThatFailsItsProbe) {
  const Result result = race({8, 4, -2}, {.wrong_gemm = true});
  EXPECT_EQ(finishers(result).size(), 3);
  EXPECT_EQ(result.report.warnings.size(), 2);
}

TEST_F(GpuRace, ANamedMethodRunsAlone) {
  options.execution.gpu_method = "cublas-int8";
  const Report named = race({8, 2, 4}).report;
  EXPECT_EQ(named.plan.method, "cublas-int8");
  EXPECT_TRUE(named.race.empty());
  EXPECT_TRUE(named.warnings.empty());

  options.execution.gpu_method = "boxes";
  const Report unsuited = race({8, 2, 4}).report;
  ASSERT_EQ(unsuited.warnings.size(), 1);
  EXPECT_TRUE(unsuited.warnings[0].starts_with("the GPU method boxes cannot run"));

  options.execution.gpu_method = "int4";
  EXPECT_THROW(race({}), InvalidArgument);
}

}  // namespace
}  // namespace tilemeans::gpu_testing
