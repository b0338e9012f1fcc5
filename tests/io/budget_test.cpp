#include <charconv>
#include <cmath>
#include <random>

#include "tests/io/arrow_files.hpp"
#include "tests/io/files.hpp"

namespace tilemeans::testing {
namespace {

Values random_values(std::int64_t count) {
  std::mt19937 random(3);
  Values values(count);
  for (double& value : values) value = static_cast<double>(random() % 10'000'000) / 8;
  return values;
}

std::string csv_of(const Values& values, std::int64_t features) {
  std::string text;
  for (std::int64_t f = 0; f < features; ++f)
    text += "c" + std::to_string(f) + (f + 1 < features ? "," : "\n");
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    char digits[32];
    text.append(digits, std::to_chars(digits, digits + sizeof digits, values[i]).ptr);
    text += (i + 1) % features == 0 ? '\n' : ',';
  }
  return text;
}

std::string npy_of(const Values& values, std::int64_t features) {
  return npy(
      "'<f8'",
      "(" + std::to_string(std::ssize(values) / features) + ", " + std::to_string(features) + ")",
      bytes_of(values));
}

class Budget : public Files {
 protected:
  /// Opens under exactly the minimum that a one-byte budget names.
  io::Dataset open_at_minimum(const std::vector<std::filesystem::path>& files,
                              io::ReadOptions options) {
    const auto named_minimum = [&](std::int64_t budget) -> std::int64_t {
      options.host_memory = budget;
      try {
        io::Dataset::open(files, options);
      } catch (const OutOfMemory& error) {
        return error.minimum_bytes();
      }
      return 0;
    };
    const std::int64_t minimum = named_minimum(1);
    EXPECT_EQ(named_minimum(minimum - 1), minimum);
    options.host_memory = minimum;
    io::Dataset data = io::Dataset::open(files, options);
    EXPECT_EQ(data.summary().minimum_bytes, minimum);
    EXPECT_LE(data.summary().peak_bytes, minimum);
    return data;
  }
};

TEST_F(Budget, EveryFormatGivesTheSameValuesOnEveryPath) {
  constexpr std::int64_t rows = 30'000;
  const Values values = random_values(rows * 8);
  const std::string csv = csv_of(values, 8);
  const std::pair<const char*, std::string> files[] = {
      {"a.csv", csv},
      {"a.csv.gz", packed("gzip", csv.substr(0, 1001)) + packed("gzip", csv.substr(1001))},
      {"a.csv.zst", packed("zstd", csv)},
      {"a.npy", npy_of(values, 8)},
      {"a.npy.zst", packed("zstd", npy_of(values, 8))},
      {"one-group.parquet", parquet_of(values, 8, rows)},
      {"groups.parquet", parquet_of(values, 8, 2001)},
      {"lists.parquet", parquet_of(values, 8, 7000, true)}};
  for (const auto& [name, contents] : files) {
    SCOPED_TRACE(name);
    io::Dataset ample = open(name, contents, {.threads = 3});
    EXPECT_TRUE(ample.in_memory());
    EXPECT_TRUE(values_of(ample) == values);
    ample.move_to_disk();
    EXPECT_TRUE(values_of(ample) == values);

    const io::Dataset tight = open_at_minimum({folder / name}, {.threads = 3});
    EXPECT_FALSE(tight.in_memory());
    EXPECT_TRUE(values_of(tight) == values);
    EXPECT_EQ(tight.held_bytes(), ample.held_bytes());
    EXPECT_LT(tight.held_bytes(), mebibyte);

    const std::int64_t budget = tight.summary().minimum_bytes + 3 * mebibyte;
    const io::Dataset between =
        io::Dataset::open({folder / name}, {.host_memory = budget, .threads = 3});
    EXPECT_LE(between.summary().peak_bytes, budget);
    EXPECT_TRUE(values_of(between) == values);
  }
  EXPECT_TRUE(refuses("a.gz", packed("gzip", csv).substr(0, 300'000), {"a.gz", "cut short"}));
}

TEST_F(Budget, EightMebibytesReadFiftyOfParquetWithLargeDictionaries) {
  const Values values = random_values(std::int64_t{200'000} * 32);
  const io::Dataset data =
      open("a.parquet", parquet_of(values, 32, 200'000), {.host_memory = 8 * mebibyte});
  EXPECT_LE(data.summary().peak_bytes, 8 * mebibyte);
  EXPECT_TRUE(values_of(data) == values);
}

TEST_F(Budget, DroppedRowsWeightsAndKeptColumnsSurviveTheDisk) {
  Values values = random_values(std::int64_t{40'000} * 4);
  Values features;
  Values weights;
  for (std::size_t r = 0; r < 40'000; ++r) {
    values[4 * r] = static_cast<double>(r);
    if (r % 7 == 0 || r == 39'999) {
      values[4 * r + 1 + r % 3] = NAN;
    } else {
      features.insert(features.end(), {values[4 * r + 1], values[4 * r + 2]});
      weights.push_back(values[4 * r + 3]);
    }
  }
  for (const std::string& contents : {csv_of(values, 4), parquet_of(values, 4, 15'000)}) {
    const io::ReadOptions options{.weights = "c3", .keep = {"c0"}, .missing = io::Missing::drop};
    const std::string labels = labels_of(open("a", contents, options));
    EXPECT_TRUE(labels.starts_with("c0,cluster\n0,-1\n1,0\n") && labels.ends_with("\n39999,-1\n"));
    const io::Dataset tight = open_at_minimum({folder / "a"}, options);
    EXPECT_FALSE(tight.in_memory());
    EXPECT_TRUE(values_of(tight) == features && weights_of(tight) == weights);
    EXPECT_EQ(tight.original_row(6), 8);
    EXPECT_TRUE(labels_of(tight) == labels);
  }
}

TEST_F(Budget, TheMinimumCoversALongLineInALaterShard) {
  const auto first = folder.write("1.csv", "n,x\na,1\n");
  const auto second =
      folder.write("2.csv", "n,x\nb,2\nc,3\nd,4\n" + std::string(mebibyte, 'e') + ",5\n");
  EXPECT_EQ(values_of(open_at_minimum({first, second}, {.keep = {"n"}})), (Values{1, 2, 3, 4, 5}));
}

TEST_F(Budget, ArrayShardsAreReadInPlaceAndChecked) {
  Values values = random_values(std::int64_t{40'000} * 4);
  const auto middle = values.begin() + 60'000;
  folder.write("d/1.npy", npy_of({values.begin(), middle}, 4));
  folder.write("d/2.npy", npy_of({middle, values.end()}, 4));
  const io::ReadOptions options{.host_memory = mebibyte, .spill_directory = folder / "absent"};
  EXPECT_TRUE(values_of(io::Dataset::open({folder / "d"}, options)) == values);
  values.back() = INFINITY;
  EXPECT_TRUE(
      refuses("a.npy", npy_of(values, 4), {"row 39999", "column '3'", "infinite"}, options));
  EXPECT_TRUE(
      refuses<IoError>("a.csv", csv_of(values, 4), {"absent"},
                       {.host_memory = 2 * mebibyte, .spill_directory = folder / "absent"}));
}

TEST_F(Budget, AStopRequestEndsEveryReader) {
  const Values values = random_values(std::int64_t{100'000} * 4);
  for (const std::string& contents :
       {csv_of(values, 4), npy_of(values, 4), parquet_of(values, 4, 100'000)}) {
    std::stop_source stop;
    const auto on_progress = [&](const io::ReadProgress& progress) {
      EXPECT_LT(progress.fraction.value_or(1), 0.5);
      stop.request_stop();
    };
    EXPECT_THROW(
        open("a", contents, {.threads = 1, .stop = stop.get_token(), .on_progress = on_progress}),
        Cancelled);
  }
}

}  // namespace
}  // namespace tilemeans::testing
