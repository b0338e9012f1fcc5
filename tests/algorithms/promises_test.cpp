// Every algorithm finishes in its minimum, gives the same bytes however it runs, and resumes.

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "tests/support/datasets.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/small_fit.hpp"

namespace tilemeans::testing {
namespace {

Table weighted(Table table) {
  for (std::int64_t row = 0; row < table.rows(); ++row)
    table.weights.push_back(0.3 * static_cast<double>(row % 4));
  return table;
}

/// Refining makes few trials only where there are many rows.
std::vector<Method> with_refining(std::vector<Method> methods) {
  Method refined{"refined", methods.front().options};
  refined.options.refine = true;
  methods.push_back(refined);
  refined.name = "refined mini-batches, standardized, on a sample";
  refined.options.algorithm = Algorithm::minibatch;
  refined.options.standardize = true;
  refined.options.sample = 2400;
  methods.push_back(refined);
  return methods;
}

TEST(EveryMethod, GivesTheSameBytesAndExactLabelsEveryWay) {
  for (const Table& table :
       {blobs(300, 18, 6, 1), weighted(blobs(300, 3, 9, 2, DataType::float64))}) {
    for (const auto& [name, options] : every_method(7)) {
      const Result expected = fit(table.input(), options);
      EXPECT_EQ(expected.labels, expected.model.predict(table.input(), options.execution)) << name;
      EXPECT_EQ(-expected.inertia, expected.model.score(table.input(), options.execution)) << name;
      for (const Way& way : every_way()) {
        // The simulated tensor cores are slow, and few features never reach them unforced.
        if (way.execution.device != Device::cpu() &&
            (way.tuning.method == "boxes") != (table.features == 3))
          continue;
        EXPECT_TRUE(same_fit(fit_by(way, table.input(), options), expected))
            << name << ", " << way.name;
      }
    }
  }
}

TEST(EveryMethod, RunsInTheMinimumThatItNames) {
  const Table table = weighted(blobs(9000, 12, 20, 3));
  TableSource source(table, true);
  for (auto [name, options] : with_refining(every_method(30))) {
    const Result expected = fit(table.input(), options);
    for (const Input& input : {table.input(), Input(source)}) {
      SCOPED_TRACE(name);
      options.execution.host_memory = 0;
      const Plan plan = plan_fit(input, options);
      const Result ample = fit(input, options);
      EXPECT_TRUE(same_fit(ample, expected));
      EXPECT_LE(ample.report.peak_host_bytes, plan.peak_host_bytes);

      options.execution.host_memory = plan.minimum_host_bytes;
      const Result tight = fit(input, options);
      EXPECT_TRUE(same_fit(tight, expected));
      EXPECT_LE(tight.report.peak_host_bytes, plan.minimum_host_bytes);
      --options.execution.host_memory;
      EXPECT_TRUE(fails_with<OutOfMemory>([&] { fit(input, options); },
                                          {std::to_string(plan.minimum_host_bytes)}));
    }
  }
}

/// Fails at its Nth read.
class FailingSource : public TableSource {
 public:
  using TableSource::TableSource;

  void read(std::int64_t first_row, std::int64_t count, void* values) override {
    if (++reads == fails_at) throw std::runtime_error("the disk is gone");
    TableSource::read(first_row, count, values);
  }

  std::int64_t reads = 0;
  std::int64_t fails_at = 0;
};

TEST(EveryMethod, ResumesFromAFailureAtAnyPoint) {
  const Table table = blobs(2600, 5, 14, 4);
  for (auto [name, options] : with_refining(every_method(12))) {
    options.execution.threads = 1;
    FailingSource whole(table);
    const Result expected = fit(whole, options);
    constexpr int points = 9;
    for (int point = 1; point < points; ++point) {
      const ScratchFolder folder;
      options.checkpoint = {.directory = folder.path(), .resume = true};
      FailingSource source(table);
      source.fails_at = whole.reads * point / points;
      EXPECT_THROW(fit(source, options), std::runtime_error) << name;
      EXPECT_TRUE(same_fit(fit(table.input(), options), expected)) << name << ", point " << point;
      EXPECT_TRUE(same_fit(fit(table.input(), options), expected)) << name << ", when finished";
    }
  }
}

TEST(EveryMethod, CopesWithTheSmallestAndTheDullestData) {
  const Table distinct = blobs(9, 2, 9, 5);
  const Table same(std::vector<double>(80, 1.5), 2);
  Table one_counts = blobs(40, 2, 3, 6);
  one_counts.weights.assign(40, 0);
  one_counts.weights[17] = 2;
  for (const Algorithm algorithm :
       {Algorithm::lloyd, Algorithm::minibatch, Algorithm::hierarchical}) {
    for (const std::int64_t k : {1, 2, 9}) {
      SCOPED_TRACE(std::string(to_string(algorithm)) + ", k " + std::to_string(k));
      Options options{.k = k, .algorithm = algorithm, .execution = {.device = Device::cpu()}};
      options.batch_size = algorithm == Algorithm::minibatch ? 1 : 0;
      for (const bool refine : {false, true}) {
        options.refine = refine;
        EXPECT_EQ(fit(distinct.input(), options).inertia == 0, k == 9);
        EXPECT_EQ(fit(one_counts.input(), options).inertia, 0);
        const Result dull = fit(same.input(), options);
        EXPECT_EQ(dull.inertia, 0);
        EXPECT_EQ(dull.report.warnings.empty(), k == 1);
      }
      options.refine = false;
      options.max_iter = 0;
      EXPECT_EQ(fit(distinct.input(), options).model.k(), k);
    }
  }
}

TEST(EveryMethod, ACheckpointRefusesAMaxIterThatItHasPassed) {
  const Table table = blobs(2600, 5, 14, 4);
  const Options batches{
      .k = 12, .max_iter = 2, .algorithm = Algorithm::minibatch, .batch_size = 100};
  const Options refined{.k = 40, .init = Init::random, .refine = true};
  for (Options options : {batches, refined}) {
    const ScratchFolder folder;
    options.execution = {.device = Device::cpu(), .threads = 1};
    options.checkpoint = {.directory = folder.path(), .resume = true};
    FailingSource source(table);
    int longest = 0;
    EachIteration watch([&](const Iteration& done) {
      longest = std::max(longest, done.iteration);
      if (!options.refine) source.fails_at = source.reads + 13;  // Some batches into the next pass.
    });
    options.callbacks = {&watch};
    if (options.refine) {
      const int winners = fit(source, options).iterations;
      ASSERT_LT(winners, longest - 1);
      options.max_iter = longest - 1;
    } else {
      EXPECT_THROW(fit(source, options), std::runtime_error);
      options.max_iter = 1;
    }
    EXPECT_TRUE(fails_with<BadInput>([&] { fit(table.input(), options); }, {"not lowered"}));
  }
}

TEST(EveryMethod, RefiningStaysFiniteAtTheEdgeOfFloat32) {
  EachIteration watch([](const Iteration& done) { EXPECT_TRUE(std::isfinite(done.shift)); });
  fit(Table({-3e38, -2.9e38, 2.9e38, 3e38}).input(),
      {.k = 2, .callbacks = {&watch}, .refine = true, .execution = {.device = Device::cpu()}});
}

TEST(EveryMethod, ACheckpointOfAnotherIsRefusedByName) {
  const ScratchFolder folder;
  SmallFit small;
  small.options.checkpoint = {.directory = folder.path(), .resume = true};
  small.run();
  small.options.metric = Metric::cosine;
  small.options.algorithm = Algorithm::minibatch;
  small.options.sample = 100;
  small.options.refine = true;
  EXPECT_TRUE(fails_with<BadInput>([&] { small.run(); },
                                   {"metric is", "algorithm is", "sample is", "refine is"}));
}

TEST(EveryMethod, BadCombinationsAreRefused) {
  const SmallFit small;
  const auto refuses = [&](Options options, std::string_view reason) {
    options.k = 3;
    return fails_with<InvalidArgument>([&] { fit(small.x, options); }, {reason});
  };
  EXPECT_TRUE(refuses({.standardize = true, .metric = Metric::cosine}, "standardizing"));
  EXPECT_TRUE(refuses({.batch_size = 5}, "minibatch"));
  EXPECT_TRUE(refuses({.algorithm = Algorithm::minibatch, .batch_size = -1}, "batch_size is -1"));
  EXPECT_TRUE(refuses({.sample = 2}, "at least k"));
  EXPECT_TRUE(refuses({.max_iter = 0, .refine = true}, "to refine"));
  EXPECT_TRUE(refuses({.initial_centroids = MatrixView<float>{small.x.data, 3, 10},
                       .algorithm = Algorithm::hierarchical},
                      "initial centroids"));
}

}  // namespace
}  // namespace tilemeans::testing
