#pragma once

#include <memory>

#include <tilemeans/execution.hpp>

#include "src/backend/cuda/gpu.hpp"

namespace tilemeans::detail {

/// A back end that is kept alive to label batch after batch with the same centroids. All its memory
/// is taken when it is made, and the CPU's passes are always ready to take over from a GPU's.
class StandingBackend {
 public:
  /// The centroids and the scaling outlive it. `check` throws for a block of rows that cannot be
  /// used.
  StandingBackend(Centroids centroids, Scaling scaling, const Execution& execution,
                  HostMemory& memory, std::function<void(const RowBlock&)> check);
  StandingBackend(const StandingBackend&) = delete;
  StandingBackend& operator=(const StandingBackend&) = delete;
  ~StandingBackend() = default;

  /// What it takes of host memory without a GPU.
  static std::int64_t least_bytes(std::int64_t k, std::int64_t features);

  void label(const Input& batch, const LabelOutputs& outputs);

  /// The plan in use, and what led to it.
  const Report& report() const { return report_; }

 private:
  void start_gpu(const Execution& execution);
  void leave_gpu(const Error& error);

  Centroids centroids_;
  bool may_use_cpu_;
  Report report_;
  Rows no_rows_;
  RowFacts no_facts_;
  ThreadPool this_thread_{1};
  BackendContext context_;
  MemoryCounter device_bytes_;
  Plan cpu_plan_;
  std::unique_ptr<Passes> on_cpu_;
  std::unique_ptr<GpuBackend> gpu_;
  std::unique_ptr<Passes> on_gpu_;
};

}  // namespace tilemeans::detail
