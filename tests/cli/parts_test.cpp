// Flags' values, the progress bar and the report's history.

#include "tests/cli/harness/harness.hpp"
#include "tools/kmeans-cli/history.hpp"
#include "tools/kmeans-cli/progress_line.hpp"
#include "tools/kmeans-cli/race_output.hpp"
#include "tools/kmeans-cli/text.hpp"
#include "tools/kmeans-cli/values.hpp"

namespace tilemeans::testing {
namespace {

using namespace cli;

TEST(CliRace, NamesTheWinnerAndGivesTheRates) {
  const std::vector<MethodRate> race{{"fused-int8", 800}, {"cublas", 600}, {"fused", 200}};
  EXPECT_EQ(race_json(race).dump(), R"({"winner":"fused-int8","pairs_per_second":)"
                                    R"({"fused-int8":800.0,"cublas":600.0,"fused":200.0}})");
  EXPECT_EQ(race_text(race), "fused-int8 won, cublas had 75%, fused had 25% of its speed");
}

TEST(CliValues, Sizes) {
  EXPECT_EQ(parse_size("123456"), 123456);
  EXPECT_EQ(parse_size("512MiB"), 512 << 20);
  EXPECT_EQ(parse_size("2GB"), 2'000'000'000);
  EXPECT_EQ(parse_size("1.5 g"), 3 << 29);
  EXPECT_EQ(parse_size("4G"), 4LL << 30);
  EXPECT_EQ(parse_size("010kb"), 10'000);
  EXPECT_EQ(parse_size("2e6B"), 2'000'000);
  EXPECT_EQ(parse_size("1234567.5KiB"), 1'264'197'120);
  EXPECT_EQ(parse_size("3TB"), 3'000'000'000'000);
  for (const char* text :
       {"", "0", "-1", "MiB", "2 apples", "1e30", "nan", "0.1", "1 5G", "1_000", "1,5G", "0x10"}) {
    EXPECT_THROW(parse_size(text), InvalidArgument) << text;
  }
}

TEST(CliValues, CountsAreDecimalAndWhole) {
  EXPECT_EQ(parse_count("010", 0, 100), 10);
  EXPECT_EQ(parse_count("2.5e1", 0, 100), 25);
  for (const char* text : {"", "0x10", "1.5", "1e-1", "-1", "101", "99999999999999999999", "3k"}) {
    EXPECT_THROW(parse_count(text, 0, 100), InvalidArgument) << text;
  }
}

TEST(CliValues, ListsAndRanges) {
  EXPECT_EQ(parse_ks("2..4,9,100..350:100"),
            (std::vector<std::int64_t>{2, 3, 4, 9, 100, 200, 300}));
  for (const char* text : {"", "5..2", "2..", "0..3", "2..9:0", "2,,3", "1..2000000000"}) {
    EXPECT_THROW(parse_ks(text), InvalidArgument) << text;
  }
  EXPECT_EQ(parse_names("a b,c\\,d"), (std::vector<std::string>{"a b", "c,d"}));
}

TEST(CliValues, OneCheckpointIntervalReplacesTheOther) {
  Checkpointing checkpoint;
  parse_interval("5", checkpoint);
  EXPECT_EQ(checkpoint.every_iterations, 5);
  EXPECT_EQ(checkpoint.every.count(), 0);
  parse_interval("10m", checkpoint);
  EXPECT_EQ(checkpoint.every_iterations, 0);
  EXPECT_EQ(checkpoint.every.count(), 600'000);
  parse_interval("1.5 H", checkpoint);
  EXPECT_EQ(checkpoint.every.count(), 5'400'000);
  EXPECT_THROW(parse_interval("1.5", checkpoint), InvalidArgument);
}

TEST(CliProgress, LineFitsEveryWidth) {
  Activity activity{"iterating", "start 2/10", 0.5, "step 150, inertia 1.2346e+12", true};
  EXPECT_EQ(bar_line(activity, 65, 50, false), "iterating start 2/10 #####------  50%  <1:05 left");
  EXPECT_EQ(bar_line(activity, 65, 25, false), "iterating 50% <1:05 left");
  for (const std::optional<double> fraction : {std::optional<double>(), {0.0}, {0.5}, {1.0}}) {
    activity.fraction = fraction;
    for (std::size_t width = 0; width < 140; ++width) {
      for (const double left : {1.0, 1e6}) {
        EXPECT_LE(width_of(bar_line(activity, left, width, true)), width);
      }
    }
  }
}

TEST(CliProgress, TimeLeftFollowsTheRecentPace) {
  TimeLeft estimate;
  EXPECT_FALSE(estimate.update(0, 0.2).has_value());  // As after a resume.
  EXPECT_NEAR(*estimate.update(100, 0.3), 700, 1e-6);
  estimate.update(110, 0.4);
  EXPECT_NEAR(*estimate.update(120, 0.5), 50, 1e-6);
}

TEST_F(Cli, TerminalGetsABarThatIsErasedAtTheEnd) {
  const Exit exit = Program(folder, "TERM=xterm LC_ALL=C fit towns.csv -k 12", 40).wait();
  EXPECT_TRUE(mentions(exit.err, {"\rreading", "\riterating", "-----"}));
  EXPECT_EQ(exit.err.find('\n'), std::string::npos);
  EXPECT_TRUE(exit.err.ends_with("\r\x1b[K"));
  for (const std::string& line : split(exit.err, '\r')) EXPECT_LT(line.size(), 40 + 3) << line;
}

TEST(CliHistory, StaysSmallAndEvenAndKeepsBothEnds) {
  Thinned<int> history;
  for (int value = 0; value < 10'001 + 2; ++value) history.add(value);
  const std::vector<int>& points = history.points();
  ASSERT_LE(points.size(), 1024);
  EXPECT_EQ(points.back(), 10'002);
  for (std::size_t index = 0; index + 1 < points.size(); ++index)
    EXPECT_EQ(points[index], 16 * index);
}

}  // namespace
}  // namespace tilemeans::testing
