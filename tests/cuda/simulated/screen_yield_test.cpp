// Exactness never depends on how much a screen decides, but speed does.

#include <cmath>
#include <functional>

#include "tests/cuda/step_rig.hpp"
#include "tests/sim/control.hpp"

namespace tilemeans::gpu_testing {
namespace {

using GpuScreen = GpuTest;

/// For each row, in a labelling pass with the first k as centroids.
struct PairsPerRow {
  PairsPerRow(const Table<double>& x, std::int64_t k, const char* method, bool single_precision) {
    StepRig rig(x, {.k = k,
                    .tuning = {.method = method},
                    .single_precision = single_precision,
                    .task = detail::Task::label});
    const sim::Counters before = sim::counters();
    const StepRig::Values centroids = rig.rows(0, k);
    rig.passes().label({centroids.data(), k, x.features}, {});
    const sim::Counters after = sim::counters();
    const auto share = [&](std::int64_t sim::Counters::* count) {
      return static_cast<double>(after.*count - before.*count) / static_cast<double>(x.rows());
    };
    listed = share(&sim::Counters::listed_pairs);
    halves = share(&sim::Counters::half_pairs);
    wide = share(&sim::Counters::double_pairs) + share(&sim::Counters::canonical_pairs);
    exact = wide + share(&sim::Counters::single_pairs);
    EXPECT_TRUE(rig.check_labels(centroids));
  }

  double listed, halves, wide, exact;
};

TEST_F(GpuScreen, OutliersOffsetsAndScalesDoNotStopItDeciding) {
  using Change = std::function<double(double value, std::int64_t row)>;
  const std::vector<std::pair<const char*, Change>> kinds{
      {"as it is", [](double v, auto) { return v; }},
      {"an outlying centroid", [](double v, auto row) { return row == 0 ? 1e30 : v; }},
      {"an outlying row", [](double v, auto row) { return row == 99 ? -1e30 : v; }},
      {"a huge offset", [](double v, auto) { return v + 1e12; }},
      {"a tiny scale", [](double v, auto) { return v * 1e-100; }},
      {"a vast scale", [](double v, auto) { return v * 1e100; }}};
  for (const auto& [name, change] : kinds) {
    Table<double> x = blobs<double>(500, 32);
    for (std::int64_t i = 0; i < std::ssize(x.values); ++i) {
      x.values[i] = change(x.values[i], i / x.features);
    }
    // One is the row's own centroid. An outlying row alone has all 60.
    EXPECT_LT(PairsPerRow(x, 60, "cublas", false).listed, 1 + 0.05 + 60.0 / 500) << name;
    EXPECT_LT(PairsPerRow(x, 60, "cublas-int8", false).listed, 2) << name;
  }
}

TEST_F(GpuScreen, BytesLeaveFewPairsAndFloat64SeesAlmostNone) {
  const Table<double> x = blobs<double>(1200, 96, 100);
  for (const char* method : {"fused-int8", "cublas-int8"}) {
    const PairsPerRow pairs(x, 400, method, true);
    EXPECT_LT(pairs.listed, 3) << method;
    EXPECT_EQ(pairs.halves, 0) << method;
    EXPECT_LT(pairs.wide, 0.01) << method;
  }
}

TEST_F(GpuScreen, HalvesTakeOverWhereBytesCannotResolve) {
  // One feature has nearly all of the range, and takes few values.
  Table<double> x = blobs<double>(600, 40, 1);
  for (std::int64_t row = 0; row < x.rows(); ++row)
    x.values[row * 40] = 60 * static_cast<double>(row % 2);
  const PairsPerRow pairs(x, 256, "fused-int8", true);
  EXPECT_GT(pairs.halves, 64);
  EXPECT_LT(pairs.exact, 12);
}

TEST_F(GpuScreen, ARowWhoseHopeFailsGoesToTheNextScreen) {
  // Clamped, the first two centroids and the last row are alike in feature 0. In truth the row is
  // nearer to the second, by a feature that is clamped for that centroid alone.
  Table<double> x = blobs<double>(200, 40, 1);
  const auto row = [&](std::int64_t index) { return x.values.begin() + 40 * index; };
  for (const std::int64_t index : {1, 2, 199}) std::copy_n(row(3), 40, row(index));
  row(1)[0] = 100;
  row(2)[0] = 40;
  row(2)[1] += 1;
  row(199)[0] = 40;
  for (const char* method : {"fused-int8", "cublas-int8"}) {
    EXPECT_GT(PairsPerRow(x, 100, method, true).halves, 0) << method;
  }
}

TEST_F(GpuScreen, APrefixRulesOutNearlyAllOfRowsThatSpanFewAxes) {
  const Table<double> latent = blobs<double>(600, 12, 200);
  const Table<double> mixing = blobs<double>(12, 128, 12);
  Table<double> x{128, std::vector<double>(600UL * 128)};
  for (std::int64_t i = 0; i < std::ssize(x.values); ++i) {
    for (std::int64_t axis = 0; axis < 12; ++axis)
      x.values[i] += latent.values[i / 128 * 12 + axis] * mixing.values[axis * 128 + i % 128];
  }
  EXPECT_LT(PairsPerRow(x, 300, "fused-prefix", true).listed, 0.02 * 300);
}

}  // namespace
}  // namespace tilemeans::gpu_testing
