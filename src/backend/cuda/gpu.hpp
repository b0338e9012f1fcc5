#pragma once

// All that the rest of the library sees of CUDA. Failures are thrown as `OutOfMemory` (of the kind
// of the allocator that failed, with a minimum of 0) or as a `DeviceError`.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tilemeans/devices.hpp>
#include <tilemeans/execution.hpp>

#include "src/backend/backend.hpp"
#include "src/backend/cuda/plan/gpu_plan.hpp"
#include "src/base/arena.hpp"

namespace tilemeans::detail {

/// The GPU side of a `Predictor`. All its memory is taken when it is made.
class GpuBatchLabeller {
 public:
  virtual ~GpuBatchLabeller() = default;

  /// Labels a host or device view of any length, type and strides; complete on return. Returns
  /// false, with the labels unspecified, if a scaled value is NaN or above `largest` in magnitude,
  /// or if a row to be scaled to length 1 is all zeros.
  virtual bool label(const AnyView& batch, double largest, std::int32_t* labels,
                     bool labels_on_device, Stream labels_stream) = 0;
};

/// One call's use of one GPU. It holds no device memory itself, outlives what it makes, and every
/// method leaves the thread's current device as it found it.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual GpuSpec spec() const = 0;
  /// As "0000:3b:00.0", by which NVML finds the same card.
  virtual std::string pci_bus_id() const = 0;
  /// What a plan may take now, after leaving room for CUDA's own needs. Only a hint.
  virtual std::int64_t usable_bytes() = 0;

  /// Probes the plan's kernels first. If one fails it warns, strikes that path from `spec()` and
  /// returns null, so that the caller plans again; with no path left it throws.
  virtual std::unique_ptr<Backend> start(const BackendContext& context, const Job& job,
                                         const GpuPlan& plan) = 0;

  /// `centroids` are already scaled, and outlive the labeller. The budgets are in bytes.
  virtual std::unique_ptr<GpuBatchLabeller> start_labeller(
      Centroids centroids, Scaling scaling, HostMemory& host_memory, std::int64_t device_budget,
      std::int64_t host_budget = too_many_bytes) = 0;
};

/// Opens GPU `ordinal` (-1: the one that holds `device_rows`, or else the current one).
/// `resource` and `device_rows` may be null; `counter` counts every device byte.
std::unique_ptr<Gpu> open_gpu(int ordinal, const AnyView* device_rows,
                              DeviceMemoryResource* resource, MemoryCounter& counter);

/// Whether the machine has an NVIDIA GPU at all, usable or not. Cheap, and creates no context.
bool gpu_is_present() noexcept;

/// The GPUs that this process can see; 0 if CUDA cannot tell.
int gpu_count() noexcept;

/// A `DeviceRowReader`. It takes no device memory, so that it works on a full card.
void read_device_rows(const AnyView& view, std::int64_t first, std::int64_t count, void* out);

/// Copies host bytes to device memory after the work queued on `stream`; complete on return.
void write_to_device(void* destination, const void* source, std::int64_t bytes, Stream stream);

/// The GPU entries of `devices()`.
std::vector<DeviceInfo> describe_gpus();

}  // namespace tilemeans::detail
