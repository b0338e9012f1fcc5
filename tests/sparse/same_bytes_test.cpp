// Sparse rows give the bytes of their dense form, but for the last digits of wide rows' distances.

#include <functional>
#include <numeric>

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "src/api/tuned.hpp"
#include "tests/support/compressed.hpp"
#include "tests/support/methods.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/small_fit.hpp"

namespace tilemeans::testing {
namespace {

const Execution on_cpu{.device = Device::cpu()};

Table changed(const Table& table, const std::function<double(double)>& change) {
  std::vector<double> values = table.values;
  for (double& value : values) value = value != 0 ? change(value) : 0;
  return Table(std::move(values), table.features, table.type, table.weights);
}

/// Rows of length 1 that share no column with a seed are equally far from all, but for rounding.
Table of_unit_length(const Table& table) {
  std::vector<double> values = table.values;
  for (auto row = values.begin(); row != values.end(); row += table.features) {
    const double length = std::sqrt(std::inner_product(row, row + table.features, row, 0.0));
    if (length > 0) std::for_each(row, row + table.features, [=](double& x) { x /= length; });
  }
  return Table(std::move(values), table.features, table.type, table.weights);
}

Table awkward_rows(int seed) {
  const DataType type = seed / 6 % 2 == 0 ? DataType::float64 : DataType::float32;
  const bool single = type == DataType::float32;
  const std::int64_t widths[] = {1, 3, 16, 47, 300, 701, 1200};
  Table table = texts(260, widths[seed % std::size(widths)], seed, type);
  if (seed % 5 == 0) table = with_weights(table);
  switch (seed % 6) {
    case 0: return of_unit_length(table);
    case 1: return changed(table, [](double) { return 1.0; });
    case 2: return changed(table, [=](double x) { return x + (single ? 1e5 : 1e14); });
    case 3: return changed(table, [=](double x) { return x * (single ? 1e37 : 1e140); });
    case 4: return changed(table, [=](double x) { return x * (single ? 1e-42 : 1e-161); });
    default: return table;
  }
}

TEST(SparseRows, GiveTheDenseBytesOnAnyInstructionSet) {
  for (int seed = 0; seed < 42; ++seed) {
    SCOPED_TRACE(seed);
    const Table table = awkward_rows(seed);
    const std::int64_t counts[] = {1, 2, 7, 21, 40};
    const Table start = table.first_rows(counts[seed / 2 % std::size(counts)]);
    Options options{.k = start.rows(), .initial_centroids = start.input(), .max_iter = 4, .tol = 0};
    options.execution = {.device = Device::cpu(), .threads = 1 + seed % 3};
    const Result expected = fit(table.input(), options);
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      if ((target & (HWY_AVX3 | HWY_AVX2 | HWY_ALL_NEON | HWY_STATIC_TARGET)) == 0) continue;
      hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
      with_sparse_form(table, [&](const Input& rows) {
        const Result result = detail::fit(rows, options, {.row_tile = 1 + seed * 3});
        EXPECT_EQ(result.report.plan.method, "sparse");
        EXPECT_TRUE(same_fit(result, expected)) << hwy::TargetName(target);
      });
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(SparseRows, NeedTheirBound) {
  const Table table =
      changed(texts(300, 3, 1, DataType::float64), [](double x) { return x + 1e9; });
  const Table start = table.first_rows(40);
  const Model model = Model::from_centroids(start.input());
  const auto labels_with = [&](double bound_scale) {
    std::vector<std::int32_t> labels;
    detail::predict(
        model, Compressed<double>(table).input(),
        [&](const LabelBatch& batch) { std::ranges::copy(batch.labels, back_inserter(labels)); },
        on_cpu, {.bound_scale = bound_scale});
    return labels;
  };
  EXPECT_EQ(labels_with(1), model.predict(table.input(), on_cpu));
  EXPECT_NE(labels_with(0), model.predict(table.input(), on_cpu));
}

std::vector<Method> every_sparse_method() {
  std::vector<Method> methods = every_method(9);
  const auto add = [&](const char* name) -> Options& {
    return methods.emplace_back(Method{name, {.k = 9, .seed = 5, .execution = on_cpu}}).options;
  };
  add("plus plus").init = Init::kmeans_plus_plus;
  add("refine").refine = true;
  return methods;
}

TEST(SparseRows, GiveTheDenseBytesByEveryMethod) {
  for (const DataType type : {DataType::float32, DataType::float64}) {
    const Table plain = texts(400, 250, 3, type, false);
    for (const Table& table : {plain, with_weights(plain), of_unit_length(plain)}) {
      for (const auto& [name, options] : every_sparse_method()) {
        with_sparse_form(table, [&](const Input& rows) {
          EXPECT_TRUE(same_fit(fit(rows, options), fit(table.input(), options))) << name;
        });
      }
    }
  }
}

TEST(SparseRows, GiveTheDenseBytesWithSizeLimitsAndInStreams) {
  const Table table = texts(400, 300, 4);
  const Compressed sparse(table);
  Options options{.k = 12, .max_iter = 3, .execution = on_cpu};
  const Model first = partial_fit(table.input(), options, {}).model;
  EXPECT_TRUE(same_fit(partial_fit(sparse.input(), options, first),
                       partial_fit(table.input(), options, first)));
  options.size_min = 20;
  options.size_max = 45;
  EXPECT_TRUE(same_fit(fit(sparse.input(), options), fit(table.input(), options)));
}

TEST(SparseRows, GiveTheCpusBytesOnAGpu) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  const Table table = with_weights(texts(200, 70, 5, DataType::float32, false));
  const Compressed sparse(table);
  const Execution on_gpu{.device = Device::cuda()};
  for (auto [name, options] : every_method(5)) {
    const Result expected = fit(sparse.input(), options);
    options.execution = on_gpu;
    const Result result = fit(sparse.input(), options);
    EXPECT_EQ(result.report.plan.device.kind, Device::Kind::cuda) << name;
    EXPECT_TRUE(same_fit(result, expected)) << name;
  }
  const Model model = fit(sparse.input(), {.k = 5, .execution = on_cpu}).model;
  EXPECT_EQ(model.transform(sparse.input(), on_gpu), model.transform(sparse.input(), on_cpu));
  EXPECT_EQ(model.score(sparse.input(), on_gpu), model.score(sparse.input(), on_cpu));
  EXPECT_EQ(model.nearest(sparse.input(), 3, on_gpu).distances,
            model.nearest(sparse.input(), 3, on_cpu).distances);
}

TEST(SparseRows, GetTheDenseAnswersFromAnyModel) {
  const Table table = texts(300, 500, 6, DataType::float32, false);
  const Table full = blobs(20, 500, 5, 1, DataType::float64);
  const Compressed sparse(table);
  for (const Model& model :
       {fit(table.input(), {.k = 20, .execution = on_cpu}).model,
        fit(table.input(), {.k = 20, .standardize = true, .execution = on_cpu}).model,
        Model::from_centroids(Compressed(table.first_rows(20)).input(), {}, Metric::cosine),
        Model::from_centroids(full.input(), {}, Metric::cosine)}) {
    const std::vector<std::int32_t> labels = model.predict(table.input(), on_cpu);
    EXPECT_EQ(model.predict(sparse.input(), on_cpu), labels);
    EXPECT_EQ(model.transform(sparse.input(), on_cpu), model.transform(table.input(), on_cpu));
    EXPECT_EQ(model.score(sparse.input(), on_cpu), model.score(table.input(), on_cpu));
    const Nearest nearest = model.nearest(sparse.input(), 4, on_cpu);
    EXPECT_EQ(nearest.labels, model.nearest(table.input(), 4, on_cpu).labels);
    EXPECT_EQ(nearest.distances, model.nearest(table.input(), 4, on_cpu).distances);
    std::vector<std::int32_t> served(table.rows());
    Predictor(model, on_cpu).predict(sparse.input(), served);
    EXPECT_EQ(served, labels);
  }
}

constexpr std::int64_t wide = 4500;

/// Squares are not negative, so a sum of them in any order is this close to any other.
void expect_close(std::span<const double> actual, std::span<const double> expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_NEAR(actual[i], expected[i], 1e-13 * expected[i]) << i;
}

TEST(WideSparseRows, GiveTheDenseCentroidsAndLabels) {
  const Table table = with_weights(texts(200, wide, 11, DataType::float32, false));
  const Compressed sparse(table);
  for (const auto& [name, options] : every_method(5)) {
    const Result expected = fit(table.input(), options);
    const Result result = fit(sparse.input(), options);
    EXPECT_EQ(result.model.to_bytes(), expected.model.to_bytes()) << name;
    EXPECT_EQ(result.labels, expected.labels) << name;
    expect_close({&result.inertia, 1}, {&expected.inertia, 1});
    EXPECT_EQ(-result.model.score(sparse.input(), on_cpu), result.inertia) << name;
  }
}

TEST(WideSparseRows, HaveDistancesFreeOfCancellation) {
  for (const double offset : {0.0, 1e3, 1e12}) {
    SCOPED_TRACE(offset);
    std::vector<double> values = texts(60, wide, 12, DataType::float64).values;
    for (std::size_t i = 77; i < values.size(); i += wide) values[i] += offset;
    const Table table(values, wide, DataType::float64);
    const Compressed<double> sparse(table);
    const Model model = Model::from_centroids(table.first_rows(9).input());
    const std::vector<double> distances = model.transform(sparse.input(), on_cpu);
    expect_close(distances, model.transform(table.input(), on_cpu));

    std::int64_t row = 0;
    const auto compare = [&](const LabelBatch& batch) {
      for (std::size_t i = 0; i < batch.labels.size(); ++i, ++row)
        EXPECT_EQ(batch.distances[i], distances[row * model.k() + batch.labels[i]]);
    };
    model.predict(sparse.input(), compare, on_cpu);
    EXPECT_EQ(row, table.rows());
  }
}

TEST(WideSparseRows, GiveTheCpusBytesOnAGpu) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  const Compressed sparse(texts(40, wide, 13));
  const Execution on_gpu{.device = Device::cuda()};
  Options options{.k = 3, .n_init = 2, .max_iter = 2, .execution = on_cpu};
  const Result expected = fit(sparse.input(), options);
  options.execution = on_gpu;
  const Result result = fit(sparse.input(), options);
  EXPECT_EQ(result.report.plan.device.kind, Device::Kind::cuda);
  EXPECT_TRUE(same_fit(result, expected));
  EXPECT_EQ(-result.model.score(sparse.input(), on_gpu), expected.inertia);
  EXPECT_EQ(result.model.transform(sparse.input(), on_gpu),
            result.model.transform(sparse.input(), on_cpu));
}

TEST(SparseRows, GiveTheSameBytesUnderEveryBudgetFromTheMinimum) {
  const Compressed sparse(texts(1500, wide, 7));
  Options options{.k = 20, .max_iter = 5, .execution = {.device = Device::cpu(), .threads = 3}};
  const Result expected = fit(sparse.input(), options);
  const std::int64_t minimum = expected.report.plan.minimum_host_bytes;
  for (int step = 0; step < 6; ++step) {
    const std::int64_t budget = minimum + (expected.report.peak_host_bytes - minimum) * step / 6;
    options.execution.host_memory = budget;
    const Result result = fit(sparse.input(), options);
    EXPECT_TRUE(same_fit(result, expected)) << budget;
    EXPECT_LE(result.report.peak_host_bytes, budget);
  }
  options.execution.host_memory = minimum - 1;
  EXPECT_THROW(fit(sparse.input(), options), OutOfMemory);
}

TEST(SparseRows, TakeNoMemoryForTheirZeros) {
  constexpr std::int32_t features = 100'000;
  const auto peak_for = [](std::int64_t rows) {
    Compressed sparse(texts(rows, 50, 8));
    for (std::int32_t& column : sparse.columns) column *= features / 50;
    sparse.features = features;
    const Options options{.k = 4, .execution = {.device = Device::cpu(), .threads = 2}};
    const Report report = fit(sparse.input(), options).report;
    EXPECT_EQ(report.plan.rung, Rung::resident);
    return report.peak_host_bytes;
  };
  EXPECT_LT((peak_for(20'000) - peak_for(10'000)) / 10'000, features / 1000);
}

TEST(SparseRows, ResumeFromTheirOwnCheckpointsOnly) {
  Compressed sparse(texts(600, 200, 9));
  Options options{.k = 12, .n_init = 1, .tol = 0, .execution = on_cpu};
  const Result expected = fit(sparse.input(), options);
  ASSERT_GT(expected.iterations, 2);

  const ScratchFolder folder;
  options.checkpoint.directory = folder.path();
  options.max_iter = 2;
  fit(sparse.input(), options);
  options.max_iter = Options().max_iter;
  options.checkpoint.resume = true;
  EXPECT_TRUE(same_fit(fit(sparse.input(), options), expected));
  sparse.columns.back() = 199;
  EXPECT_THROW(fit(sparse.input(), options), Error);
}

TEST(SparseRows, ReportTheDenseInertiaWhileIterating) {
  const Table table = with_weights(texts(500, 200, 10, DataType::float64));
  std::vector<double> inertias;
  EachIteration listener([&](const Iteration& step) { inertias.push_back(step.inertia); });
  Options options{.k = 8, .n_init = 1, .max_iter = 1, .execution = on_cpu};
  options.callbacks = {&listener};
  fit(table.input(), options);
  fit(Compressed<double>(table).input(), options);
  ASSERT_EQ(inertias.size(), 2);
  EXPECT_NEAR(inertias[1], inertias[0], 1e-13 * inertias[0]);
}

}  // namespace
}  // namespace tilemeans::testing
