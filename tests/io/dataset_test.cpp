#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <numeric>
#include <thread>

#include "tests/io/files.hpp"

namespace tilemeans::testing {
namespace {

using Columns = Files;
using Shards = Files;
using Arrays = Files;

const std::string people = "id,name,height,mass,w\n7,a,1.5,60,1\n3,b,,70,2\n9,c,1.75,80,3\n";

TEST_F(Arrays, KeepANarrowTypeThatIsAskedFor) {
  const std::string bytes = bytes_of<std::int8_t>({1, -2, 3, 4, 5, -128});
  const std::string file = npy("'|i1'", "(2, 3)", bytes);
  const io::ReadOptions narrow{.data_type = DataType::int8};
  const io::Dataset whole = open("a.npy", file, narrow);
  ASSERT_EQ(whole.input().data_type(), DataType::int8);
  EXPECT_EQ(values_as<std::int8_t>(whole.input()), (Values{1, -2, 3, 4, 5, -128}));
  io::ReadOptions some = narrow;
  some.columns = {whole.columns()[2], whole.columns()[0]};
  EXPECT_EQ(values_as<std::int8_t>(open("b.npy", file, some).input()), (Values{3, 1, -128, 4}));

  // 1, 2, 3 and 4, with their bytes in the other order.
  const std::string swapped = bytes_of<std::uint16_t>({0x003c, 0x0040, 0x0042, 0x0044});
  const io::Dataset halves =
      open("c.npy", npy("'>f2'", "(2, 2)", swapped), {.data_type = DataType::float16});
  EXPECT_EQ(values_as<std::uint16_t>(halves.input()), (Values{0x3c00, 0x4000, 0x4200, 0x4400}));

  EXPECT_TRUE(refuses("d.npy", npy("'|u1'", "(2, 3)", bytes), {"d.npy", "int8"}, narrow));
  EXPECT_TRUE(refuses("e.npy", npy("'|i1'", "(2, 3)", bytes, "True"), {"row-major"}, narrow));
  EXPECT_TRUE(refuses("f.csv", "1,2\n3,4\n", {"f.csv", "leave --dtype out"}, narrow));
  some.missing = io::Missing::drop;
  EXPECT_TRUE(refuses<InvalidArgument>("g.npy", file, {"--missing drop"}, some));
}

TEST_F(Columns, OptionsChooseFeaturesWeightsAndKeptColumns) {
  const io::Dataset data =
      open("a.csv", people, {.weights = "w", .keep = {"id"}, .missing = io::Missing::drop});
  EXPECT_EQ(data.columns(), (Names{"height", "mass"}));
  EXPECT_EQ(values_of(data), (Values{1.5, 60, 1.75, 80}));
  EXPECT_EQ(weights_of(data), (Values{1, 3}));
  EXPECT_EQ(data.summary().dropped_rows, 1);
  EXPECT_EQ(data.original_row(1), 2);
  Names reasons;
  for (const io::LeftOut& column : data.summary().left_out)
    reasons.push_back(column.column + " " + column.reason);
  EXPECT_EQ(reasons, (Names{"id kept", "name text", "w weights"}));
  EXPECT_EQ(values_of(open("a.csv", people, {.columns = {"w", "MASS"}})),
            (Values{1, 60, 2, 70, 3, 80}));
}

TEST_F(Columns, MistakesAreExplained) {
  EXPECT_TRUE(refuses<InvalidArgument>("a.csv", people, {"'hieght'", "did you mean 'height'"},
                                       {.columns = {"hieght"}}));
  EXPECT_TRUE(
      refuses<InvalidArgument>("a.csv", people, {"--exclude", "'mass'"}, {.exclude = {"mas"}}));
  EXPECT_TRUE(refuses<InvalidArgument>("a.csv", people, {"never features"},
                                       {.columns = {"w"}, .weights = "w"}));
  EXPECT_TRUE(refuses<InvalidArgument>("a.csv", people, {"twice"}, {.columns = {"w", "w"}}));
  EXPECT_TRUE(refuses("a.csv", people, {"line 2", "'name'", "'a'"}, {.columns = {"name"}}));
  EXPECT_TRUE(refuses("a.csv", "x,w\n1,1\n2,-1\n", {"line 3", "negative"}, {.weights = "w"}));
  EXPECT_TRUE(refuses("a.csv", "x,y\n1,NA\nNA,2\n", {"every row"}, {.missing = io::Missing::drop}));
}

TEST_F(Columns, AModelsFeaturesAreFoundByNameOrElseByPosition) {
  const io::ReadOptions named{.model = model_of({0, 0}, 2, {"x", "y"}, DataType::float32)};
  const io::Dataset data = open("a.csv", "z,y,x\n9,2,1\n", named);
  EXPECT_EQ(values_of(data), (Values{1, 2}));
  EXPECT_EQ(values_of(open("a.csv", "5,6\n", named)), (Values{5, 6}));
  EXPECT_TRUE(refuses("a.csv", "x,why\n1,2\n", {"no column 'y'", "the model"}, named));

  const io::ReadOptions nameless{.model = model_of({0, 0}, 2, {"0", "1"})};
  EXPECT_EQ(values_of(open("a.csv", "a,b\n5,6\n", nameless)), (Values{5, 6}));
  EXPECT_TRUE(refuses("a.csv", "5,6,7\n", {"3 features", "has 2"}, nameless));
}

TEST_F(Shards, AreReadInSortedOrderAndMatchedByName) {
  folder.write("d/part-2.csv", "y;x\n4,5;3\n");
  folder.write("d/part-1.csv", "x,y\n1,2\n");
  folder.write("d/part-0.csv", "");
  folder.write("d/year=3/part-0.csv", "x,y\n5,6\n");
  for (const char* name : {"d/_SUCCESS", "d/.part-1.csv.crc", "d/_temporary/a.csv", "d/notes.md"})
    folder.write(name, "junk");
  const io::Dataset data = io::Dataset::open({folder / "d"});
  EXPECT_EQ(values_of(data), (Values{1, 2, 3, 4.5, 5, 6}));

  const auto open_folder = [&] { io::Dataset::open({folder / "d"}); };
  folder.write("d/part-3.csv", "x,z\n1,2\n");
  EXPECT_TRUE(fails_with<BadInput>(open_folder, {"part-3.csv has no column 'y'", "part-1.csv"}));
  folder.write("d/part-3.csv", "x,y,z\n1,2,3\n");
  EXPECT_TRUE(fails_with<BadInput>(open_folder, {"part-3.csv", "'z'", "--columns"}));
}

TEST_F(Shards, APipeIsReadOnceAndAWaitForItCanBeStopped) {
  const auto pipe = folder / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  for (const std::string& bytes : {std::string("x\n1\n2\n"), npy("'|u1'", "(2,)", "\1\2")}) {
    const std::jthread writer([&] {
      const int end = ::open(pipe.c_str(), O_WRONLY);
      EXPECT_EQ(write(end, bytes.data(), bytes.size()), std::ssize(bytes));
      close(end);
    });
    EXPECT_EQ(values_of(io::Dataset::open({pipe})), (Values{1, 2}));
  }
  std::stop_source stop;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    stop.request_stop();
  });
  EXPECT_THROW(io::Dataset::open({pipe}, {.stop = stop.get_token()}), Cancelled);
}

TEST_F(Arrays, NpyInAnyTypeOrderAndEndianness) {
  const Values expected{1, 2, 3, 4};
  const auto check = [&](const std::string& file, DataType type) {
    const io::Dataset data = open("a.npy", file);
    EXPECT_EQ(values_of(data), expected) << file;
    EXPECT_EQ(data.input().data_type(), type) << file;
  };
  check(npy("'<f8'", "(2, 2)", bytes_of(expected)), DataType::float64);
  check(npy("'<f4'", "(2, 2)", bytes_of<float>({1, 3, 2, 4}), "True"), DataType::float32);
  check(npy("'<f2'", "(4,)", bytes_of<std::uint16_t>({0x3C00, 0x4000, 0x4200, 0x4400})),
        DataType::float32);
  check(npy("'>i2'", "(2, 2)", bytes_of<std::uint16_t>({0x100, 0x200, 0x300, 0x400})),
        DataType::float32);
  check(npy("'<u4'", "(2L, 2L)", bytes_of<std::uint32_t>({1, 2, 3, 4})), DataType::float64);
  EXPECT_EQ(values_of(open("a.npy", npy("'|i1'", "(2,)", "\xFF\x02"))), (Values{-1, 2}));
  EXPECT_EQ(values_of(open("a.npy", npy("'<f2'", "(1,)", "\x01\x80"))), (Values{-0x1p-24}));

  const auto ids = bytes_of<std::int64_t>({(1LL << 62) + 1, 5, 2, -1, 6, 3});
  const io::Dataset data =
      open("a.npy", npy("'<i8'", "(2, 3)", ids), {.weights = "2", .keep = {"0"}});
  EXPECT_EQ(values_of(data), (Values{5, 6}));
  EXPECT_EQ(weights_of(data), (Values{2, 3}));
  EXPECT_EQ(labels_of(data), "\"0\",cluster\n4611686018427387905,0\n-1,1\n");
}

TEST_F(Arrays, VeryWideRowsAreReadWholeOrByName) {
  Values values(200'000);
  std::iota(values.begin(), values.end(), 0);
  const std::string file = npy("'<f8'", "(2, 100000)", bytes_of(values));
  EXPECT_TRUE(values_of(open("a.npy", file)) == values);
  EXPECT_EQ(values_of(open("a.npy", file, {.columns = {"99999", "0"}})),
            (Values{99'999, 0, 199'999, 100'000}));
}

TEST_F(Arrays, VectorFiles) {
  const std::string two = bytes_of<std::int32_t>({2});
  const std::string row = bytes_of<float>({1.5, 2});
  EXPECT_EQ(values_of(open("a.fvecs", two + row + two + row)), (Values{1.5, 2, 1.5, 2}));
  EXPECT_EQ(values_of(open("a.fbin", two + two + row + row)), (Values{1.5, 2, 1.5, 2}));
  EXPECT_EQ(values_of(open("a.bvecs", two + "\xFF\x01")), (Values{255, 1}));
  EXPECT_TRUE(refuses("a.fvecs", two + row + bytes_of<int>({5}) + row, {"row 1", "length 5"}));
  EXPECT_TRUE(refuses("a.fvecs", two + row + two, {"cut short"}));
  EXPECT_TRUE(refuses("a.fbin", two + two + row, {"cut short", "2 rows"}));
}

TEST_F(Arrays, UnusableNpyFilesSayWhy) {
  const std::string data = bytes_of<float>({1, 2, 3, NAN});
  EXPECT_TRUE(
      refuses("a.npy", npy("'<f4'", "(2, 2)", data), {"a.npy, row 1", "column '1'", "missing"}));
  EXPECT_TRUE(refuses("a.npy", npy("'<f4'", "(3, 2)", data), {"cut short"}));
  EXPECT_TRUE(refuses("a.npy", npy("'<f4'", "(1, 2)", data), {"longer"}));
  EXPECT_TRUE(refuses("a.npy", npy("'<f4'", "(1, 2, 2)", data), {"3 dimensions"}));
  EXPECT_TRUE(refuses("a.npy", npy("'|O'", "(2,)", data), {"dtype '|O'"}));
  EXPECT_TRUE(refuses("a.npy", npy("[('a', '<f4')]", "(4,)", data), {"named fields"}));
  EXPECT_TRUE(refuses("a.npy", "x,y\n1,2\n", {"not a .npy file"}));
}

}  // namespace
}  // namespace tilemeans::testing
