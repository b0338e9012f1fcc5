#pragma once

// What one fit costs on the simulated device, for the tests and the benchmark.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

#include "kernels/common/random.hpp"
#include "src/api/tuned.hpp"
#include "tests/sim/control.hpp"

namespace tilemeans::sim {

struct Ledger {
  Result result;
  Counters counts;

  std::int64_t bytes() const { return counts.bytes_to_device + counts.bytes_to_host; }
  std::int64_t waits() const { return counts.synchronisations + counts.device_synchronisations; }
  std::int64_t allocations() const { return counts.allocations + counts.pinned_allocations; }
};

/// Uniform noise.
class LedgerRows {
 public:
  LedgerRows(std::int64_t rows, std::int64_t features)
      : features_(features), values_(rows * features) {
    const detail::RandomStream random(5);
    for (std::int64_t i = 0; i < std::ssize(values_); ++i)
      values_[i] = static_cast<float>(random.below(1 << 16, i)) / (1 << 16);
  }

  std::int64_t rows() const { return std::ssize(values_) / features_; }
  std::int64_t bytes() const { return 4 * std::ssize(values_); }
  MatrixView<float> head(std::int64_t rows) const { return {values_.data(), rows, features_}; }

  /// Fits them on a fresh machine, so the counts include the probes. No labels are asked for.
  Ledger fit(Options options, bool on_device = true, const detail::Tuning& tuning = {}) const {
    reset();
    options.labels = false;
    options.execution.device = Device::cuda();
    Input input = head(rows());
    if (on_device) input = DeviceMatrixView<float>{upload(), rows(), features_};
    zero_counters();
    Result result = detail::fit(input, options, tuning);
    Ledger ledger{std::move(result), counters()};
    reset();
    return ledger;
  }

 private:
  const float* upload() const {
    void* copy = nullptr;
    cudaMalloc(&copy, bytes());
    cudaMemcpyAsync(copy, values_.data(), bytes(), cudaMemcpyHostToDevice, nullptr);
    cudaStreamSynchronize(nullptr);
    return static_cast<const float*>(copy);
  }

  std::int64_t features_;
  std::vector<float> values_;
};

}  // namespace tilemeans::sim
