#pragma once

// A fit that takes milliseconds yet needs many iterations, for tests that interrupt one.

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include <tilemeans/tilemeans.hpp>

#include "tests/support/reference.hpp"

namespace tilemeans::testing {

class SmallFit {
 public:
  explicit SmallFit(std::int64_t rows = 600, std::int64_t features = 10)
      : values(rows * features), x{values.data(), rows, features} {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    for (float& value : values) value = static_cast<float>(random() % 4096) / 16 + 100;
  }

  Result run() const { return fit(x, options); }

  std::vector<float> values;
  MatrixView<float> x;
  Options options{
      .k = 12, .n_init = 1, .tol = 0, .seed = 3, .execution = {.device = Device::cpu()}};
};

/// Calls a function after each iteration.
class EachIteration : public Callback {
 public:
  explicit EachIteration(std::function<void(const Iteration&)> action)
      : action_(std::move(action)) {}

  Verdict on_iteration(const Iteration& iteration) override {
    action_(iteration);
    return Verdict::proceed;
  }

 private:
  std::function<void(const Iteration&)> action_;
};

inline bool has_usable_gpu() {
  return std::ranges::any_of(devices(), [](const DeviceInfo& info) {
    return info.device.kind == Device::Kind::cuda && info.problem.empty();
  });
}

}  // namespace tilemeans::testing
