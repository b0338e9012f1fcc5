#pragma once

#include <optional>

#include "src/backend/cuda/cublas.hpp"
#include "src/backend/cuda/plan/gpu_plan.hpp"
#include "src/backend/cuda/resources.hpp"

namespace tilemeans::detail {

/// What one plan holds on the current GPU: a stream, cuBLAS if it needs it, and one allocation.
struct Session {
  Session(const GpuSpec& gpu, const DeviceAllocator& allocator, GpuMethod method,
          std::int64_t bytes, int& cublas_failures)
      : spec(gpu),
        // Before the workspace, which might leave it no room to start in.
        cublas(method == GpuMethod::cublas
                   ? std::optional<Cublas>(std::in_place, stream, cublas_failures)
                   : std::optional<Cublas>()),
        memory(allocator, bytes, stream) {}

  GpuSpec spec;
  OwnedStream stream;
  std::optional<Cublas> cublas;
  DeviceBuffer memory;
};

}  // namespace tilemeans::detail
