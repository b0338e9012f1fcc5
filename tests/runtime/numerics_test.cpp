// Small inputs on which other k-means libraries have gone wrong, on every back end and method.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>

#include <gtest/gtest.h>

#include "tests/support/datasets.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/reference.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tilemeans::testing {
namespace {

using Labels = std::vector<std::int32_t>;
using Values = std::vector<double>;

Values centroids_of(const Result& result) {
  return {result.model.centroids().begin(), result.model.centroids().end()};
}

Values sorted(Values values) {
  std::ranges::sort(values);
  return values;
}

class EveryWay : public ::testing::Test {
 protected:
  static void check(const Table& rows, const Options& options,
                    const std::function<void(const Result&)>& expect) {
    for (const Way& way : every_way()) {
      SCOPED_TRACE(way.name);
      expect(fit_by(way, rows.input(), options));
    }
  }
  static void check_from(const Table& rows, const Table& start,
                         const std::function<void(const Result&)>& expect, int max_iter = 300) {
    check(rows,
          {.k = start.rows(), .initial_centroids = start.input(), .max_iter = max_iter, .tol = 0},
          expect);
  }
};

TEST_F(EveryWay, LabelsSurviveCancellation) {
  const Table rows({1e6, 1e6 + 1, 1e6 + 10, 1e6 + 11, -1e6, -1e6 - 1, -1e6 - 10, -1e6 - 11});
  check_from(rows, Table({1e6 + 0.5, 1e6 + 10.5, -1e6 - 0.5, -1e6 - 10.5}),
             [](const Result& result) {
               EXPECT_EQ(result.labels, (Labels{0, 0, 1, 1, 2, 2, 3, 3}));
               EXPECT_EQ(result.inertia, 2);
             });
}

TEST_F(EveryWay, InertiaSurvivesCancellation) {
  check(Table({-1.0001, -0.9999, 0.9999, 1.0001}), {.k = 2},
        [](const Result& result) { EXPECT_NEAR(result.inertia, 4.0013e-8, 1e-12); });
}

TEST_F(EveryWay, SumsDoNotSaturate) {
  const Table rows({3e38, 3e38, 3e38, 3e38, -3e38, -3e38, -3e38, -3e38});
  check(rows, {.k = 2}, [](const Result& result) {
    EXPECT_EQ(sorted(centroids_of(result)), (Values{-3e38F, 3e38F}));
  });
}

TEST_F(EveryWay, AStrayValueCostsOtherClustersNoDigit) {
  const Table rows({0.1, 0.3, 1e30}, 1, DataType::float64);
  check_from(rows, Table({0, 1e30}, 1, DataType::float64),
             [](const Result& result) { EXPECT_EQ(centroids_of(result), (Values{0.2, 1e30})); });
}

TEST_F(EveryWay, AnEmptyClusterMovesToTheFarthestRow) {
  check_from(Table({0, 1, 10, 11}), Table({0, 10, 1000}), [](const Result& result) {
    EXPECT_EQ(centroids_of(result), (Values{0, 10.5, 1}));
    EXPECT_EQ(result.inertia, 0.5);
  });
}

TEST_F(EveryWay, RelocationLeavesNoStaleLabel) {
  check_from(Table({4, 4, 5, 7, 7}), Table({11, 14, 3}), [](const Result& result) {
    EXPECT_EQ(result.labels, (Labels{2, 2, 1, 0, 0}));
    EXPECT_EQ(result.inertia, 0);
  });
  check_from(Table({0, 1, 50}, 1, DataType::float32, {1, 1, 0}), Table({0, 1000}),
             [](const Result& result) {
               EXPECT_EQ(result.labels, (Labels{0, 1, 1}));
               EXPECT_EQ(result.inertia, 0);
             });
}

TEST_F(EveryWay, DuplicatesConvergeAtOnceWithAWarning) {
  check(Table({0, 0, 1, 1, 2, 2}), {.k = 5, .max_iter = 10000}, [](const Result& result) {
    EXPECT_EQ(result.iterations, 1);
    EXPECT_EQ(result.inertia, 0);
    ASSERT_EQ(result.report.warnings.size(), 1U);
    EXPECT_NE(result.report.warnings[0].find("3 distinct clusters"), std::string::npos);
  });
}

TEST_F(EveryWay, PredictAgreesWithAFitCutShort) {
  const Table rows({0, 2, 3, 10});
  const ScratchFolder folder;
  const auto expect = [&](const Result& result) {
    EXPECT_EQ(centroids_of(result), (Values{0, 5}));
    EXPECT_EQ(result.labels, (Labels{0, 0, 1, 1}));
    EXPECT_EQ(result.inertia, 33);
    result.model.save(folder / "model.safetensors");
    EXPECT_EQ(Model::load(folder / "model.safetensors").predict(rows.input()), result.labels);
  };
  check_from(rows, Table({0, 3}), expect, 1);
}

TEST_F(EveryWay, IntegerWeightsEqualRepeatedRows) {
  const Table base = blobs(120, 3, 4, 1, DataType::float64);
  Values weights;
  Values repeated;
  for (int i = 0; i < 120; ++i) {
    weights.push_back((i + 1) % 5);
    for (int copy = 0; copy < (i + 1) % 5; ++copy)
      repeated.insert(repeated.end(), &base.values[3 * i], &base.values[3 * i] + 3);
  }
  const Table start = base.first_rows(4);
  const Result expected = fit(Table(repeated, 3, base.type).input(),
                              {.k = 4, .initial_centroids = start.input(), .tol = 0});
  check_from(Table(base.values, 3, base.type, weights), start, [&](const Result& result) {
    EXPECT_EQ(centroids_of(result), centroids_of(expected));
    EXPECT_EQ(result.inertia, expected.inertia);
  });
}

TEST_F(EveryWay, ExtremeFeatureCountsWork) {
  for (const std::int64_t features : {1, 2, 7, 1025, 20000}) {
    Values values(3 * features, 1);
    values.resize(6 * features, -2);
    check(Table(values, features), {.k = 2}, [](const Result& result) {
      EXPECT_EQ(result.cluster_sizes, (std::vector<std::int64_t>{3, 3}));
      EXPECT_EQ(result.inertia, 0);
    });
  }
}

TEST(Seeding, NeverTakesARowOfWeightZero) {
  const Table rows({1, 100, 2, 200, 3, 300}, 1, DataType::float32, {1, 0, 2, 0, 1e-9, 0});
  for (const Init init : {Init::automatic, Init::kmeans_plus_plus, Init::random}) {
    for (std::uint64_t seed = 0; seed < 5; ++seed) {
      const Values seeds =
          centroids_of(fit(rows.input(), {.k = 4, .init = init, .max_iter = 0, .seed = seed}));
      EXPECT_EQ(std::set(seeds.begin(), seeds.end()), (std::set{1.0, 2.0, 3.0}));
    }
  }
}

TEST(Seeding, DrawsInProportionToWeight) {
  const Table rows({0, 1, 2}, 1, DataType::float32, {1, 3, 6});
  std::array<int, 3> drawn{};
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const Options options{
        .k = 1,
        .max_iter = 0,
        .seed = seed,
        .execution = {.device = Device::cpu(), .threads = 1, .host_memory = 1 << 20}};
    ++drawn.at(static_cast<int>(fit(rows.input(), options).model.centroids()[0]));
  }
  EXPECT_NEAR(drawn[0], 100, 35);
  EXPECT_NEAR(drawn[1], 300, 50);
}

TEST(Seeding, BatchesMatchGreedyQualityInFewPasses) {
  const Table rows = blobs(6000, 12, 300, 2);
  const auto seeded = [&](Init init) {
    return fit(rows.input(),
               {.k = 300, .init = init, .max_iter = 0, .execution = {.device = Device::cpu()}})
        .inertia;
  };
  const double greedy = seeded(Init::kmeans_plus_plus);
  EXPECT_LT(seeded(Init::automatic), 1.02 * greedy);
  EXPECT_LT(greedy, 0.75 * seeded(Init::random));

  TableSource source(rows);
  Options options{.k = 300, .max_iter = 0, .execution = {.device = Device::cpu()}};
  options.execution.host_memory = plan_fit(source, options).minimum_host_bytes;
  source.rows_read = 0;
  fit(source, options);
  EXPECT_LT(source.rows_read / rows.rows(), 100);
}

TEST(Standardize, MakesColumnScalesIrrelevant) {
  const Table rows = blobs(400, 3, 5, 3, DataType::float64);
  Values stretched = rows.values;
  for (std::size_t i = 0; i < stretched.size(); i += 3) stretched[i] *= 1024;
  const Result plain = fit(rows.input(), {.k = 5, .standardize = true});
  const Result result = fit(Table(stretched, 3, rows.type).input(), {.k = 5, .standardize = true});
  EXPECT_EQ(result.labels, plain.labels);
  EXPECT_EQ(result.model.centroids()[0], 1024 * plain.model.centroids()[0]);
  EXPECT_NEAR(fit(rows.input(), {.k = 1, .standardize = true}).inertia, 400 * 3, 1e-9);
}

TEST(BadValues, AreNamedByRowAndColumn) {
  for (const double bad : {std::nan(""), HUGE_VAL, -HUGE_VAL, 1e200}) {
    Table rows = blobs(30000, 3, 2, 1, DataType::float64);
    rows.values.back() = bad;
    TableSource source(rows);
    const Options options{.k = 2, .columns = {"a", "b", "c"}};
    const Model model = Model::from_centroids(rows.first_rows(2).input());
    Labels labels(30000);
    for (const Input& input : {rows.input(), Input(source)}) {
      EXPECT_TRUE(
          fails_with<BadInput>([&] { fit(input, options); }, {"row 29999", "column 2 'c'"}));
      EXPECT_TRUE(fails_with<BadInput>([&] { model.predict(input); }, {"row 29999", "column 2"}));
    }
    EXPECT_TRUE(fails_with<BadInput>(
        [&] { Predictor(model, {.device = Device::cpu()}).predict(rows.input(), labels); },
        {"row 29999"}));
  }
  const auto weighted = [](Values weights) {
    fit(Table({1, 2}, 1, DataType::float32, std::move(weights)).input(), {.k = 1});
  };
  EXPECT_TRUE(fails_with<BadInput>([&] { weighted({1, -1}); }, {"weight of row 1"}));
  EXPECT_TRUE(
      fails_with<BadInput>([&] { weighted({std::nan(""), 1}); }, {"weight of row 0", "NaN"}));
  EXPECT_TRUE(fails_with<BadInput>([&] { weighted({0, 0}); }, {"every weight is zero"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { weighted({1}); }, {"1 weights for 2 rows"}));
}

TEST(BadArguments, AreRefusedAndALaterFitWorks) {
  const Table rows({1, 2, 3, 4, 5, 6}, 3);
  const auto refused = [&](const Options& options, std::initializer_list<std::string_view> parts) {
    return fails_with<InvalidArgument>([&] { fit(rows.input(), options); }, parts);
  };
  EXPECT_TRUE(refused({.k = 8}, {"k is 8", "rows, 2"}));
  EXPECT_TRUE(refused({.k = 0}, {"k is 0"}));
  EXPECT_TRUE(refused({.k = 1, .n_init = -1}, {"n_init"}));
  EXPECT_TRUE(refused({.k = 1, .tol = -1}, {"tol"}));
  EXPECT_TRUE(refused({.k = 1, .initial_centroids = rows.input()}, {"2 x 3", "1 x 3"}));
  EXPECT_TRUE(refused({.k = 1, .execution = {.threads = -1}}, {"threads"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([] { fit(MatrixView<float>{nullptr, 0, 3}, {.k = 1}); },
                                          {"no rows"}));
  const Result result = fit(rows.input(), {.k = 2});
  EXPECT_EQ(result.inertia, 0);
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { result.model.predict(Table({1}).input()); },
                                          {"1 features", "has 3"}));
}

}  // namespace
}  // namespace tilemeans::testing
