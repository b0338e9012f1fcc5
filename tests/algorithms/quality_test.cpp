// What each algorithm is for.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/data/picks.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"
#include "tests/support/small_fit.hpp"

namespace tilemeans::testing {
namespace {

Options on_cpu(Options options) {
  options.execution.device = Device::cpu();
  return options;
}

Table rows_of(const Table& table, std::int64_t first, std::int64_t count) {
  const auto begin = table.values.begin() + first * table.features;
  return Table({begin, begin + count * table.features}, table.features, table.type);
}

TEST(Picking, BatchesHoldEveryRowOnceInOrder) {
  const Table table = blobs(1003, 1, 1, 1);
  const detail::Rows rows(table.input());
  for (const std::int64_t run_length : {1, 7}) {
    std::vector<int> seen(1003);
    for (std::int64_t batch = 0; batch < 6; ++batch) {
      const detail::Pick pick =
          detail::dealt_batch(rows, 6, batch, run_length, detail::RandomStream(1));
      EXPECT_NEAR(static_cast<double>(pick.count), 1003.0 / 6, static_cast<double>(run_length));
      for (std::int64_t i = 0; i < pick.count; ++i) {
        ++seen.at(pick.row(i));
        EXPECT_TRUE(i == 0 || pick.row(i - 1) < pick.row(i));
      }
    }
    EXPECT_EQ(seen, std::vector(1003, 1));
  }
}

TEST(Sample, IsAFitOfOneRowFromEachStretchThatLabelsAll) {
  const Table table = blobs(1000, 4, 6, 1);
  const Options options = on_cpu({.k = 6, .n_init = 1, .seed = 9, .sample = 100});
  const detail::Pick pick =
      detail::evenly_sampled(detail::Rows(table.input()), 100, detail::RandomStream(9).child(-1));
  std::vector<double> picked;
  for (std::int64_t i = 0; i < pick.count; ++i) {
    EXPECT_EQ(pick.row(i) / 10, i);
    std::ranges::copy(rows_of(table, pick.row(i), 1).values, std::back_inserter(picked));
  }
  const Result result = fit(table.input(), options);
  const Model expected = fit(Table(picked, 4).input(), options).model;
  EXPECT_TRUE(std::ranges::equal(result.model.centroids(), expected.centroids()));
  EXPECT_EQ(result.labels, expected.predict(table.input(), options.execution));
}

/// A sample that ignored the weights would seldom hold either heavy row.
Table two_heavy_rows_among_many() {
  Table table = blobs(30000, 2, 1, 1);
  table.weights.assign(30000, 1);
  for (const int row : {500, 20000}) {
    table.weights[row] = 1e9;
    table.values[2 * row] = table.values[2 * row + 1] = row;
  }
  return Table(table.values, 2, table.type, table.weights);
}

TEST(Weights, CountWhereverRowsAreDrawn) {
  const Table table = two_heavy_rows_among_many();
  const double best = fit(table.input(), on_cpu({.k = 3})).inertia;
  for (const Options& options : {Options{.k = 3, .sample = 200},
                                 Options{.k = 3, .max_iter = 1, .algorithm = Algorithm::minibatch},
                                 Options{.k = 4, .algorithm = Algorithm::hierarchical}}) {
    EXPECT_LT(fit(table.input(), on_cpu(options)).inertia, 1.1 * best)
        << to_string(options.algorithm);
  }
}

TEST(Sample, ByWeightStandsForTheRowsThatItLeavesOut) {
  std::vector<double> values(4000);
  std::vector<double> weights(4000);
  for (int row = 0; row < 4000; ++row) {
    values[row] = row % 2;
    weights[row] = row % 2 == 0 ? 1 : 3;
  }
  const Model model = fit(Input(MatrixView<double>{values.data(), 4000, 1}, weights),
                          on_cpu({.k = 1, .sample = 1000}))
                          .model;
  EXPECT_NEAR(model.centroids()[0], 0.75, 0.05);
}

TEST(Sample, FindsTheOnlyRowWithWeight) {
  Table table = blobs(1000, 2, 2, 1);
  table.weights.assign(1000, 0);
  table.weights[500] = 1;
  const Model model = fit(table.input(), on_cpu({.k = 1, .sample = 2})).model;
  EXPECT_TRUE(std::ranges::equal(model.centroids(), rows_of(table, 500, 1).values));
}

TEST(Seeding, ASampledJuryIsAsGoodAsAllRowsWhereClustersAreTiny) {
  const Table table = blobs(12000, 24, 3000, 3);
  const auto inertia = [&](Init init) {
    return fit(table.input(), on_cpu({.k = 2000, .init = init, .max_iter = 3})).inertia;
  };
  EXPECT_LT(inertia(Init::automatic), 1.02 * inertia(Init::kmeans_plus_plus));
}

TEST(MiniBatch, MatchesLloydInThreePassesEvenOnSortedRows) {
  Table table = blobs(20000, 8, 30, 2);
  const Result lloyd = fit(table.input(), on_cpu({.k = 60, .max_iter = 20}));
  std::vector<std::int64_t> order(table.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t row) { return std::pair(lloyd.labels[row], row); });
  std::vector<double> sorted;
  for (const std::int64_t row : order)
    sorted.insert(sorted.end(), &table.values[8 * row], &table.values[8 * row] + 8);

  std::vector<double> told;
  EachIteration watch([&](const Iteration& pass) { told.push_back(pass.inertia); });
  const Result result = fit(
      Table(sorted, 8).input(),
      on_cpu({.k = 60, .max_iter = 3, .callbacks = {&watch}, .algorithm = Algorithm::minibatch}));
  EXPECT_LT(result.inertia, 1.01 * lloyd.inertia);
  ASSERT_EQ(told.size(), 3);
  EXPECT_NEAR(told.back(), result.inertia, 0.03 * result.inertia);
}

TEST(MiniBatch, RevivesStarvedClustersAndStopsByItself) {
  const Table table = blobs(10000, 6, 20, 3);
  std::vector<double> start = table.first_rows(20).values;
  std::fill(start.begin() + 60, start.end(), 1000);
  const Table given(start, 6);
  const Result result =
      fit(table.input(),
          on_cpu({.k = 20, .initial_centroids = given.input(), .algorithm = Algorithm::minibatch}));
  EXPECT_GT(std::ranges::min(result.cluster_sizes), 100);
  EXPECT_TRUE(result.converged);
  EXPECT_LT(result.iterations, 20);
}

TEST(MiniBatch, KeepsASmallClusterThatIsFarFromAllOthers) {
  std::vector<double> values = blobs(10000, 2, 5, 4).values;
  for (std::size_t i = 0; i < values.size(); i += 400) values[i] += 500;
  const Result result =
      fit(Table(values, 2).input(), on_cpu({.k = 6, .algorithm = Algorithm::minibatch}));
  EXPECT_EQ(std::ranges::min(result.cluster_sizes), 50);
}

TEST(PartialFit, ComesNearAFitOfTheWholeStream) {
  const Table table = blobs(6000, 5, 10, 5);
  for (const Options& options : {on_cpu({.k = 30}), on_cpu({.k = 30, .standardize = true}),
                                 on_cpu({.k = 30, .metric = Metric::cosine})}) {
    Result last = partial_fit(table.first_rows(1000).input(), options);
    for (std::int64_t first = 1000; first < table.rows(); first += 250) {
      const Table batch = rows_of(table, first, 250);
      last = partial_fit(batch.input(), on_cpu({}), last.model);
      EXPECT_EQ(last.labels, last.model.predict(batch.input(), options.execution));
    }
    EXPECT_EQ(last.model.metric(), options.metric);
    EXPECT_EQ(last.model.column_scales().empty(), !options.standardize);
    EXPECT_LT(-last.model.score(table.input(), options.execution),
              1.05 * fit(table.input(), options).inertia);
  }
}

TEST(PartialFit, UsesEveryClusterThoughSeedsCoincideAndTheBatchRepeats) {
  std::vector<double> values = blobs(100, 4, 50, 8).values;
  std::fill_n(values.begin(), values.size() / 2, 0);
  const Table table(values, 4);
  std::optional<Model> first;
  for (const Way& way : every_way()) {
    const Options options{.k = 20, .init = Init::random, .execution = way.execution};
    Result last = partial_fit(table.input(), options);
    for (int batch = 0; batch < 3; ++batch) last = partial_fit(table.input(), options, last.model);
    EXPECT_GT(std::ranges::min(last.cluster_sizes), 0) << way.name;
    if (!first) first = last.model;
    EXPECT_EQ(last.model.to_bytes(), first->to_bytes()) << way.name;
  }
}

TEST(PartialFit, RemembersTheWeightBehindASavedModel) {
  const Model fitted = fit(Table({-1, 0, 1, 99, 100, 101}).input(), on_cpu({.k = 2})).model;
  const Model saved = Model::from_bytes(fitted.to_bytes());
  // One row displaces half a row from the three behind its centroid.
  const Result moved = partial_fit(Table({7}).input(), on_cpu({}), saved);
  EXPECT_EQ(std::ranges::min(moved.model.centroids()), 2);
  EXPECT_EQ(std::ranges::max(moved.model.centroids()), 100);
  EXPECT_TRUE(moved.report.warnings.empty());

  const Model bare = Model::from_centroids(Table({0, 100}).input());
  EXPECT_EQ(partial_fit(Table({7}).input(), on_cpu({}), bare).model.centroids()[0], 7);
}

TEST(PartialFit, RefusesWhatDoesNotSuit) {
  const Table table = blobs(10, 2, 2, 6);
  const Model model = Model::from_centroids(table.input());
  const auto refuses = [&](const Table& batch, const Options& options, std::string_view reason) {
    return fails_with<InvalidArgument>([&] { partial_fit(batch.input(), options, model); },
                                       {reason});
  };
  EXPECT_TRUE(refuses(table, {.k = 3}, "model has 10 centroids"));
  EXPECT_TRUE(refuses(Table({1}), {}, "1 features"));
  EXPECT_TRUE(refuses(table, {.refine = true}, "refining"));
  EXPECT_TRUE(refuses(table.first_rows(0), {}, "no rows"));
  EXPECT_TRUE(
      fails_with<InvalidArgument>([&] { partial_fit(table.input(), {.k = 11}); }, {"k is 11"}));
}

TEST(Hierarchical, GivesKClustersAsEvenAsLloydsAtLittleMoreInertia) {
  const Table table = blobs(8000, 24, 30, 7);
  // One fit's imbalance varies by about 0.01 from seed to seed.
  double excess_imbalance = 0;
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    const Result lloyd = fit(table.input(), on_cpu({.k = 500, .max_iter = 20, .seed = seed}));
    const Result result =
        fit(table.input(), on_cpu({.k = 500, .seed = seed, .algorithm = Algorithm::hierarchical}));
    EXPECT_GT(std::ranges::min(result.cluster_sizes), 0);
    EXPECT_LT(result.inertia, 1.05 * lloyd.inertia);
    excess_imbalance += result.imbalance - lloyd.imbalance;
  }
  EXPECT_LE(excess_imbalance, 0);
}

TEST(Hierarchical, SplitsInProportionToWeight) {
  std::vector<double> values;
  std::vector<double> weights;
  for (int i = 0; i < 600; ++i) {
    values.push_back(1000 * (i % 3) + i / 600.0);
    weights.push_back(1 + 2 * (i % 3));
  }
  const Result result = fit(Table(values, 1, DataType::float64, weights).input(),
                            on_cpu({.k = 9, .algorithm = Algorithm::hierarchical}));
  std::vector<int> centroids_by_group(3);
  for (const double centroid : result.model.centroids())
    ++centroids_by_group.at(std::lround(centroid / 1000));
  EXPECT_EQ(centroids_by_group, (std::vector{1, 3, 5}));
}

TEST(Hierarchical, GivesOtherPartsWhatDuplicatesCannotUse) {
  std::vector<double> values(2000, -500);
  for (int i = 0; i < 100; ++i) values.push_back(i);
  const Result result =
      fit(Table(values).input(), on_cpu({.k = 50, .algorithm = Algorithm::hierarchical}));
  EXPECT_GT(std::ranges::min(result.cluster_sizes), 0);
}

TEST(Imbalance, IsKTimesTheSquaredShares) {
  EXPECT_EQ(fit(Table({0, 0, 0, 9}).input(), on_cpu({.k = 2})).imbalance, 1.25);
  EXPECT_TRUE(std::isnan(
      fit(Table({0, 9}).input(), on_cpu({.k = 2, .labels = false, .inertia = false})).imbalance));
}

TEST(Refine, IsNeverWorseThanItsStart) {
  std::vector<double> values = blobs(2500, 3, 12, 8).values;
  for (double& value : values) value += 50'000;  // Rounding to these units matters.
  const Table table(values, 3);
  for (auto [name, options] : every_method(8)) {
    options.sample = options.sample > 0 ? 1500 : 0;
    options.standardize = options.metric == Metric::euclidean;
    for (options.seed = 0; options.seed < 2; ++options.seed) {
      Options refining = options;
      refining.refine = true;
      EXPECT_LE(fit(table.input(), refining).inertia, fit(table.input(), options).inertia) << name;
    }
  }
}

// With more than 512 centroids, their neighbours are found on the back end.
TEST(Refine, FindsEveryPlantedClusterFromAPoorStart) {
  for (const int side : {6, 24}) {
    const Table noise = blobs(5000, 2, 1, 9);
    const Table centres = lattice(side);
    std::vector<double> values = noise.values;
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] += 10 * centres.values[i % centres.values.size()];
    const Table table(values, 2);
    Options options = on_cpu({.k = centres.rows(), .init = Init::random});
    const double ideal = fit(noise.input(), on_cpu({.k = 1})).inertia;
    EXPECT_GT(fit(table.input(), options).inertia, 2 * ideal);
    options.refine = true;
    EXPECT_LE(fit(table.input(), options).inertia, ideal);
  }
}

}  // namespace
}  // namespace tilemeans::testing
