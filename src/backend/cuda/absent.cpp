// Stands in for the CUDA back end in builds without one.

#include "src/backend/cuda/gpu.hpp"

namespace tilemeans::detail {
namespace {

constexpr const char* reason = "this build of tilemeans has no CUDA support; build it with nvcc";

}  // namespace

void require_gpu(int /*ordinal*/) { throw DeviceUnavailable(reason); }

int gpu_holding(const AnyView& /*view*/) { throw DeviceUnavailable(reason); }

std::unique_ptr<GpuBackend> open_gpu(int /*ordinal*/, const AnyView* /*device_rows*/,
                                     DeviceMemoryResource* /*resource*/,
                                     MemoryCounter& /*counter*/) {
  throw DeviceUnavailable(reason);
}

std::unique_ptr<DeviceSurvey> start_survey(const Rows& /*rows*/, DeviceMemoryResource* /*resource*/,
                                           MemoryCounter& /*counter*/, std::int64_t /*budget*/,
                                           const std::function<void(std::int64_t)>& /*poll*/) {
  throw DeviceUnavailable(reason);
}

SeatBytes seat_bytes(const SeatShape& /*shape*/) { throw DeviceUnavailable(reason); }

std::unique_ptr<SharedGpu> share_gpu(const GpuSpec& /*spec*/, const SeatShape& /*shape*/,
                                     int /*count*/, const SharedRoom& /*room*/) {
  throw DeviceUnavailable(reason);
}

bool gpu_is_present() noexcept { return false; }

int gpu_count() noexcept { return 0; }

void read_device_rows(const AnyView& /*view*/, std::int64_t /*first*/, std::int64_t /*count*/,
                      void* /*out*/) {
  throw DeviceUnavailable(reason);
}

void write_to_device(void* /*destination*/, const void* /*source*/, std::int64_t /*bytes*/,
                     Stream /*stream*/) {
  throw DeviceUnavailable(reason);
}

std::vector<DeviceInfo> describe_gpus() { return {{.device = Device::cuda(), .problem = reason}}; }

}  // namespace tilemeans::detail
