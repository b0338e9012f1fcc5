// Whole fits and predictions on the GPU, which must give the bytes that the CPU gives.

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <tilemeans/tilemeans.hpp>
#include <utility>

#include "tests/cuda/gpu_test.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"

namespace tilemeans::gpu_testing {
namespace {

using GpuFit = GpuTest;
using testing::fails_with;

TEST_F(GpuFit, EveryPathThatTheGpuOffersPassesItsProbe) {
  const DeviceInfo gpu = devices().at(1);
  EXPECT_EQ(gpu.problem, "");
  EXPECT_GT(gpu.free_bytes, 0);
  std::vector<std::string> passed;
  for (const KernelPath& path : gpu.paths) {
    if (path.problem.empty()) passed.push_back(path.name);
  }
  EXPECT_EQ(passed, methods_for(1));
}

TEST_F(GpuFit, BudgetsDownToTheMinimumGiveTheSameBytes) {
  constexpr std::int64_t k = 260;
  const Table<double> x = blobs<double>(400, 100);
  const Options options{.k = k, .init = Init::random, .max_iter = 2};
  const Result expected = fit(x.view(), on(Device::cpu(), options));

  Options limited = on(Device::cuda(), options);
  const Plan ample = plan_fit(x.view(), limited);
  ASSERT_LT(ample.minimum_device_bytes, k * x.features * 8) << "less than the centroids alone";
  for (const std::int64_t budget : {ample.peak_device_bytes, ample.peak_device_bytes * 3 / 4,
                                    ample.peak_device_bytes / 3, ample.minimum_device_bytes}) {
    limited.execution.device_memory = budget;
    const Result result = fit(x.view(), limited);
    EXPECT_TRUE(same_bytes(result, expected)) << budget;
    EXPECT_LE(result.report.peak_device_bytes, budget);
    EXPECT_TRUE(result.report.fallbacks.empty());
  }
  limited.execution.device_memory = ample.minimum_device_bytes - 1;
  try {
    fit(x.view(), limited);
    ADD_FAILURE() << "it ran in less than the minimum";
  } catch (const OutOfMemory& error) {
    EXPECT_EQ(error.kind(), ErrorKind::device_out_of_memory);
    EXPECT_EQ(error.minimum_bytes(), ample.minimum_device_bytes);
  }
}

template <class T>
void check_device_views(const std::vector<T>& values) {
  constexpr std::int64_t rows = 150;
  constexpr std::int64_t features = 10;
  ASSERT_GE(std::ssize(values), 2 * rows * features);
  struct Strides {
    std::int64_t row, feature;
  };
  bool standardize = false;
  for (const Strides strides :
       {Strides{features, 1}, {features + 3, 1}, {1, rows + 1}, {2 * features, 2}}) {
    SCOPED_TRACE(std::string(to_string(data_type_of<T>())) + ", row stride " +
                 std::to_string(strides.row));
    CallerMemory caller;
    const MatrixView<T> host{values.data(), rows, features, strides.row, strides.feature};
    const DeviceMatrixView<T> device{caller.upload(values), rows,           features, strides.row,
                                     strides.feature,       caller.stream()};
    Options options{.k = 4,
                    .init = Init::random,
                    .max_iter = 2,
                    .standardize = std::exchange(standardize, !standardize)};
    if (strides.row == 2 * features) {
      options.standardize = false;
      options.metric = Metric::cosine;
    }
    const Result expected = fit(host, on(Device::cpu(), options));
    EXPECT_TRUE(same_bytes(fit(device, on(Device::cpu(), options)), expected));
    options = on(Device::cuda(), options);
    if (strides.row == 1)
      options.execution.device_memory = plan_fit(device, options).minimum_device_bytes;
    EXPECT_TRUE(same_bytes(fit(device, options), expected));

    Predictor predictor(expected.model, {.device = Device::cuda(), .device_memory = 200'000});
    for (const Input& batch : {Input(host), Input(device)}) {
      std::vector<std::int32_t> labels(rows, -1);
      predictor.predict(batch, labels);
      EXPECT_EQ(labels, expected.labels);
    }
  }
}

TEST_F(GpuFit, DeviceViewsOfEveryTypeAndLayoutMatchHostViews) {
  const std::vector<double> values = blobs<double>(300, 10).values;
  const auto converted = [&](auto convert) {
    std::vector<decltype(convert(0.0))> result(values.size());
    std::ranges::transform(values, result.begin(), convert);
    return result;
  };
  check_device_views(values);
  check_device_views(converted([](double v) { return static_cast<float>(v); }));
  check_device_views(converted([](double v) { return static_cast<std::int8_t>(30 * v); }));
  check_device_views(converted([](double v) { return static_cast<std::uint8_t>(128 + 30 * v); }));
  check_device_views(converted([](double v) {
    return Float16{static_cast<std::uint16_t>((v < 0 ? 0x8000 : 0) + std::abs(v) * 4500)};
  }));
}

TEST_F(GpuFit, EveryMethodTakesADeviceViewInItsMinimum) {
  const Table<double> x = blobs<double>(200, 35);
  CallerMemory caller;
  const DeviceMatrixView<double> view{caller.upload(x.values), x.rows(), 35, 35, 1,
                                      caller.stream()};
  for (const auto& [name, on_cpu] : testing::every_method(5)) {
    Options options = on(Device::cuda(), on_cpu);
    const Plan plan = plan_fit(view, options);
    options.execution.device_memory = plan.minimum_device_bytes;
    options.execution.host_memory = plan.minimum_host_bytes;
    const Result result = fit(view, options);
    EXPECT_TRUE(testing::same_fit(result, fit(x.view(), on_cpu))) << name;
    EXPECT_LE(result.report.peak_device_bytes, plan.minimum_device_bytes) << name;
    EXPECT_LE(result.report.peak_host_bytes, plan.minimum_host_bytes) << name;
  }
}

TEST_F(GpuFit, APlainDeviceViewIsReadInPlace) {
  const Table<float> x = blobs(3000, 40);
  CallerMemory caller;
  const DeviceMatrixView<float> view{caller.upload(x.values), x.rows(), 40, 40, 1, caller.stream()};
  Options options{.k = 3, .init = Init::random, .max_iter = 1};
  options.execution.device_memory = std::ssize(x.values) * 2;
  const Result result = fit(view, on(Device::cuda(), options));
  EXPECT_LT(result.report.plan.rung, Rung::streamed);
  EXPECT_TRUE(same_bytes(result, fit(x.view(), on(Device::cpu(), options))));
}

TEST_F(GpuFit, HostMemoryPassedAsADeviceViewIsRefused) {
  const Table<float> x = blobs(10, 2);
  EXPECT_TRUE(fails_with<InvalidArgument>(
      [&] { fit(DeviceMatrixView<float>{x.values.data(), 10, 2}, {.k = 2}); }, {"GPU memory"}));
}

class ColumnSource final : public RowSource {
 public:
  explicit ColumnSource(const Table<float>& table) : table_(table) {}

  std::int64_t rows() const override { return table_.rows(); }
  std::int64_t features() const override { return table_.features; }
  DataType data_type() const override { return DataType::float32; }
  bool column_major() const override { return true; }
  bool has_weights() const override { return true; }
  void read(std::int64_t first, std::int64_t count, void* values) override {
    for (std::int64_t i = 0; i < count * features(); ++i) {
      static_cast<float*>(values)[i] = table_.values[(first + i % count) * features() + i / count];
    }
  }
  void read_weights(std::int64_t first, std::span<double> weights) override {
    for (double& weight : weights) weight = 0.1 * static_cast<double>(first++ % 5);
  }

 private:
  const Table<float>& table_;
};

TEST_F(GpuFit, ARowSourceStreamsThroughSeedingFitAndTransform) {
  const Table<float> x = blobs(700, 24);
  ColumnSource source(x);
  Options options{.k = 6, .max_iter = 3, .standardize = true};
  const Result expected = fit(source, on(Device::cpu(), options));
  options.execution = {.device = Device::cuda(), .device_memory = 64'000};
  const Result result = fit(source, options);
  EXPECT_GE(result.report.plan.rung, Rung::streamed);
  EXPECT_TRUE(same_bytes(result, expected));
  EXPECT_EQ(result.model.transform(source, options.execution),
            result.model.transform(source, {.device = Device::cpu()}));
}

TEST_F(GpuFit, APredictorWritesDeviceLabelsAndRefusesNan) {
  Table<float> x = blobs(300, 80);
  const Model model = Model::from_centroids(x.head(200));
  const std::vector<std::int32_t> expected = model.predict(x.view(), {.device = Device::cpu()});
  // The second budget cannot hold the centroids beside a batch, so they are paged.
  for (const std::int64_t budget : {0, 130'000}) {
    Predictor predictor(model, {.device = Device::cuda(), .device_memory = budget});
    CallerMemory caller;
    for (const std::int64_t rows : {1, 300}) {
      std::int32_t* labels = caller.upload(std::vector<std::int32_t>(rows, -1));
      predictor.predict(x.head(rows), DeviceLabels{labels, rows, caller.stream()});
      EXPECT_EQ(caller.download(labels, rows),
                std::vector(expected.begin(), expected.begin() + rows));
    }
    std::vector<std::int32_t> labels(2);
    const float kept = std::exchange(x.values[100], NAN);
    EXPECT_THROW(predictor.predict(x.head(2), labels), BadInput);
    x.values[100] = kept;
    predictor.predict(x.head(2), labels);
    EXPECT_EQ(labels, (std::vector<std::int32_t>{0, 1}));
  }
}

/// Refuses its first `refusals` requests by calling `refuse`.
class CallerPool final : public DeviceMemoryResource {
 public:
  void* allocate(std::size_t bytes, Stream /*stream*/) override {
    if (refusals-- > 0) refuse();
    void* pointer = nullptr;
    if (cudaMalloc(&pointer, bytes) != cudaSuccess) throw std::bad_alloc();
    held += static_cast<std::int64_t>(bytes);
    peak = std::max(peak, held);
    return pointer;
  }
  void deallocate(void* pointer, std::size_t bytes, Stream /*stream*/) noexcept override {
    cudaFree(pointer);
    held -= static_cast<std::int64_t>(bytes);
  }

  int refusals = 0;
  std::function<void()> refuse;
  std::int64_t held = 0;
  std::int64_t peak = 0;
};

TEST_F(GpuFit, ACallersResourceServesEveryByteAndItsErrorsAreClassified) {
  const Table<float> x = blobs(500, 12);
  Options options{.k = 4, .init = Init::random, .max_iter = 2};
  const Result expected = fit(x.view(), on(Device::cpu(), options));
  CallerPool pool;
  options.execution = {.device = Device::cuda(), .device_resource = &pool};
  const auto refusing_once = [&](const std::function<void()>& refuse) {
    pool.refusals = 1;
    pool.refuse = refuse;
    return fit(x.view(), options);
  };

  EXPECT_EQ(fit(x.view(), options).report.peak_device_bytes, pool.peak);
  for (const Result& result :
       {refusing_once([] { throw std::bad_alloc(); }), refusing_once([] {
          throw std::runtime_error("CUDA out of memory. Tried to allocate 2 GiB");
        })}) {
    EXPECT_TRUE(same_bytes(result, expected));
    ASSERT_EQ(result.report.fallbacks.size(), 1);
    EXPECT_EQ(result.report.fallbacks[0].cause, ErrorKind::device_out_of_memory);
  }
  EXPECT_THROW(refusing_once([] {
                 throw std::runtime_error("CUDA error: an illegal memory access was encountered");
               }),
               DeviceFault);
  EXPECT_THROW(refusing_once([] { throw std::domain_error("the pool is closed"); }),
               std::domain_error);
  EXPECT_EQ(pool.held, 0);
}

/// Asks CUDA for more than any card has, and leaves the error where it fell.
TEST_F(GpuFit, ARealOutOfMemoryErrorIsSurvivedAndCleared) {
  const Table<float> x = blobs(600, 2);
  Options options{.k = 5, .max_iter = 2};
  const Result expected = fit(x.view(), on(Device::cpu(), options));
  CallerPool pool;
  pool.refusals = 1;
  pool.refuse = [] {
    void* pointer = nullptr;
    throw std::runtime_error(cudaGetErrorName(cudaMalloc(&pointer, std::size_t{1} << 44)));
  };
  options.execution = {.device = Device::cuda(), .device_resource = &pool};
  const Result result = fit(x.view(), options);
  EXPECT_TRUE(same_bytes(result, expected));
  EXPECT_EQ(result.report.fallbacks.size(), 1);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

}  // namespace
}  // namespace tilemeans::gpu_testing
