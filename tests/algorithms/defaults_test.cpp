// What a fit chooses for itself, from its shape and options alone.

#include <algorithm>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "src/algorithms/fit_schedule.hpp"
#include "src/api/tuned.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/reference.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/small_fit.hpp"

namespace tilemeans::testing {
namespace {

using detail::FitSchedule;

Options on_cpu(Options options) {
  options.execution.device = Device::cpu();
  return options;
}

TEST(AutomaticAlgorithm, TakesBatchesOnlyForManyFeaturesCentroidsAndRows) {
  const auto choice = [](std::int64_t rows, std::int64_t features, Options options) {
    options.algorithm = Algorithm::automatic;
    return FitSchedule(options, rows, features).algorithm;
  };
  EXPECT_EQ(choice(100'000, 384, {.k = 4096}), Algorithm::minibatch);
  EXPECT_EQ(choice(10'000'000, 2, {.k = 4096}), Algorithm::lloyd);
  EXPECT_EQ(choice(10'000'000, 384, {.k = 10}), Algorithm::lloyd);
  EXPECT_EQ(choice(50'000, 128, {.k = 9000}), Algorithm::lloyd);
  EXPECT_EQ(choice(100'000, 384, {.k = 4096, .sample = 10'000}), Algorithm::lloyd);
  EXPECT_EQ(choice(1000, 2, {.k = 3, .batch_size = 100}), Algorithm::minibatch);
}

TEST(AutomaticAlgorithm, GivesTheBytesOfTheOneThatItNames) {
  const Table table = blobs(3000, 5, 9, 1);
  for (const std::int64_t batch_size : {0, 500}) {
    Options options = on_cpu({.k = 9, .algorithm = Algorithm::automatic, .batch_size = batch_size});
    const Result chosen = fit(table.input(), options);
    EXPECT_EQ(chosen.algorithm, batch_size == 0 ? Algorithm::lloyd : Algorithm::minibatch);
    options.algorithm = chosen.algorithm;
    EXPECT_TRUE(same_bytes(chosen, fit(table.input(), options)));
  }
}

TEST(AutomaticAlgorithm, IsSuggestedAfterALongFitThatItWouldHaveShortened) {
  const Table table = blobs(33'000, 128, 9, 2);
  const auto suggests = [&](std::int64_t k, Algorithm algorithm, double long_fit_seconds) {
    const Options options{.k = k, .init = Init::random, .max_iter = 0, .algorithm = algorithm};
    return detail::fit(table.input(), on_cpu(options), {.long_fit_seconds = long_fit_seconds})
        .report.suggests_automatic;
  };
  EXPECT_TRUE(suggests(1024, Algorithm::lloyd, 0));
  EXPECT_FALSE(suggests(1024, Algorithm::lloyd, HUGE_VAL));
  EXPECT_FALSE(suggests(1024, Algorithm::automatic, 0));
  EXPECT_FALSE(suggests(100, Algorithm::lloyd, 0));
}

TEST(AutomaticStarts, SearchOnlyASmallJobThatLeavesThemToTheLibrary) {
  const Table start = blobs(4, 4, 1, 1);
  EXPECT_TRUE(FitSchedule({.k = 4}, 150, 4).searches);
  for (const Options& options :
       {Options{.k = 4, .n_init = 1}, Options{.k = 4, .init = Init::kmeans_plus_plus},
        Options{.k = 4, .init = Init::random}, Options{.k = 4, .initial_centroids = start.input()},
        Options{.k = 4, .max_iter = 20}, Options{.k = 4, .algorithm = Algorithm::hierarchical}}) {
    const FitSchedule schedule(options, 150, 4);
    EXPECT_EQ(schedule.restarts, 1);
    EXPECT_FALSE(schedule.refines);
  }
  EXPECT_EQ(FitSchedule({.k = 4, .n_init = 3}, 150, 4).restarts, 3);
  EXPECT_FALSE(FitSchedule({.k = 4}, 100'000, 4).searches);
  EXPECT_FALSE(FitSchedule({.k = 100}, 2000, 100).searches);
}

TEST(AutomaticStarts, AreNeverWorseThanOneAndNeverBetterThanRefining) {
  const Table table = blobs(300, 3, 14, 3);
  int gains = 0;
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    const double searched = fit(table.input(), on_cpu({.k = 9, .seed = seed})).inertia;
    const double once = fit(table.input(), on_cpu({.k = 9, .n_init = 1, .seed = seed})).inertia;
    EXPECT_LE(searched, once);
    EXPECT_GE(searched, fit(table.input(), on_cpu({.k = 9, .seed = seed, .refine = true})).inertia);
    gains += searched < 0.99 * once ? 1 : 0;
  }
  EXPECT_GE(gains, 3);
}

TEST(AutomaticStarts, TellOfTheFirstAloneAndResumeToTheSameBytes) {
  const Table table = blobs(300, 3, 14, 3);
  const Result expected = fit(table.input(), on_cpu({.k = 9}));
  const ScratchFolder folder;
  Options options =
      on_cpu({.k = 9, .max_iter = 2, .checkpoint = {.directory = folder.path(), .resume = true}});
  int told = 0;
  EachIteration count([&](const Iteration& iteration) { told += 1 + iteration.restart; });
  options.callbacks = {&count};
  fit(table.input(), options);
  options.max_iter = 300;
  EXPECT_TRUE(same_bytes(fit(table.input(), options), expected));
  EXPECT_EQ(told, fit(table.input(), on_cpu({.k = 9, .n_init = 1})).iterations);
  options.max_iter = 299;
  EXPECT_TRUE(fails_with<BadInput>([&] { fit(table.input(), options); }, {"not lowered"}));
}

TEST(AutomaticStarts, GiveTheSameBytesInEveryWay) {
  const Table table = blobs(90, 3, 5, 3);
  const std::vector<Way> ways = every_way();
  const Result expected = fit_by(ways[0], table.input(), {.k = 2});
  for (const Way& way : ways)
    EXPECT_TRUE(same_bytes(fit_by(way, table.input(), {.k = 2}), expected)) << way.name;
}

/// It takes random seeds, 16 batches a pass and 4 to warm up.
Table for_warming_up() { return blobs(16'500, 64, 300, 4); }

TEST(WarmingUp, DoesMoreForOnePassThanASearchForSeedsWould) {
  const Table table = for_warming_up();
  Options options = on_cpu({.k = 300, .max_iter = 1, .algorithm = Algorithm::minibatch});
  ASSERT_EQ(FitSchedule(options, table.rows(), table.features).warm_up_batches, 4);
  const double warmed = fit(table.input(), options).inertia;
  options.init = Init::random;
  EXPECT_LT(warmed, 0.98 * fit(table.input(), options).inertia);
}

TEST(WarmingUp, ResumesFromEveryBatchWithTheSameBytes) {
  const Table table = for_warming_up();
  const Options options = on_cpu({.k = 20, .max_iter = 2, .algorithm = Algorithm::minibatch});
  const Result expected = fit(table.input(), options);

  /// Stops the fit at its nth read after the fit has started.
  struct Stopping : TableSource, Callback {
    using TableSource::TableSource;
    void on_start(const FitStart& /*start*/) override { limit = rows_read + allowed; }
    void read(std::int64_t first_row, std::int64_t count, void* values) override {
      if (rows_read > limit) stop.request_stop();
      TableSource::read(first_row, count, values);
    }
    std::int64_t allowed = 0;
    std::int64_t limit = INT64_MAX;
    std::stop_source stop;
  };
  for (std::int64_t batch = 2; batch < 7; ++batch) {
    const ScratchFolder folder;
    Stopping source(table);
    source.allowed = batch * table.rows();
    Options interrupted = options;
    interrupted.callbacks = {&source};
    interrupted.checkpoint = {.directory = folder.path(), .resume = true};
    interrupted.execution.stop = source.stop.get_token();
    EXPECT_THROW(fit(source, interrupted), Cancelled);
    interrupted.callbacks = {};
    interrupted.execution.stop = {};
    EXPECT_TRUE(same_bytes(fit(table.input(), interrupted), expected)) << batch;
  }
}

TEST(HeavyTails, CostBatchesAndHierarchiesLittle) {
  std::mt19937_64 random(5);
  std::vector<double> values(std::size_t{10'000} * 6);
  for (double& value : values) {
    double normal = -6;
    for (int i = 0; i < 12; ++i) normal += static_cast<double>(random() >> 11) * 0x1p-53;
    value = std::exp(2 * normal);
  }
  const Table table(values, 6, DataType::float64);
  const auto inertia = [&](Algorithm algorithm) {
    return fit(table.input(), on_cpu({.k = 200, .algorithm = algorithm})).inertia;
  };
  const double lloyd = inertia(Algorithm::lloyd);
  EXPECT_LT(inertia(Algorithm::minibatch), 1.05 * lloyd);
  EXPECT_LT(inertia(Algorithm::hierarchical), 1.25 * lloyd);
}

TEST(ScatteredOutliers, GetClustersOfTheirOwnInAHierarchy) {
  std::vector<double> values = blobs(8000, 6, 1, 6).values;
  for (std::size_t i = 0; i < std::size_t{6} * 40; ++i)
    values[i] = 500 * (values[i] - values[i + 600]);
  const Table table(values, 6);
  EXPECT_LT(fit(table.input(), on_cpu({.k = 200, .algorithm = Algorithm::hierarchical})).inertia,
            1.1 * fit(table.input(), on_cpu({.k = 200})).inertia);
}

}  // namespace
}  // namespace tilemeans::testing
