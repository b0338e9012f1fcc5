// Every method on every kind of card, with rows of every type.

#include <algorithm>
#include <bit>

#include "src/api/tuned.hpp"
#include "tests/cuda/gpu_test.hpp"
#include "tests/sim/control.hpp"

namespace tilemeans::gpu_testing {
namespace {

class Card : public GpuTest, public ::testing::WithParamInterface<int> {};

TEST_P(Card, GivesTheCpusBytesByEveryMethod) {
  // On every card, rows of the first width stay in shared memory and those of the second do not.
  for (const std::int64_t features : {6, 330}) {
    const Table<float> x = blobs(features == 6 ? 600 : 150, features, 4);
    const Options options{.k = 70, .init = Init::random, .max_iter = 2, .tol = 0};
    const Result expected = fit(x.view(), on(Device::cpu(), options));
    sim::reset({.compute_capability = GetParam(), .built_for = GetParam()});
    const std::vector<std::string> methods = methods_for(features);
    EXPECT_EQ(std::ranges::count(methods, "fused-int8"), GetParam() >= 75 ? 1 : 0);
    for (const std::string& method : methods) {
      const Result result = detail::fit(x.view(), on(Device::cuda(), options),
                                        {.method = method, .centroid_tile = 64, .most_rivals = 2});
      EXPECT_EQ(result.report.plan.method, method);
      EXPECT_TRUE(result.report.warnings.empty()) << method;
      EXPECT_TRUE(same_bytes(result, expected)) << method << ", " << features << " features";
    }
    EXPECT_EQ(sim::counters().ldmatrix_bank_conflicts, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Sm, Card, ::testing::Values(61, 75, 80, 86, 90),
                         ::testing::PrintToStringParamName());

template <class Stored>
class NarrowRows : public GpuTest {
 protected:
  static constexpr std::int64_t rows = 6000;
  static constexpr std::int64_t features = 96;

  NarrowRows() {
    Noise noise(3);
    for (std::int64_t i = 0; i < rows * features; ++i) {
      const auto value = static_cast<std::uint8_t>(128 + 127 * noise());
      if constexpr (std::is_same_v<Stored, Float16>) {
        values.push_back({static_cast<std::uint16_t>(0x3000 + 13 * value + (i % 2 << 15))});
      } else {
        values.push_back(std::bit_cast<Stored>(value));
      }
    }
  }

  /// Returns what the fit uploaded, as a multiple of the rows' own bytes.
  double uploads(const Input& input, const Options& options) const {
    sim::zero_counters();
    const Result result = fit(input, on(Device::cuda(), options));
    EXPECT_TRUE(same_bytes(result, fit(view(), on(Device::cpu(), options))));
    EXPECT_LT(result.report.plan.rung, Rung::streamed);
    return static_cast<double>(sim::counters().bytes_to_device) / bytes;
  }

  MatrixView<Stored> view() const { return {values.data(), rows, features}; }

  static constexpr std::int64_t bytes = rows * features * sizeof(Stored);
  std::vector<Stored> values;
};

using NarrowTypes = ::testing::Types<Float16, std::int8_t, std::uint8_t>;
TYPED_TEST_SUITE(NarrowRows, NarrowTypes);

TYPED_TEST(NarrowRows, CrossTheBusOnceAndStayInLessRoomThanFloat32Takes) {
  Options options{.k = 4, .init = Init::random, .max_iter = 2, .tol = 0};
  options.execution.device_memory = 4 * this->rows * this->features;
  EXPECT_LT(this->uploads(this->view(), options), 1.2);
  options.metric = Metric::cosine;
  EXPECT_LT(this->uploads(this->view(), options), 1.2);
  options.algorithm = Algorithm::minibatch;
  EXPECT_LT(this->uploads(this->view(), options), 1.2);
}

TYPED_TEST(NarrowRows, ComeFromSourcesOfEitherOrderAsTheyAre) {
  struct Source final : RowSource {
    std::int64_t rows() const override { return view.rows; }
    std::int64_t features() const override { return view.features; }
    DataType data_type() const override { return Input(view).data_type(); }
    bool column_major() const override { return by_columns; }
    void read(std::int64_t first, std::int64_t count, void* out) override {
      for (std::int64_t i = 0; i < count * view.features; ++i) {
        const std::int64_t place = by_columns ? i % view.features * count + i / view.features : i;
        static_cast<TypeParam*>(out)[place] = view.data[first * view.features + i];
      }
    }
    MatrixView<TypeParam> view;
    bool by_columns = false;
  } source;
  source.view = this->view();
  for (const bool by_columns : {false, true}) {
    source.by_columns = by_columns;
    EXPECT_LT(this->uploads(source, {.k = 4, .init = Init::random, .max_iter = 1}), 1.2);
  }
}

TYPED_TEST(NarrowRows, AreReadWhereTheyLieOnTheDevice) {
  CallerMemory caller;
  const DeviceMatrixView<TypeParam> on_device{
      caller.upload(this->values), this->rows, this->features, this->features, 1, caller.stream()};
  ASSERT_EQ(cudaStreamSynchronize(caller.stream()), cudaSuccess);
  EXPECT_LT(this->uploads(on_device, {.k = 4, .max_iter = 2}), 0.2);
}

}  // namespace
}  // namespace tilemeans::gpu_testing
