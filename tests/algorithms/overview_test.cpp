#include <gtest/gtest.h>

#include <vector>

#include <tilemeans/error.hpp>
#include <tilemeans/overview.hpp>

#include "tests/support/failure.hpp"

namespace tilemeans::testing {
namespace {

/// The corners of a rectangle that is 4 by 2, and level in the first column.
const std::vector<double> corners{5, 0, 0, 5, 4, 0, 5, 0, 2, 5, 4, 2};
const MatrixView<double> x{corners.data(), 4, 3};
const Execution on_cpu{.device = Device::cpu()};

TEST(Overview, FindsTheSpreadAndThePlaneOfARectangle) {
  const ColumnSpread spread = sample_spread(x);
  EXPECT_EQ(spread.deviations[0], 0);
  EXPECT_NEAR(spread.means[1], 2, 1e-12);
  EXPECT_NEAR(spread.deviations[2], 1, 1e-12);

  const Model model = Model::from_centroids(MatrixView<double>{corners.data(), 2, 3});
  const Projection projection = project(model, x, on_cpu);
  EXPECT_NEAR(projection.shares[0], 0.8, 1e-6);
  EXPECT_NEAR(projection.rows[3][0], 2, 1e-6);
  EXPECT_NEAR(projection.rows[3][1], 1, 1e-6);
  EXPECT_EQ(projection.labels, (std::vector<std::int32_t>{0, 1, 0, 1}));
}

TEST(Overview, RefusesNoRowsAndOtherFeatures) {
  const Model narrow = Model::from_centroids(MatrixView<double>{corners.data(), 2, 2});
  EXPECT_TRUE(
      fails_with<InvalidArgument>([&] { project(narrow, x, on_cpu); }, {"3 features", "has 2"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([] { sample_spread(MatrixView<float>{nullptr, 0, 3}); },
                                          {"no rows"}));
}

}  // namespace
}  // namespace tilemeans::testing
