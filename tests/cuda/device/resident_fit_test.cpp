// Fits whose arrays stay on the GPU, or fall to the host, give the bytes that the CPU gives.

#include <cmath>
#include <set>

#include <tilemeans/tilemeans.hpp>

#include "src/api/tuned.hpp"
#include "tests/cuda/gpu_test.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"

namespace tilemeans::gpu_testing {
namespace {

using testing::fails_with;
using testing::same_fit;

class ResidentFit : public GpuTest {};
class EachAlgorithm : public GpuTest, public ::testing::WithParamInterface<Algorithm> {
 protected:
  static Options options_for(std::int64_t k) {
    return {.k = k,
            .max_iter = 3,
            .algorithm = GetParam(),
            .batch_size = GetParam() == Algorithm::minibatch ? 10 * k : 0};
  }
};

std::vector<double> uneven_weights(std::int64_t rows) {
  std::vector<double> weights(rows);
  for (std::int64_t row = 0; row < rows; ++row) weights[row] = static_cast<double>(row % 5) / 3;
  return weights;
}

template <class T>
void check_every_seeding_and_metric(Options options, std::int64_t features) {
  const Table<T> x = blobs<T>(200, features);
  const std::vector<double> weights = uneven_weights(x.rows());
  CallerMemory caller;
  const DeviceMatrixView<T> view{caller.upload(x.values), x.rows(), features, features, 1,
                                 caller.stream()};
  int turn = 0;
  for (const Init init : {Init::automatic, Init::kmeans_plus_plus, Init::random}) {
    for (const Metric metric : {Metric::euclidean, Metric::cosine}) {
      SCOPED_TRACE(++turn);
      options.init = init;
      options.metric = metric;
      options.standardize = turn == 3;
      options.sample = turn % 4 == 0 ? 150 : 0;
      const std::span<const double> some = std::span(weights).first(turn % 3 == 1 ? x.rows() : 0);
      const Input on_host(x.view(), some);
      const Result expected = fit(on_host, on(Device::cpu(), options));
      EXPECT_TRUE(same_fit(fit(turn < 4 ? on_host : Input(view, some), on(Device::cuda(), options)),
                           expected));
    }
  }
}

TEST_P(EachAlgorithm, MatchesTheCpuForEverySeedingMetricAndType) {
  check_every_seeding_and_metric<float>(options_for(6), 17);
  check_every_seeding_and_metric<double>(options_for(6), 3);
}

TEST_P(EachAlgorithm, MatchesTheCpuOnEveryRung) {
  const Table<float> x = blobs(400, 40);
  const Result expected = fit(x.view(), on(Device::cpu(), options_for(9)));
  Options options = on(Device::cuda(), options_for(9));
  EXPECT_TRUE(same_fit(detail::fit(x.view(), options, {.arrays_on_host = true}), expected));
  const Plan ample = plan_fit(x.view(), options);
  std::set<Rung> seen;
  for (std::int64_t budget = ample.peak_device_bytes; budget >= ample.minimum_device_bytes;
       budget -= budget / 32) {
    options.execution.device_memory = budget;
    if (!seen.insert(plan_fit(x.view(), options).rung).second) continue;
    const Result result = fit(x.view(), options);
    EXPECT_TRUE(same_fit(result, expected)) << budget;
    EXPECT_LE(result.report.peak_device_bytes, budget);
  }
  EXPECT_GE(seen.size(), 2);
}

INSTANTIATE_TEST_SUITE_P(All, EachAlgorithm,
                         ::testing::Values(Algorithm::lloyd, Algorithm::minibatch,
                                           Algorithm::hierarchical));

TEST_F(ResidentFit, AJurySmallerThanTheRowsIsTheSameJury) {
  for (const std::int64_t features : {5, 9}) {
    // The first is large enough for finalists to be weighed again.
    const Table<float> x = blobs(features == 5 ? 9000 : 6000, features);
    const std::vector<double> weights = uneven_weights(x.rows());
    const Options options{.k = features == 5 ? 60 : 10, .max_iter = 0};
    const Input input(x.view(), weights);
    EXPECT_TRUE(same_fit(detail::fit(input, on(Device::cuda(), options), {.row_tile = 2048}),
                         fit(input, on(Device::cpu(), options))));
  }
}

TEST_F(ResidentFit, StarvedClustersAreRevivedAlike) {
  const Table<float> x = blobs(1200, 9, 6);
  Table<float> start{9, {x.values.begin(), x.values.begin() + 8 * 9}};
  std::fill_n(start.values.begin(), 3 * 9, 40);
  const Options options{.k = 8,
                        .initial_centroids = start.view(),
                        .max_iter = 2,
                        .algorithm = Algorithm::minibatch,
                        .batch_size = 150};
  const Result result = fit(x.view(), on(Device::cuda(), options));
  EXPECT_EQ(std::ranges::count(result.cluster_sizes, 0), 0);
  EXPECT_TRUE(same_fit(result, fit(x.view(), on(Device::cpu(), options))));
}

TEST_F(ResidentFit, TakesItsStartFromTheGpuAndLeavesItsResultsThere) {
  const Table<float> x = blobs(200, 9);
  Options options{.k = 5, .initial_centroids = x.head(5), .max_iter = 3, .standardize = true};
  const Result expected = fit(x.view(), on(Device::cpu(), options));
  for (const Device device : {Device::cuda(), Device::cpu()}) {
    CallerMemory caller;
    float* const rows = caller.upload(x.values);
    float* const centroids = caller.upload(std::vector<float>(45));
    std::int32_t* const labels = caller.upload(std::vector<std::int32_t>(200, -1));
    options.initial_centroids = DeviceMatrixView<float>{rows, 5, 9, 9, 1, caller.stream()};
    options.device_labels = {labels, 200, caller.stream()};
    options.device_centroids = DeviceOutput<float>{centroids, 45, caller.stream()};
    const Result result =
        fit(DeviceMatrixView<float>{rows, 200, 9, 9, 1, caller.stream()}, on(device, options));
    EXPECT_TRUE(result.labels.empty());
    EXPECT_EQ(result.inertia, expected.inertia);
    EXPECT_EQ(caller.download(labels, 200), expected.labels);
    const std::vector<std::int32_t> bits =
        caller.download(reinterpret_cast<std::int32_t*>(centroids), 45);
    EXPECT_TRUE(std::ranges::equal(
        bits, expected.model.centroids(), {},
        [](std::int32_t value) -> double { return std::bit_cast<float>(value); }));
  }
}

TEST_F(ResidentFit, RefusesOutputsOfTheWrongSizeOrPlaceBeforeAnyWork) {
  const Table<float> x = blobs(200, 9);
  CallerMemory caller;
  std::vector<std::int32_t> on_host(200);
  const auto fit_to = [&](DeviceLabels labels) {
    fit(x.view(), {.k = 5, .device_labels = labels});
  };
  EXPECT_TRUE(
      fails_with<InvalidArgument>([&] { fit_to({caller.upload(on_host), 199}); }, {"199", "200"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { fit_to({on_host.data(), 200, caller.stream()}); },
                                          {"GPU memory"}));
}

}  // namespace
}  // namespace tilemeans::gpu_testing
