#pragma once

// All that the rest of the library sees of CUDA. Failures are thrown as `OutOfMemory` (of the kind
// of the allocator that failed, with a minimum of 0) or as a `DeviceError`.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <tilemeans/devices.hpp>
#include <tilemeans/execution.hpp>

#include "src/backend/cuda/plan/gpu_plan.hpp"
#include "src/backend/passes.hpp"
#include "src/backend/seat.hpp"
#include "src/data/device_survey.hpp"

namespace tilemeans::detail {

/// Bytes of the two kinds of memory that passes are laid out in.
struct LayoutRoom {
  std::int64_t device = 0;
  std::int64_t pinned = 0;
};

/// The CUDA back end: one call's use of one GPU. It keeps its memory from one layout to the next.
/// Every method leaves the thread's current device as it found it.
class GpuBackend {
 public:
  virtual ~GpuBackend() = default;

  virtual GpuSpec spec() const = 0;
  /// As "0000:3b:00.0", by which NVML finds the same card.
  virtual std::string pci_bus_id() const = 0;
  /// What a plan may take now, after leaving room for CUDA's own needs. Only a hint.
  virtual std::int64_t usable_bytes() = 0;
  /// What it holds for passes, which their next layout may have too.
  virtual std::int64_t workspace_bytes() const = 0;

  /// Takes the memory of a fit's residents, and copies the rows if they are among them. The arrays
  /// last until `release`.
  virtual DeviceArrays& settle(const BackendContext& context, const Residents& residents) = 0;

  /// Earlier passes must be gone. It takes up to `wanted` of each memory, which later layouts may
  /// need, and keeps no more than `allowed`; it always takes what the plan needs.
  ///
  /// It probes the plan's kernels first. If one fails it warns, strikes that path from `spec()` and
  /// returns null, so that the caller plans again; with no path left it throws.
  virtual std::unique_ptr<Passes> lay_out(const BackendContext& context, const Rows& rows,
                                          const Job& job, const GpuPlan& plan,
                                          LayoutRoom wanted = {}, LayoutRoom allowed = {}) = 0;

  /// Frees all memory. Its passes must be gone.
  virtual void release() noexcept = 0;
};

/// Throws `DeviceUnavailable` unless this process can see GPU `ordinal`, or for -1 any GPU.
void require_gpu(int ordinal);

/// The ordinal of the GPU whose memory holds a view that has rows.
int gpu_holding(const AnyView& view);

/// Opens GPU `ordinal` (-1: the one that holds `device_rows`, or else the current one).
/// `resource` and `device_rows` may be null; `counter` counts every device byte.
std::unique_ptr<GpuBackend> open_gpu(int ordinal, const AnyView* device_rows,
                                     DeviceMemoryResource* resource, MemoryCounter& counter);

/// A GPU's seats for small fits.
class SharedGpu {
 public:
  virtual ~SharedGpu() = default;

  /// Lets seats fetch a view, after the work queued on its stream. Call it before any is used.
  virtual void follow(const AnyView& view) = 0;

  /// Each of the first `threads` seats is used once, by a thread of its own, since a fit that waits
  /// does so for all of them. After one failure of the GPU, every wait throws.
  virtual void use_seat(int index, int threads, const std::function<void(Seat&)>& use) = 0;
};

struct SeatBytes {
  std::int64_t device = 0;
  std::int64_t pinned = 0;
};
SeatBytes seat_bytes(const SeatShape& shape);

struct SharedRoom {
  DeviceMemoryResource* resource;
  MemoryCounter& device_bytes;
  HostMemory& host_memory;
  int threads;  ///< That may run at once.
  /// Once it has thrown, it must throw at each call, and stop every fit.
  std::function<void(std::int64_t)> poll;
};
std::unique_ptr<SharedGpu> share_gpu(const GpuSpec& spec, const SeatShape& shape, int count,
                                     const SharedRoom& room);

/// For a view on a GPU that has at least one row. It takes at most `budget` bytes there.
std::unique_ptr<DeviceSurvey> start_survey(const Rows& rows, DeviceMemoryResource* resource,
                                           MemoryCounter& counter, std::int64_t budget,
                                           const std::function<void(std::int64_t)>& poll);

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
