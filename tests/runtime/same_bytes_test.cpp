// Every way of computing gives the naive reference's bytes.

#include <cfenv>
#include <cmath>
#include <random>

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "src/api/tuned.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/reference.hpp"

namespace tilemeans::testing {
namespace {

enum class Flavour { plain, ties, offset, huge, tiny, outlier, mixed_scales, far_groups, count };

struct Case {
  Table rows;
  Table start;
};

Case awkward_case(int seed) {
  std::mt19937_64 random(seed);
  const auto flavour = static_cast<Flavour>(seed % static_cast<int>(Flavour::count));
  const DataType type = random() % 2 == 0 ? DataType::float32 : DataType::float64;
  const bool single = type == DataType::float32;
  const std::int64_t widths[] = {1, 2, 3, 4, 5, 9, 16, 17, 33, 70, 131};
  const std::int64_t features = widths[seed % std::size(widths)];
  const std::int64_t counts[] = {1, 2, 7, 17, 64, 65, 150};
  const std::int64_t k = counts[seed % std::size(counts)];
  const std::int64_t rows = k + static_cast<std::int64_t>(random() % 500);

  std::vector<double> values = blobs(rows, features, 9, seed, DataType::float64).values;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    double& x = values[i];
    switch (flavour) {
      case Flavour::ties: x = std::round(x); break;
      case Flavour::offset: x += single ? 1e5 : 1e14; break;
      case Flavour::huge: x *= single ? 1e38 : 1e140; break;
      case Flavour::tiny: x *= single ? 1e-42 : 1e-161; break;
      case Flavour::outlier: x = random() % 300 == 0 ? 1e30 : x; break;
      case Flavour::mixed_scales:
        x *= std::ldexp(1, static_cast<int>(i % features * 7 % 40) - 20);
        break;
      case Flavour::far_groups: x += i / features % 2 == 0 ? 1e6 : -1e6; break;
      default: break;
    }
  }
  std::vector<double> weights;
  for (std::int64_t i = 0; seed % 3 == 0 && i < rows; ++i)
    weights.push_back(i % 5 == 1 ? 0 : static_cast<double>(1 + random() % 1000) / 77);
  Table table(std::move(values), features, type, std::move(weights));
  Table start = table.first_rows(k);
  return {std::move(table), std::move(start)};
}

void expect_reference_bytes(const Case& c, int max_iter, const std::vector<Way>& ways) {
  const ReferenceFit expected = reference_fit(c.rows.values, c.rows.features, c.rows.type,
                                              c.rows.weights, c.start.values, max_iter);
  const Options options{
      .k = c.start.rows(), .initial_centroids = c.start.input(), .max_iter = max_iter, .tol = 0};
  for (const Way& way : ways) {
    if (way.execution.device != Device::cpu()) {
      EXPECT_TRUE(same_bytes(fit_by(way, c.rows.input(), options), expected)) << way.name;
      continue;
    }
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      if ((target & (HWY_AVX3 | HWY_AVX2 | HWY_ALL_NEON | HWY_STATIC_TARGET)) == 0) continue;
      hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
      EXPECT_TRUE(same_bytes(fit_by(way, c.rows.input(), options), expected))
          << way.name << ", " << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

std::vector<Way> cpu_ways() {
  std::vector<Way> ways = every_way();
  std::erase_if(ways, [](const Way& way) { return way.execution.device != Device::cpu(); });
  return ways;
}

class AwkwardData : public ::testing::TestWithParam<int> {};

TEST_P(AwkwardData, GivesTheReferenceBytes) {
  for (int seed = GetParam(); seed < 40; seed += 4) {
    SCOPED_TRACE(seed);
    expect_reference_bytes(awkward_case(seed), 5, every_way());
  }
}

TEST_P(AwkwardData, GivesTheSameSeedsAndRestarts) {
  for (int seed = 100 + GetParam(); seed < 116; seed += 4) {
    const Case c = awkward_case(seed);
    const Options options{.k = std::min<std::int64_t>(c.start.rows(), 30),
                          .init = static_cast<Init>(seed % 5 % 3),
                          .n_init = 1 + seed % 2,
                          .max_iter = 2,
                          .seed = 7,
                          .standardize = seed % 7 == 0};
    const std::vector<Way> ways = every_way();
    const Result expected = fit_by(ways[0], c.rows.input(), options);
    for (const Way& way : ways) {
      EXPECT_TRUE(same_bytes(fit_by(way, c.rows.input(), options), expected))
          << way.name << ", seed " << seed;
    }
    EXPECT_EQ(expected.model.predict(c.rows.input()), expected.labels) << seed;
    EXPECT_EQ(expected.model.score(c.rows.input()), -expected.inertia) << seed;
    std::vector<std::int32_t> labels(c.rows.rows());
    Predictor(expected.model, {.device = Device::cpu()}).predict(c.rows.input(), labels);
    EXPECT_EQ(labels, expected.labels) << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeded, AwkwardData, ::testing::Range(0, 4));

// A centroid's move can underflow too, which ends the iterations while clusters are still empty.
TEST(Underflow, EndsAFitAsItDoesTheReference) {
  for (int seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    std::vector<double> values = blobs(300, 1, 9, seed, DataType::float64).values;
    for (double& x : values) x *= 1e-161;
    const Table rows(std::move(values), 1, DataType::float64, {});
    expect_reference_bytes({rows, rows.first_rows(40)}, 8, cpu_ways());
  }
}

TEST(Pruning, StaysExactThroughALongFit) {
  for (const std::int64_t features : {2, 6, 24}) {
    const Table rows = blobs(2500, features, 5, features);
    expect_reference_bytes({rows, rows.first_rows(200)}, 25, cpu_ways());
  }
}

// Up to 4,095 clusters, a label shares a word with its row's place.
TEST(Boxes, RememberLabelsOnBothSidesOfTheirPackedLimit) {
  const Table rows = blobs(5000, 2, 5, 3);
  for (const std::int64_t k : {4095, 4096}) {
    const Table start = rows.first_rows(k);
    const Options options{.k = k,
                          .initial_centroids = start.input(),
                          .max_iter = 2,
                          .tol = 0,
                          .execution = {Device::cpu()}};
    EXPECT_TRUE(same_bytes(detail::fit(rows.input(), options, {.method = "boxes"}),
                           detail::fit(rows.input(), options, {.method = "screen"})))
        << k;
  }
}

TEST(WideRows, MoveCentroidsInPiecesToTheReferenceMeans) {
  const Table rows = blobs(60, 531, 3, 2);
  expect_reference_bytes({rows, rows.first_rows(4)}, 3, cpu_ways());
}

TEST(KernelVariants, AllMatchTheReference) {
  const Table rows = blobs(4099, 40, 30, 1);
  expect_reference_bytes({rows, rows.first_rows(101)}, 2, every_way());
}

// In every column the row is rounded away from its nearest centroid and that centroid away from
// it, each by nearly half a step, while the runner-up is rounded towards it.
TEST(ErrorBound, IsNeededInFull) {
  constexpr double top = 2 * 5792 - 1.0;
  const auto diagonal = [](std::initializer_list<double> points) {
    std::vector<double> values;
    for (const double point : points) values.insert(values.end(), 16, point);
    return Table(values, 16, DataType::float64);
  };
  const Table rows = diagonal({0, top, 100.45, top / 3, top / 3 * 2});
  const Model model = Model::from_centroids(diagonal({90.55, 109.55}).input());
  const auto label_with = [&](double bound_scale) {
    std::int32_t label = -1;
    detail::predict(model, rows.input(), [&](const LabelBatch& batch) { label = batch.labels[2]; },
                    {.device = Device::cpu()}, {.method = "int16", .bound_scale = bound_scale});
    return label;
  };
  EXPECT_EQ(label_with(1), 1);
  EXPECT_EQ(label_with(0.25), 0);
}

TEST(Inputs, EveryLayoutGivesTheSameBytes) {
  Table table = blobs(700, 5, 6, 4);
  for (double& value : table.values) value = std::round(8 * value) + 40;
  table = Table(table.values, 5, DataType::float32, std::vector<double>(700, 0.3));
  std::vector<float> by_column(700 * 5);
  std::vector<std::uint8_t> padded_bytes(700 * 7);
  std::vector<std::int8_t> backwards(700 * 5);
  std::vector<Float16> halves(700 * 5);
  for (int i = 0; i < 700; ++i) {
    for (int f = 0; f < 5; ++f) {
      const double value = table.values[i * 5 + f];
      by_column[f * 700 + i] = static_cast<float>(value);
      padded_bytes[i * 7 + f] = static_cast<std::uint8_t>(value);
      backwards[(699 - i) * 5 + f] = static_cast<std::int8_t>(value);
      const int exponent = std::ilogb(value);
      halves[i * 5 + f].bits = static_cast<std::uint16_t>(
          ((exponent + 14) << 10) + static_cast<int>(std::ldexp(value, 10 - exponent)));
    }
  }
  TableSource source(table);
  TableSource column_source(table, true);
  for (const bool standardize : {false, true}) {
    const Options options{.k = 6, .max_iter = 3, .standardize = standardize};
    const Result expected = fit(table.input(), options);
    for (const Input& input :
         {Input(MatrixView<float>{by_column.data(), 700, 5, 1, 700}, table.weights),
          Input(MatrixView<std::uint8_t>{padded_bytes.data(), 700, 5, 7}, table.weights),
          Input(MatrixView<std::int8_t>{&backwards[699 * 5], 700, 5, -5}, table.weights),
          Input(MatrixView<Float16>{halves.data(), 700, 5}, table.weights), Input(source),
          Input(column_source)}) {
      EXPECT_TRUE(same_bytes(fit(input, options), expected)) << to_string(input.data_type());
    }
  }
}

TEST(FloatModes, TheCallersAreOverriddenAndRestored) {
  const Table rows = blobs(900, 7, 4, 5, DataType::float64);
  const Options options{
      .k = 9, .max_iter = 4, .execution = {.device = Device::cpu(), .threads = 3}};
  const Result expected = fit(rows.input(), options);
  std::fesetround(FE_UPWARD);
  const Result actual = fit(rows.input(), options);
  const int mode_after = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(same_bytes(actual, expected));
  EXPECT_EQ(mode_after, FE_UPWARD);
}

TEST(Transform, GivesEveryCanonicalDistance) {
  const Table rows = blobs(300, 19, 4, 6);
  const Table centroids = rows.first_rows(11);
  std::vector<double> expected;
  for (int i = 0; i < 300; ++i) {
    for (int c = 0; c < 11; ++c)
      expected.push_back(
          std::sqrt(reference_distance(&rows.values[i * 19], &centroids.values[c * 19], 19)));
  }
  for (const Way& way : every_way()) {
    std::vector<double> actual;
    detail::transform(
        Model::from_centroids(centroids.input()), rows.input(),
        [&](std::int64_t first, std::span<const double> distances) {
          EXPECT_EQ(first * 11, std::ssize(actual));
          actual.insert(actual.end(), distances.begin(), distances.end());
        },
        way.execution, way.tuning);
    EXPECT_EQ(actual, expected) << way.name;
  }
}

}  // namespace
}  // namespace tilemeans::testing
