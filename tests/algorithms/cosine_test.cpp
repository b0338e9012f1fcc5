#include <cmath>

#include "kernels/common/unit_length.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tilemeans::testing {
namespace {

const Options cosine{
    .k = 5, .tol = 0, .metric = Metric::cosine, .execution = {.device = Device::cpu()}};

double dot(const double* a, const double* b, std::int64_t features) {
  double sum = 0;
  for (std::int64_t f = 0; f < features; ++f) sum += a[f] * b[f];
  return sum;
}

TEST(Cosine, EndsAtAFixedPointOfSphericalKMeans) {
  constexpr std::int64_t features = 19;
  const Table table = blobs(400, features, 8, 1, DataType::float64);
  const Result result = fit(table.input(), cosine);
  ASSERT_TRUE(result.converged);
  const double* centroids = result.model.centroids().data();

  std::vector<double> sums(cosine.k * features);
  double inertia = 0;
  for (std::int64_t i = 0; i < table.rows(); ++i) {
    const double* row = &table.values[i * features];
    const double length = std::sqrt(dot(row, row, features));
    const std::int64_t own = result.labels[i] * features;
    for (std::int64_t c = 0; c < cosine.k; ++c)
      EXPECT_LE(dot(row, centroids + c * features, features), dot(row, centroids + own, features));
    for (std::int64_t f = 0; f < features; ++f) sums[own + f] += row[f] / length;
    inertia += 2 - 2 * dot(row, centroids + own, features) / length;
  }
  EXPECT_NEAR(result.inertia, inertia, 1e-10);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const double* sum = &sums[i / features * features];
    EXPECT_NEAR(centroids[i], sums[i] / std::sqrt(dot(sum, sum, features)), 1e-14);
  }
}

TEST(Cosine, LengthsPlayNoPartHoweverExtreme) {
  for (const DataType type : {DataType::float32, DataType::float64}) {
    const Table table = blobs(200, 6, 5, 2, type);
    std::vector<double> stretched = table.values;
    const int most = type == DataType::float32 ? 100 : 950;
    for (std::size_t i = 0; i < stretched.size(); ++i)
      stretched[i] = std::ldexp(stretched[i], (static_cast<int>(i / 6 % 3) - 1) * most);
    EXPECT_TRUE(
        same_fit(fit(Table(stretched, 6, type).input(), cosine), fit(table.input(), cosine)));
  }
}

TEST(Cosine, ScalingTwiceChangesNothing) {
  for (const std::int64_t features : {1, 2, 17, 1000}) {
    const Table table = blobs(50, features, 50, 3, DataType::float64);
    for (std::int64_t i = 0; i < table.rows(); ++i) {
      const auto check = [&]<class Row>(Row) {
        std::vector<Row> once(&table.values[i * features], &table.values[i * features] + features);
        detail::scale_to_unit_length<Row>(once.data(), features);
        std::vector<Row> twice = once;
        detail::scale_to_unit_length<Row>(twice.data(), features);
        EXPECT_EQ(twice, once);
      };
      check(float{});
      check(double{});
    }
  }
}

TEST(Cosine, TheMetricTravelsWithTheModel) {
  const ScratchFolder folder;
  const Table table = blobs(200, 6, 5, 4);
  const Result result = fit(table.input(), cosine);
  result.model.save(folder / "model");
  const Model loaded = Model::load(folder / "model");
  EXPECT_EQ(loaded.metric(), Metric::cosine);
  EXPECT_EQ(loaded.predict(table.input()), result.labels);
  std::vector<std::int32_t> labels(table.rows());
  Predictor(loaded).predict(table.input(), labels);
  EXPECT_EQ(labels, result.labels);

  const Model given = Model::from_centroids(Table({0, 5, 30, 0}, 2).input(), {}, Metric::cosine);
  EXPECT_EQ(given.transform(Table({-2, 0}, 2).input()), (std::vector{std::sqrt(2.0), 2.0}));
}

TEST(Cosine, AZeroRowIsNamed) {
  const Table table({1, 2, 3, 4, 0, 0, 5, 6, 7, 8, 9, 1}, 2);
  const auto names_it = [](const auto& action, std::string_view noun) {
    return fails_with<BadInput>(action, {noun, "2 (counted from 0) is all zeros", "cosine"});
  };
  EXPECT_TRUE(names_it([&] { fit(table.input(), cosine); }, "row"));
  EXPECT_TRUE(
      names_it([&] { Model::from_centroids(table.input(), {}, Metric::cosine); }, "centroid"));
  const Model model = Model::from_centroids(table.first_rows(2).input(), {}, Metric::cosine);
  EXPECT_TRUE(names_it([&] { model.predict(table.input()); }, "row"));
  std::vector<std::int32_t> labels(table.rows());
  EXPECT_TRUE(names_it([&] { Predictor(model).predict(table.input(), labels); }, "row"));
  EXPECT_TRUE(fails_with<BadInput>([&] { model.predict(Table({1, NAN}, 2).input()); },
                                   {"column 1", "NaN"}));
}

TEST(Cosine, OppositeRowsLeaveTheirCentroidWhereItIs) {
  const Table start({0, 3}, 2);
  const Result result = fit(Table({1, 0, -4, 0}, 2).input(),
                            {.k = 1, .initial_centroids = start.input(), .metric = Metric::cosine});
  EXPECT_EQ(result.model.centroids()[1], 1);
  EXPECT_EQ(result.inertia, 4);
}

}  // namespace
}  // namespace tilemeans::testing
