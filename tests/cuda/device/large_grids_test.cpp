// Shapes whose grids overflow a launch's limits in other libraries.

#include <numeric>

#include "src/api/tuned.hpp"
#include "tests/cuda/gpu_test.hpp"

namespace tilemeans::gpu_testing {
namespace {

using GpuGrids = GpuTest;

// The simulated device takes minutes over the full sizes. It checks the same limits on each launch.
#ifdef TILEMEANS_SIMULATED
constexpr bool full_size = false;
#else
constexpr bool full_size = true;
#endif

std::vector<std::int32_t> labels_by(const std::string& method, const Table<float>& rows,
                                    const MatrixView<float>& centroids) {
  std::vector<std::int32_t> labels;
  const Report report =
      detail::predict(Model::from_centroids(centroids), rows.view(),
                      [&](const LabelBatch& batch) {
                        labels.insert(labels.end(), batch.labels.begin(), batch.labels.end());
                      },
                      {.device = Device::cuda()}, {.method = method});
  EXPECT_EQ(report.plan.method, method);
  return labels;
}

TEST_F(GpuGrids, EachPointOfALatticeIsItsOwnCluster) {
  for (const std::string& method : methods_for(2)) {
    const int side = full_size ? 513 : method == "boxes" ? 140 : 23;
    Table<float> lattice{2, {}};
    for (int x = 0; x < side; ++x) {
      for (int y = 0; y < side; ++y) {
        lattice.values.insert(lattice.values.end(), {static_cast<float>(x), static_cast<float>(y)});
      }
    }
    std::vector<std::int32_t> expected(lattice.rows());
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_TRUE(labels_by(method, lattice, lattice.view()) == expected) << method;
  }
}

TEST_F(GpuGrids, MoreRowTilesThanAGridHasLines) {
  const std::int64_t rows = full_size ? 8'388'481 : 2'177;
  Table<float> line{1, std::vector<float>(rows)};
  std::vector<std::int32_t> expected(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    expected[row] = row % 3 == 1 ? 1 : 0;
    line.values[row] = static_cast<float>(expected[row]);
  }
  for (const std::string& method : methods_for(1)) {
    EXPECT_TRUE(labels_by(method, line, line.head(2)) == expected) << method;
  }
}

}  // namespace
}  // namespace tilemeans::gpu_testing
