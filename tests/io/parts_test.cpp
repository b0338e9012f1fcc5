// Reading one of several consecutive parts of the inputs, as each MPI rank does.

#include <limits>
#include <numeric>

#include "src/io/dataset_state.hpp"
#include "tests/io/arrow_files.hpp"
#include "tests/io/files.hpp"

namespace tilemeans::testing {
namespace {

using Counts = std::vector<std::int64_t>;

Values counting(std::size_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

class InParts : public Files {
 protected:
  io::Dataset part(int index, int count, io::ReadOptions options = {}) const {
    options.part = {index, count};
    return io::Dataset::open({folder.path()}, options);
  }

  /// Expects the parts, end to end, to be the whole. Returns their rows.
  Counts divide(int count, const io::ReadOptions& options = {}) const {
    const io::Dataset whole = io::Dataset::open({folder.path()}, options);
    Values values;
    Values weights;
    Counts rows;
    for (int index = 0; index < count; ++index) {
      const io::Dataset data = part(index, count, options);
      EXPECT_EQ(data.columns(), whole.columns());
      EXPECT_EQ(data.input().data_type(), whole.input().data_type());
      rows.push_back(data.rows());
      if (data.rows() == 0) continue;
      std::ranges::copy(values_of(data), std::back_inserter(values));
      std::ranges::copy(weights_of(data), std::back_inserter(weights));
    }
    EXPECT_TRUE(values == values_of(whole)) << count << " parts";
    EXPECT_TRUE(weights == weights_of(whole)) << count << " parts";
    return rows;
  }
};

TEST_F(InParts, ArraysAreCutAtAnyRow) {
  for (const char* by_column : {"False", "True"}) {
    folder.write("a.npy", npy("'<f8'", "(10, 3)", bytes_of(counting(30)), by_column));
    EXPECT_EQ(divide(3, {.weights = "1"}), (Counts{3, 4, 3}));
    EXPECT_EQ(std::ranges::max(divide(13)), 1);
  }
}

TEST_F(InParts, OneThatDoesNotExistIsRefused) {
  folder.write("a.csv", "x\n1\n2\n");
  EXPECT_THROW(part(2, 2), InvalidArgument);
  EXPECT_THROW(part(-1, 2), InvalidArgument);
  EXPECT_THROW(part(0, 0), InvalidArgument);
}

TEST_F(InParts, ArraysBeyondTheBudgetAreReadInPlace) {
  folder.write("a.npy", npy("'<f8'", "(100000, 2)", bytes_of(counting(200'000))));
  folder.write("b.npy", npy("'<f8'", "(50000, 2)", bytes_of(counting(100'000))));
  EXPECT_FALSE(
      io::detail::DatasetAccess::state(part(1, 2, {.host_memory = mebibyte})).shards.empty());
  EXPECT_NEAR(divide(2, {.host_memory = mebibyte})[1], 75'000, 2);
}

TEST_F(InParts, ParquetIsCutBetweenRowGroups) {
  folder.write("a.parquet", parquet_of(counting(2000), 2, 100));
  for (const int threads : {1, 2}) {
    EXPECT_EQ(divide(3, {.threads = threads}), (Counts{300, 400, 300}));
  }
  EXPECT_EQ(std::ranges::count(divide(12), 0), 2);
}

TEST_F(InParts, MixedFilesAgreeOnColumnsAndType) {
  folder.write("a.npy", npy("'<f4'", "(50, 2)", bytes_of(std::vector<float>(100, 0.5F))));
  folder.write("b.csv", "0.1,2\n3,4\n");
  folder.write("c.npy", npy("'<f4'", "(0, 2)", ""));
  folder.write("d.npy", npy("'<f8'", "(7, 2)", bytes_of(counting(14))));
  for (int count = 1; count <= 9; ++count) divide(count);
  EXPECT_EQ(part(0, 4).input().data_type(), DataType::float64);
}

TEST_F(InParts, ABadValueConcernsOnePartAndIsNamedByItsRowInTheFile) {
  Values values = counting(200);
  values[180] = std::numeric_limits<double>::infinity();
  for (const std::string& contents :
       {npy("'<f8'", "(100, 2)", bytes_of(values)), parquet_of(values, 2, 10)}) {
    folder.write("shard", contents);
    EXPECT_EQ(part(0, 2).rows(), 50);
    EXPECT_TRUE(fails_with<BadInput>([&] { part(1, 2); }, {"row 90 "}));
  }
}

}  // namespace
}  // namespace tilemeans::testing
