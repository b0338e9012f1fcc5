// The CPU's screens: their kernels, their bounds, and the work that they save.

#include <algorithm>
#include <cmath>
#include <random>

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "kernels/cpu/amx_kernel.hpp"
#include "src/api/tuned.hpp"
#include "src/backend/cpu/screen/byte_screen.hpp"
#include "src/base/host_memory.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/emulated_amx.hpp"
#include "tests/support/reference.hpp"

namespace tilemeans::testing {
namespace {

using namespace detail;

/// Those of every instruction set here, AMX emulated, and AMX itself if there is any.
void for_each_byte_kernel(const std::function<void(const ByteKernel&)>& visit) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    for (const ByteKernel& kernel : vector_byte_kernels()) {
      SCOPED_TRACE(std::string(kernel.name) + " on " + hwy::TargetName(target));
      visit(kernel);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
  for (const ByteKernel* kernel : {&emulated_amx_kernel(), amx_kernel()}) {
    SCOPED_TRACE(kernel == &emulated_amx_kernel() ? "emulated AMX" : "AMX");
    if (kernel != nullptr) visit(*kernel);
  }
}

using Point = std::vector<std::int32_t>;

Point random_point(std::int64_t features, int reach, std::mt19937& random) {
  Point point(round_up<std::int64_t>(features, 64));
  for (std::int64_t f = 0; f < features; ++f)
    point[f] = static_cast<int>(random() % (2 * reach + 1)) - reach;
  return point;
}

/// Returns by how much the kernel's squared distances fall short at most.
std::int64_t shortfall_of(const ByteKernel& kernel, std::int64_t features, int reach,
                          std::mt19937& random) {
  const std::int64_t words = kernel.words(features);
  const int count = 1 + static_cast<int>(random() % panel_centroids);
  HostMemory memory(nullptr);
  const HostArray<Word> panel(memory, panel_centroids * words);
  const HostArray<std::int32_t> biases(memory, panel_centroids);
  std::ranges::fill(panel.span(), 0);
  std::ranges::fill(biases.span(), unused_byte_bias);
  std::vector<Point> centroids;
  std::vector<Word> one(words);
  for (int c = 0; c < count; ++c) {
    centroids.push_back(random_point(features, reach, random));
    biases[c] =
        round_to_bytes(kernel, Side::centroid, centroids[c].data(), features, 1, one.data()).offset;
    for (std::int64_t w = 0; w < words; ++w) panel[(c / 16 * words + w) * 16 + c % 16] = one[w];
  }

  std::vector<Point> rows;
  std::vector<Word> row_words(64 * words);
  std::vector<std::int32_t> norms;
  std::vector<std::uint16_t> list;
  const unsigned gaps = random() % 3;
  for (int r = 0; r < 64; ++r) {
    rows.push_back(r == 1 ? centroids[0] : random_point(features, reach, random));
    norms.push_back(
        round_to_bytes(kernel, Side::row, rows[r].data(), features, 1, &row_words[r * words])
            .offset);
    if (std::ssize(list) < kernel.rows_at_once && (r == 1 || random() % (1 + gaps * gaps) == 0))
      list.push_back(r);
  }
  std::vector<Hit> hits(most_byte_rows);
  kernel.begin();
  kernel.multiply({panel.data(), biases.data(), ceil_div(count, 16), words, (count - 1) % 16 < 8},
                  row_words.data(), list.data(), static_cast<int>(list.size()), hits.data());
  kernel.end();

  std::int64_t shortfall = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    for (int c = 0; c < count; ++c) {
      std::int64_t squared = 0;
      for (std::int64_t f = 0; f < features; ++f) {
        const int apart = rows[list[i]][f] - centroids[c][f];
        squared += std::int64_t{apart} * apart;
      }
      const std::int64_t short_by =
          squared - (norms[list[i]] - 2 * std::int64_t{hits[i].scores[c]});
      EXPECT_GE(short_by, 0) << features << " features";
      shortfall = std::max(shortfall, short_by);
    }
    for (int c = count; c < round_up(count, 16); ++c)
      EXPECT_LT(hits[i].scores[c], least_byte_score);
  }
  return shortfall;
}

TEST(ByteKernels, GiveSquaredDistancesAndNeverMore) {
  for_each_byte_kernel([](const ByteKernel& kernel) {
    std::mt19937 random(1);
    for (const std::int64_t features : {1, 7, 64, 65, 192, 193, 531}) {
      const std::int64_t halves = kernel.wraps ? 4 * ceil_div<std::int64_t>(features, 192) : 1;
      EXPECT_LE(shortfall_of(kernel, features, 15, random), halves) << features;
      const std::int64_t far = shortfall_of(kernel, features, kernel.limit(), random);
      EXPECT_EQ(far > 1 << 16, kernel.wraps && features >= 64) << features;
    }
  });
}

TEST(ByteKernels, DoNotOverflowOnTheWidestRows) {
  for_each_byte_kernel([](const ByteKernel& kernel) {
    const std::int64_t words = kernel.words(most_byte_features);
    HostMemory memory(nullptr);
    const HostArray<Word> strip(memory, 16 * words);
    const HostArray<std::int32_t> biases(memory, 16);
    std::vector<Word> one(words);
    const auto corner = [&](Side side, int sign) {
      const Point point(most_byte_features, 1000 * sign);
      return round_to_bytes(kernel, side, point.data(), most_byte_features, 1, one.data()).offset;
    };
    for (int c = 0; c < 16; ++c) {
      biases[c] = corner(Side::centroid, c % 2 == 0 ? 1 : -1);
      for (std::int64_t w = 0; w < words; ++w) strip[w * 16 + c] = one[w];
    }
    for (const int sign : {1, -1}) {
      const std::int64_t norm = corner(Side::row, sign);
      std::vector<Hit> hits(most_byte_rows);
      const std::uint16_t list = 0;
      kernel.begin();
      kernel.multiply({strip.data(), biases.data(), 1, words}, one.data(), &list, 1, hits.data());
      kernel.end();
      const std::int32_t same = hits[0].scores[sign > 0 ? 0 : 1];
      const std::int32_t opposite = hits[0].scores[sign > 0 ? 1 : 0];
      EXPECT_EQ(norm - 2 * std::int64_t{same}, 0);
      EXPECT_GE(opposite, least_byte_score);
      EXPECT_LE(norm - 2 * std::int64_t{opposite},
                most_byte_features * 4 * kernel.limit() * kernel.limit());
    }
  });
}

TEST(ByteKernels, AreTriedOnKnownScores) {
  for_each_byte_kernel([](const ByteKernel& kernel) { EXPECT_TRUE(gives_right_scores(kernel)); });
  ByteKernel broken = emulated_amx_kernel();
  broken.multiply = [](const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                       Hit* hits) {
    emulated_amx_kernel().multiply(panel, rows, list, count, hits);
    std::swap(hits[16], hits[17]);
  };
  EXPECT_FALSE(gives_right_scores(broken));
  if (amx_kernel() != nullptr) {
    EXPECT_STREQ(best_byte_kernel().name, "AMX");
  }
}

/// Rows whose later features hardly vary, as a prefix needs.
Table fading(std::int64_t rows, std::int64_t features, std::uint64_t seed) {
  std::vector<double> values = blobs(rows, features, 12, seed).values;
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] /= 1.0 + static_cast<double>(i % features) / 8;
  return Table(values, features);
}

Options from_first_rows(const Table& start, int max_iter) {
  return {.k = start.rows(),
          .initial_centroids = start.input(),
          .max_iter = max_iter,
          .tol = 0,
          .execution = {.device = Device::cpu(), .threads = 2}};
}

TEST(ByteKernels, EachGivesTheBytesOfCanonicalDistances) {
  const Table rows = fading(500, 100, 1);
  const Table start = rows.first_rows(150);
  const Options given = from_first_rows(start, 6);
  const Options seeded{.k = 90, .n_init = 1, .max_iter = 1, .execution = given.execution};
  for (const Options& options : {given, seeded}) {
    const Result expected = fit(rows.input(), options, {.method = "exact"});
    for_each_byte_kernel([&](const ByteKernel& kernel) {
      for (const char* method : {"int8", "prefix"}) {
        EXPECT_TRUE(same_bytes(
            fit(rows.input(), options, {.method = method, .byte_kernel = &kernel}), expected))
            << method;
      }
    });
  }
}

TEST(Cascade, ChosenByTrialGivesTheBytesOfTheGridAlone) {
  const Table rows = fading(20'000, 192, 2);
  for (const Algorithm algorithm :
       {Algorithm::lloyd, Algorithm::minibatch, Algorithm::hierarchical}) {
    const Options options{.k = 1000,
                          .max_iter = algorithm == Algorithm::lloyd ? 12 : 2,
                          .algorithm = algorithm,
                          .execution = {Device::cpu()}};
    EXPECT_TRUE(
        same_bytes(fit(rows.input(), options), fit(rows.input(), options, {.method = "int16"})))
        << to_string(algorithm);
  }
}

// With no structure a short prefix rules nothing out, so the list of pairs fills again and again.
TEST(Cascade, StaysExactWhenBytesRuleNothingOut) {
  const Table rows = blobs(1200, 300, 1, 3);
  const Table start = rows.first_rows(127);
  const Options options = from_first_rows(start, 3);
  EXPECT_TRUE(same_bytes(fit(rows.input(), options, {.method = "prefix", .row_tile = 32}),
                         fit(rows.input(), options, {.method = "exact"})));
}

std::vector<std::int32_t> labels_by(const Model& model, const Table& rows, const Tuning& tuning) {
  std::vector<std::int32_t> labels;
  predict(
      model, rows.input(),
      [&](const LabelBatch& batch) {
        labels.insert(labels.end(), batch.labels.begin(), batch.labels.end());
      },
      {.device = Device::cpu()}, tuning);
  return labels;
}

// On a line, rounding errors point along the distances. No row is so near a border that the grid's
// own bound matters, so only that of the bytes can be at fault.
TEST(ErrorBound, OfTheBytesAndThePrefixIsNeeded) {
  std::vector<double> centroids;
  std::vector<double> values;
  for (int c = 0; c < 200; ++c) {
    centroids.insert(centroids.end(), 8, c);
    for (const double offset : {-0.45, -0.4, 0.4, 0.45}) values.insert(values.end(), 8, c + offset);
  }
  const Table rows(values, 8);
  const Model model = Model::from_centroids(Table(centroids, 8).input());
  const std::vector<std::int32_t> right = labels_by(model, rows, {.method = "exact"});
  ASSERT_EQ(labels_by(model, rows, {.method = "int16", .bound_scale = 0.25}), right);
  for (const char* method : {"int8", "prefix"}) {
    EXPECT_EQ(labels_by(model, rows, {.method = method}), right) << method;
    EXPECT_NE(labels_by(model, rows, {.method = method, .bound_scale = 0.25}), right) << method;
  }
}

/// By how many steps of the grid a prefix's lower bounds exceed the distances at most.
double excess_with_skewed_axes(double bound_scale) {
  constexpr std::int64_t features = 48;
  constexpr std::int64_t words = features / 2;
  constexpr int count = 24;
  const Job job{.features = features, .k = 128};
  const CpuPlan plan{.first_level = FirstLevel::prefix, .has_bytes = true};
  HostMemory memory(nullptr);
  const HostArray<std::byte> workspace(memory, 1 << 16);
  Arena arena(workspace.data());
  const ByteFrameBuffers frame(arena, job, plan);
  std::fill_n(frame.centre, words, 0);

  // Mixing makes every axis lean towards the last feature, so together they stretch it.
  std::vector<float> axes(features * 32);
  for (int axis = 0; axis < 28; ++axis) axes[axis * 32 + axis] = 1;
  axes[(features - 1) * 32] = 0.5F;
  std::vector<std::int16_t> points(count * features);
  std::vector<const Word*> starts;
  for (int i = 0; i < count; ++i) {
    const int along = (i * 7 % count - count / 2) * 100;
    points[i * features] = static_cast<std::int16_t>(2 * along);
    points[i * features + features - 1] = static_cast<std::int16_t>(along);
    starts.push_back(reinterpret_cast<const Word*>(&points[i * features]));
  }

  const ByteKernel& kernel = emulated_amx_kernel();
  Screen screen(Grid{.half = 3000, .features = features, .words = words}, bound_scale);
  ByteScreen bytes(kernel, screen, frame);
  EXPECT_TRUE(bytes.take_prefix(axes.data(), 32, 32));
  std::vector<std::int32_t> scratch(std::size_t{count} * 64);
  bytes.fit_scale(starts, scratch.data());
  std::vector<std::int8_t> rounded(std::size_t{count} * 64);
  std::vector<float> margins(count);
  bytes.round(
      Side::row, count,
      [&](int i) {
        return ByteScreen::Source{starts[i], 0,
                                  reinterpret_cast<Word*>(&rounded[std::size_t{64} * i])};
      },
      [&](int i, std::int32_t /*norm*/, float margin) {
        margins[i] = margin / screen.bound_scale;
      });

  double excess = -HUGE_VAL;
  for (int a = 0; a < count; ++a) {
    for (int b = 0; b < a; ++b) {
      double on_grid = 0;
      double in_bytes = 0;
      for (int f = 0; f < features; ++f)
        on_grid += square(points[a * features + f] - points[b * features + f]);
      for (int f = 0; f < 64; ++f) in_bytes += square(rounded[a * 64 + f] - rounded[b * 64 + f]);
      const double lower = (std::sqrt(in_bytes) - margins[a] - margins[b]) / bytes.steps();
      excess = std::max(excess, lower - std::sqrt(on_grid));
    }
  }
  return excess;
}

TEST(ErrorBound, AllowsForAxesThatAreNotOrthogonal) {
  EXPECT_LE(excess_with_skewed_axes(1), 0);
  EXPECT_GT(excess_with_skewed_axes(0.01), 1);
}

/// The mean share of distances that a fit's later iterations never computed.
double skipped_in(const Table& rows, const Table& start, const Tuning& tuning, Result* result) {
  struct Skipped : Callback {
    Verdict on_iteration(const Iteration& iteration) override {
      shares.push_back(iteration.skipped_share);
      return Verdict::proceed;
    }
    std::vector<double> shares;
  } skipped;
  Options options = from_first_rows(start, 8);
  options.callbacks = {&skipped};
  *result = fit(rows.input(), options, tuning);
  return skipped.shares.back();
}

// A grid that covers these rows has a step far longer than any cluster, so its bounds prune
// nothing.
TEST(FoldedGrid, ResolvesClustersFarSmallerThanTheGapsBetweenThem) {
  std::vector<double> values = blobs(3000, 12, 40, 4, DataType::float64).values;
  for (std::size_t i = 0; i < values.size(); i += 24) values[i] = -99'999'999;
  const Table rows(values, 12, DataType::float64);
  const Table start = rows.first_rows(400);
  Result expected = fit(rows.input(), from_first_rows(start, 8), {.method = "exact"});
  Result result = expected;
  const double covering = skipped_in(rows, start, {.method = "int16"}, &result);
  EXPECT_TRUE(same_bytes(result, expected));
  const double by_trial = skipped_in(rows, start, {}, &result);
  EXPECT_TRUE(same_bytes(result, expected));
  EXPECT_LT(1 - by_trial, (1 - covering) * 2 / 3);
}

TEST(EqualRows, AreScreenedOnceInABlock) {
  const Table distinct = blobs(40, 30, 5, 5);
  std::vector<double> values;
  for (int copy = 0; copy < 100; ++copy)
    values.insert(values.end(), distinct.values.begin(), distinct.values.end());
  const Table rows(values, 30);
  const Table start = blobs(200, 30, 5, 5);
  Options options = from_first_rows(start, 1);
  struct First : Callback {
    Verdict on_iteration(const Iteration& iteration) override {
      skipped = iteration.skipped_share;
      return Verdict::proceed;
    }
    double skipped = 0;
  } first;
  options.callbacks = {&first};
  const Result result = fit(rows.input(), options, {.row_tile = 1024});
  EXPECT_GT(first.skipped, 0.8);
  EXPECT_TRUE(same_bytes(result, fit(rows.input(), options, {.method = "exact"})));
}

// Empty clusters land on rows and leave them again, so centroids become copies and cease to be.
TEST(EqualCentroids, LoseToTheFirstAndComeBackWhenItMoves) {
  std::mt19937 random(6);
  for (int trial = 0; trial < 12; ++trial) {
    std::vector<double> values(std::size_t{1500} * 9);
    for (double& value : values) value = random() % (6 + trial) == 0 ? 1 : 0;
    const Table rows(values, 9);
    const Table start = rows.first_rows(trial % 2 == 0 ? 40 : 150);
    const Options options = from_first_rows(start, 8);
    const Result expected = fit(rows.input(), options, {.method = "exact"});
    for (const char* method : {"int16", "int8", "prefix", "folded"})
      EXPECT_TRUE(same_bytes(fit(rows.input(), options, {.method = method}), expected))
          << method << ", " << trial;
  }
}

}  // namespace
}  // namespace tilemeans::testing
