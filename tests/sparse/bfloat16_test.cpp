#include <bit>

#include <gtest/gtest.h>

#include "tests/support/datasets.hpp"
#include "tests/support/methods.hpp"

namespace tilemeans::testing {
namespace {

TEST(BFloat16Rows, GiveTheBytesOfTheSameValuesAsFloat32) {
  constexpr std::int64_t rows = 200;
  constexpr std::int64_t features = 19;
  std::vector<BFloat16> halves;
  std::vector<float> singles;
  for (const double value : blobs(rows, features, 6, 1).values) {
    const std::uint32_t bits = std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16;
    halves.push_back({static_cast<std::uint16_t>(bits)});
    singles.push_back(std::bit_cast<float>(bits << 16));
  }
  for (auto [name, options] : every_method(5)) {
    const Result expected = fit(MatrixView<float>{singles.data(), rows, features}, options);
    for (const Device device : {Device::cpu(), Device::cuda()}) {
      if (device != Device::cpu() && !has_gpu()) continue;
      options.execution.device = device;
      const MatrixView<BFloat16> narrow{halves.data(), rows, features};
      EXPECT_TRUE(same_fit(fit(narrow, options), expected)) << name;
    }
  }
}

}  // namespace
}  // namespace tilemeans::testing
