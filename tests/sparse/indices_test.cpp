// Sparse rows that are stored oddly give the right result, and bad ones a clear error.

#include <gtest/gtest.h>

#include "tests/support/compressed.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"

namespace tilemeans::testing {
namespace {

const Options two_clusters{.k = 2, .execution = {.device = Device::cpu()}};

/// Each value in two halves and beside a zero, in a random order.
Compressed<> disordered(const Compressed<>& tidy) {
  Compressed<> out = tidy;
  out.values.clear();
  out.columns.clear();
  std::mt19937 random(1);
  for (std::size_t row = 1; row < tidy.starts.size(); ++row) {
    std::vector<std::pair<std::int32_t, float>> entries;
    for (std::int32_t i = tidy.starts[row - 1]; i < tidy.starts[row]; ++i) {
      entries.insert(entries.end(), 2, {tidy.columns[i], tidy.values[i] / 2});
      entries.emplace_back(random() % tidy.features, i % 2 == 0 ? 0.0F : -0.0F);
    }
    std::ranges::shuffle(entries, random);
    for (const auto& [column, value] : entries) {
      out.columns.push_back(column);
      out.values.push_back(value);
    }
    out.starts[row] = static_cast<std::int32_t>(out.values.size());
  }
  return out;
}

TEST(SparseIndices, MayBeUnsortedAndRepeatedAndHoldZeros) {
  for (const std::int64_t features : {2, 150}) {
    const Table table = texts(400, features, 1, DataType::float32, false);
    const Compressed<> messy = disordered(Compressed(table));
    for (const auto& [name, options] : every_method(6))
      EXPECT_TRUE(same_fit(fit(messy.input(), options), fit(table.input(), options))) << name;
    EXPECT_TRUE(std::ranges::equal(Model::from_centroids(messy.input()).centroids(), table.values));
  }
}

TEST(SparseIndices, RepeatsAreAddedInTheOrderStored) {
  const float values[] = {0x1p24F, 7, 1, 1, -0x1p24F};
  const std::int32_t columns[] = {1, 0, 1, 1, 1};
  const std::int32_t starts[] = {0, 5};
  const SparseView<float> row{values, columns, starts, 1, 2};
  const std::vector<double> expected{7, 0};
  const Model expanded = Model::from_centroids(row);
  EXPECT_TRUE(std::ranges::equal(expanded.centroids(), expected));
  EXPECT_EQ(expanded.score(row, two_clusters.execution), 0);
}

TEST(SparseIndices, MayStartWithinLargerArrays) {
  const Table table = texts(100, 40, 2);
  const Compressed sparse(table);
  SparseView<float> tail = sparse.view();
  tail.row_starts += 30;
  tail.rows -= 30;
  const Table dense({table.values.begin() + 30 * 40, table.values.end()}, 40);
  EXPECT_TRUE(same_fit(fit(tail, two_clusters), fit(dense.input(), two_clusters)));
}

TEST(SparseIndices, MayBeNoneAtAll) {
  const std::int32_t starts[] = {0, 0, 0, 0};
  const Result result = fit(SparseView<float>{nullptr, nullptr, starts, 3, 5}, two_clusters);
  EXPECT_EQ(result.inertia, 0);
  EXPECT_EQ(result.labels, std::vector<std::int32_t>(3, 0));
  EXPECT_TRUE(result.model.predict(SparseView<float>{.features = 5}).empty());
}

struct BadSparseRows : ::testing::Test {
  template <class Expected = BadInput>
  ::testing::AssertionResult fail_with(std::initializer_list<std::string_view> parts) {
    return fails_with<Expected>([&] { fit(rows.input(), options); }, parts);
  }

  Compressed<double, std::int64_t> rows{Table({1, 0, 2, 0, 0, 0, 0, 3, 4}, 3)};
  Options options = two_clusters;
};

TEST_F(BadSparseRows, ColumnOutOfRange) {
  rows.columns[2] = 3;
  EXPECT_TRUE(fail_with({"sparse row 2", "column index 3", "place 2", "from 0 to 2"}));
  rows.columns[2] = (std::int64_t{1} << 32) + 1;
  EXPECT_TRUE(fail_with({"sparse row 2", "column index 4294967297"}));
  rows.columns[0] = -1;
  EXPECT_TRUE(fail_with({"sparse row 0", "column index -1"}));
}

TEST_F(BadSparseRows, StartsOutOfOrder) {
  rows.starts[1] = 1000;
  EXPECT_TRUE(fail_with({"sparse row 1", "starts at 1000 and ends at 2"}));
  rows.starts[0] = -2;
  EXPECT_TRUE(fail_with({"sparse row 0", "starts at -2"}));
}

TEST_F(BadSparseRows, NullPointers) {
  SparseView<double, std::int64_t> view = rows.view();
  view.columns = nullptr;
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { fit(view, options); }, {"4 values", "null"}));
  view.row_starts = nullptr;
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { fit(view, options); }, {"row starts", "null"}));
}

TEST_F(BadSparseRows, ValuesAndWeights) {
  rows.weights = {1, -1, 1};
  EXPECT_TRUE(fail_with({"weight of row 1", "-1"}));
  rows.weights.clear();
  rows.values[3] = 1e200;
  EXPECT_TRUE(fail_with({"row 2, column 2", "overflow"}));
  rows.values[1] = NAN;
  EXPECT_TRUE(fail_with({"row 0, column 2", "NaN"}));
}

TEST_F(BadSparseRows, OptionsThatCannotBeServed) {
  options.metric = Metric::cosine;
  EXPECT_TRUE(fail_with({"row 1", "all zeros"}));
  options = two_clusters;
  options.standardize = true;
  EXPECT_TRUE(fail_with<InvalidArgument>({"sparse rows cannot be standardized"}));
}

}  // namespace
}  // namespace tilemeans::testing
