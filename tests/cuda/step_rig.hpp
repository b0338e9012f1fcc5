#pragma once

#include <memory>
#include <string>
#include <vector>

#include "src/backend/cuda/gpu.hpp"
#include "tests/cuda/gpu_test.hpp"

namespace tilemeans::gpu_testing {

struct RigOptions {
  std::int64_t k = 0;
  detail::Tuning tuning{};
  std::int64_t device_budget = std::int64_t{1} << 30;
  std::int64_t host_budget = std::int64_t{1} << 30;
  bool single_precision = true;  ///< The rows are rounded to float32.
  bool weighted = false;
  detail::Task task = detail::Task::fit;
};

/// One CUDA back end, with each of its passes compared with plain loops.
class StepRig {
 public:
  using Values = std::vector<double>;

  StepRig(Table<double> rows, const RigOptions& options);

  const detail::GpuPlan& plan() const { return plan_; }
  detail::Passes& passes() { return *passes_; }
  const detail::PassCounts& last_counts() const { return counts_; }
  std::int64_t peak_device_bytes() const { return device_counter_.peak(); }
  std::int64_t peak_host_bytes() { return host_memory_.counter().peak(); }

  Values rows(std::int64_t first, std::int64_t count) const;
  /// The centroids after a Lloyd update by the last `check_sums`.
  Values updated(Values centroids) const;

  ::testing::AssertionResult check_sums(const Values& centroids);
  ::testing::AssertionResult check_labels(const Values& centroids);
  /// Adds `seeds` to the earlier ones, then checks the distances and the gains of `candidates`.
  ::testing::AssertionResult check_seeding(const Values& seeds, const Values& candidates);
  ::testing::AssertionResult check_all_distances(const Values& centroids);

  std::function<void()> on_poll = [] {};

 private:
  detail::Centroids view(const Values& centroids) const;
  double distance(std::int64_t row, const Values& centroids, std::int64_t index) const;
  std::int32_t nearest(std::int64_t row, const Values& centroids) const;
  double weight(std::int64_t row) const { return weights_.empty() ? 1 : weights_[row]; }

  RigOptions options_;
  Table<double> table_;
  Table<float> narrow_;
  Values weights_;
  detail::Rows rows_;
  detail::RowFacts facts_;
  detail::HostMemory host_memory_;
  detail::MemoryCounter device_counter_;
  detail::ThreadPool pool_{2};
  detail::BackendContext context_;
  detail::GpuPlan plan_;
  std::unique_ptr<detail::GpuBackend> gpu_;
  std::unique_ptr<detail::Passes> passes_;

  std::vector<detail::Limb> limbs_;
  std::vector<std::int32_t> labels_;
  Values seeds_;
  Values seed_distances_;
  detail::PassCounts counts_;
};

}  // namespace tilemeans::gpu_testing
