// The back end's steps against plain loops, by every method and on every rung.

#include <cmath>
#include <functional>
#include <set>

#include "tests/cuda/step_rig.hpp"

namespace tilemeans::gpu_testing {
namespace {

using GpuSteps = GpuTest;
using detail::Task;
using Values = StepRig::Values;

void check_a_fit(StepRig& rig, std::int64_t k, int iterations) {
  ASSERT_TRUE(rig.check_seeding(rig.rows(k, 1), rig.rows(1, std::min<std::int64_t>(k, 5))));
  ASSERT_TRUE(rig.check_seeding(rig.rows(0, k), rig.rows(k / 2, k)));
  Values centroids = rig.rows(0, k);
  for (int iteration = 0; iteration < iterations; ++iteration) {
    ASSERT_TRUE(rig.check_sums(centroids)) << "in iteration " << iteration;
    centroids = rig.updated(centroids);
  }
  ASSERT_TRUE(rig.check_labels(centroids));
}

TEST_F(GpuSteps, EveryMethodMatchesOnAwkwardShapes) {
  struct Shape {
    std::int64_t rows, features, k, row_tile;
  };
  bool flip = false;
  for (const Shape shape : {Shape{2, 1, 1, 0},
                            {131, 1, 3, 0},
                            {515, 2, 130, 200},
                            {300, 7, 65, 129},
                            {257, 33, 64, 100},
                            {140, 161, 70, 0}}) {
    for (const std::string& method : methods_for(shape.features)) {
      SCOPED_TRACE(method + ", " + std::to_string(shape.features) + " features");
      flip = !flip;
      StepRig rig(blobs<double>(shape.rows, shape.features),
                  {.k = shape.k,
                   .tuning = {.method = method, .row_tile = shape.row_tile, .centroid_tile = 64},
                   .single_precision = flip != (shape.k % 2 == 0),
                   .weighted = flip});
      ASSERT_EQ(rig.plan().summary.method, method);
      check_a_fit(rig, shape.k, 4);
    }
  }
}

TEST_F(GpuSteps, RowsWhosePairListsOverflowGetTheSameAnswers) {
  for (const std::string& method : methods_for(40)) {
    for (const std::int32_t most_rivals : {1, 3}) {
      SCOPED_TRACE(method + ", lists of " + std::to_string(most_rivals));
      // Rows repeat, so centroids do too, and no screen can part them.
      const Table<double> once = blobs<double>(100, 40, 3);
      Table<double> table{40, {}};
      for (int copy = 0; copy < 4; ++copy)
        table.values.insert(table.values.end(), once.values.begin(), once.values.end());
      StepRig rig(table,
                  {.k = 230,
                   .tuning = {.method = method, .centroid_tile = 64, .most_rivals = most_rivals},
                   .single_precision = most_rivals == 1});
      check_a_fit(rig, 230, 3);
    }
  }
}

TEST_F(GpuSteps, EveryKernelVariantMatchesAtEveryTile) {
  for (const std::string& method : methods_for(40)) {
    for (const auto& [row_tile, centroid_tile] : {std::pair{0, 0}, {1000, 64}}) {
      SCOPED_TRACE(method + ", tiles of " + std::to_string(row_tile));
      StepRig rig(
          blobs<double>(4099, 40),
          {.k = 101,
           .tuning = {.method = method, .row_tile = row_tile, .centroid_tile = centroid_tile}});
      ASSERT_TRUE(rig.check_labels(rig.rows(0, 101)));
    }
  }
}

TEST_F(GpuSteps, FindingsAreCarriedAcrossScoreTiles) {
  // More than 32 groups' worth of centroids, so that a group spans two tiles.
  StepRig rig(
      blobs<double>(2200, 3),
      {.k = 2100, .tuning = {.method = "cublas", .centroid_tile = 64}, .task = Task::label});
  ASSERT_LT(rig.plan().score_columns * rig.plan().groups, 2100);
  EXPECT_TRUE(rig.check_labels(rig.rows(50, 2100)));
}

TEST_F(GpuSteps, HostileValuesStayExact) {
  using Change = std::function<double(double value, std::int64_t row)>;
  const std::vector<std::tuple<const char*, bool, Change>> kinds{
      {"an outlier that is a centroid", true,
       [](double v, auto row) { return row == 5 ? 1e30 : v; }},
      {"outliers", true, [](double v, auto row) { return row % 40 == 39 ? v * 7e37 : v; }},
      {"two far camps", true, [](double v, auto row) { return v + (row % 2 == 0 ? 1e6 : -1e6); }},
      {"a huge offset", false, [](double v, auto) { return v + 1e14; }},
      {"subnormal float32", true, [](double v, auto) { return v * 1e-43; }},
      {"squares that underflow", false, [](double v, auto) { return v * 1e-162; }},
      {"a vast scale", false, [](double v, auto) { return v * 1e150; }},
      {"mixed scales", false, [](double v, auto row) { return std::ldexp(v, row % 5 * 60); }},
      {"ties", true, [](double v, auto) { return std::round(v / 3); }}};
  for (const auto& [name, single_precision, change] : kinds) {
    Table<double> table = blobs<double>(140, 4);
    for (std::int64_t i = 0; i < std::ssize(table.values); ++i) {
      table.values[i] = change(table.values[i], i / table.features);
    }
    for (const std::string& method : methods_for(4)) {
      SCOPED_TRACE(method + ": " + name);
      StepRig rig(table, {.k = 66,
                          .tuning = {.method = method, .centroid_tile = 64},
                          .single_precision = single_precision});
      check_a_fit(rig, 66, 2);
    }
  }
}

/// Rows scattered about the midpoints of pairs of centroids, by about as much as rounding moves
/// them.
Table<double> near_ties(std::int64_t pairs, std::int64_t rows, double closeness) {
  Noise noise(1);
  Table<double> table{1, {}};
  for (std::int64_t i = 0; i < 2 * pairs; ++i)
    table.values.push_back(static_cast<double>(i) + noise() / 4);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t first = 2 * (row % pairs);
    table.values.push_back((table.values[first] + table.values[first + 1]) / 2 +
                           noise() / closeness);
  }
  return table;
}

TEST_F(GpuSteps, AQuarterOfTheScreensBoundGivesWrongLabels) {
  for (const std::string& method : methods_for(1)) {
    if (method == "direct" || method == "boxes" || method == "fused-prefix") continue;
    for (const double bound_scale : {1.0, 0.25}) {
      StepRig rig(near_ties(4, 1500, method.ends_with("int8") ? 25 : 400),
                  {.k = 8, .tuning = {.method = method, .bound_scale = bound_scale}});
      EXPECT_EQ(static_cast<bool>(rig.check_labels(rig.rows(0, 8))), bound_scale == 1)
          << method << " at " << bound_scale;
    }
  }
}

TEST_F(GpuSteps, Float32RowsMeetCentroidsThatFloat32CannotHold) {
  for (const std::string& method : methods_for(1)) {
    StepRig rig({1, {1e6, 1e6 + 1}}, {.k = 2, .tuning = {.method = method}});
    EXPECT_TRUE(rig.check_labels({1e6 + 0.02, 1e6 + 0.01})) << method;
    EXPECT_TRUE(rig.check_labels({1e6 + 0.04, 1e6 - 0.045})) << method;
  }
}

TEST_F(GpuSteps, TheHistorySurvivesAnySequenceOfCentroids) {
  constexpr std::int64_t k = 200;
  for (const std::string& method : methods_for(3)) {
    SCOPED_TRACE(method);
    StepRig rig(blobs<double>(600, 3), {.k = k, .tuning = {.method = method, .centroid_tile = 64}});
    Noise noise(7);
    Values centroids = rig.rows(0, k);
    for (int step = 0; step < 16; ++step) {
      // A few centroids or most of them move, by a hair or by a leap.
      const double share = step % 3 == 0 ? 0.8 : 0.03;
      const double reach = step % 4 == 0 ? 2 : 0.05;
      for (std::int64_t index = 0; index < k; ++index) {
        if (std::abs(noise()) > share) continue;
        for (double& value : std::span(centroids).subspan(3 * index, 3)) {
          value = static_cast<float>(value + reach * noise());
        }
      }
      if (step == 9) centroids = rig.rows(300, k);
      if (step == 13) rig.passes().forget_centroids();
      if (step == 11) std::copy_n(&centroids[450], 30, centroids.begin());
      ASSERT_TRUE(step % 5 == 2 ? rig.check_labels(centroids) : rig.check_sums(centroids)) << step;
    }
  }
}

TEST_F(GpuSteps, PruningSkipsWhatCannotChange) {
  constexpr std::int64_t rows = 800;
  constexpr std::int64_t k = 256;
  for (const std::string& method : methods_for(2)) {
    SCOPED_TRACE(method);
    StepRig rig(blobs<double>(rows, 2),
                {.k = k, .tuning = {.method = method, .centroid_tile = 64}});
    const auto share_scored = [&](const Values& centroids) {
      EXPECT_TRUE(rig.check_sums(centroids));
      return static_cast<double>(rig.last_counts().pairs_scored) / (rows * k);
    };
    Values centroids = rig.rows(0, k);
    if (method == "boxes") {
      EXPECT_LT(share_scored(centroids), 0.5);
      continue;
    }
    EXPECT_EQ(share_scored(centroids), 1);
    EXPECT_EQ(share_scored(centroids), 0);
    centroids[0] += 0.5;
    EXPECT_LT(share_scored(centroids), 0.02);
    if (method == "direct") continue;
    for (double& value : centroids) value += 0x1p-12;
    EXPECT_LT(share_scored(centroids), 0.25) << "only the bounds can skip anything here";
  }
}

TEST_F(GpuSteps, EveryRungMatchesWithinItsBudgets) {
  constexpr std::int64_t k = 150;
  std::set<Rung> seen;
  for (const auto& [features, method] : {std::pair{2, "boxes"}, {60, "cublas"}}) {
    const Table<double> table = blobs<double>(features == 2 ? 1500 : 520, features);
    RigOptions options{.k = k, .tuning = {.method = method, .centroid_tile = 64}, .weighted = true};
    std::set<std::tuple<Rung, bool, bool>> checked;
    for (bool last = false; !last;) {
      StepRig rig(table, options);
      const detail::GpuPlan& plan = rig.plan();
      SCOPED_TRACE(std::string(method) + " in " + std::to_string(options.device_budget));
      seen.insert(plan.summary.rung);
      if (checked.emplace(plan.summary.rung, plan.keeps_row_state, plan.page_centroids < k)
              .second) {
        check_a_fit(rig, k, 2);
      }
      EXPECT_EQ(rig.peak_device_bytes(), plan.summary.peak_device_bytes);
      EXPECT_LE(rig.peak_device_bytes(), options.device_budget);
      // Seeding keeps a distance for each row, which the planner of the whole call counts.
      EXPECT_LE(rig.peak_host_bytes(), plan.summary.peak_host_bytes + 8 * table.rows());
      EXPECT_LE(plan.summary.peak_host_bytes, options.host_budget);

      last = options.host_budget == plan.summary.minimum_host_bytes;
      if (options.device_budget == plan.summary.minimum_device_bytes) {
        options.host_budget = plan.summary.minimum_host_bytes;
      }
      options.device_budget =
          std::max(plan.summary.peak_device_bytes - 1, plan.summary.minimum_device_bytes);
    }
  }
  EXPECT_EQ(seen.size(), 6);
}

TEST_F(GpuSteps, AllDistancesAreCanonicalWholeOrPaged) {
  for (const std::int64_t features : {3, 70}) {
    for (const std::int64_t budget : {1 << 30, 1}) {
      StepRig rig(blobs<double>(75, features), {.k = 70,
                                                .device_budget = budget,
                                                .single_precision = budget == 1,
                                                .task = Task::transform});
      EXPECT_EQ(rig.plan().page_centroids < 70, budget == 1);
      EXPECT_TRUE(rig.check_all_distances(rig.rows(2, 70))) << features << " in " << budget;
    }
  }
}

TEST_F(GpuSteps, AnExceptionFromPollOrSinkLeavesNothingInFlight) {
  struct Stop {};
  const Table<double> table = blobs<double>(300, 9);
  const RigOptions options{.k = 5, .tuning = {.row_tile = 100}};
  for (int stop_at = 1; stop_at <= 6; ++stop_at) {
    StepRig rig(table, options);
    rig.on_poll = [polls = 0, stop_at]() mutable {
      if (++polls == stop_at) throw Stop{};
    };
    EXPECT_THROW((void)rig.check_sums(rig.rows(0, 5)), Stop);
  }
  StepRig rig(table, options);
  EXPECT_THROW(rig.passes().label({rig.rows(0, 5).data(), 5, 9},
                                  {.sink = [](auto, auto, auto) { throw Stop{}; }}),
               Stop);
}

}  // namespace
}  // namespace tilemeans::gpu_testing
