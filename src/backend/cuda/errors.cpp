#include "src/backend/cuda/errors.hpp"

#include <cstddef>
#include <utility>

#include "src/base/errors/cuda_codes.hpp"

namespace tilemeans::detail {
namespace {

std::string describe(cudaError_t status) {
  return std::string(cudaGetErrorString(status)) + " (" + cudaGetErrorName(status) + ")";
}

std::string advice_for(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
      return "; install an NVIDIA driver for CUDA " + std::to_string(CUDART_VERSION / 1000);
    case cudaErrorNoKernelImageForDevice:
      return "; rebuild with this GPU in TILEMEANS_CUDA_ARCHITECTURES";
    case cudaErrorInvalidPtx:
    case cudaErrorUnsupportedPtxVersion:
      return "; update the driver, or rebuild with this GPU in TILEMEANS_CUDA_ARCHITECTURES";
    case cudaErrorJitCompilerNotFound:
      return "; install the driver's libnvidia-ptxjitcompiler, or rebuild with this GPU in "
             "TILEMEANS_CUDA_ARCHITECTURES";
    case cudaErrorJitCompilationDisabled:
      return "; unset CUDA_DISABLE_PTX_JIT, or rebuild with this GPU in "
             "TILEMEANS_CUDA_ARCHITECTURES";
    case cudaErrorInitializationError:
      return "; a process forked after its parent used CUDA cannot use it";
    case cudaErrorDevicesUnavailable: return "; another process may have it to itself";
    default: return "";
  }
}

/// A GPU that any number of processes may share is "busy" only when it is too full for one more.
bool is_full_rather_than_taken(std::optional<int> named) {
  int device = 0;
  int mode = -1;
  ignore(cudaGetDevice(&device));
  ignore(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, named.value_or(device)));
  return mode == cudaComputeModeDefault;
}

}  // namespace

std::optional<std::int64_t> free_device_bytes() noexcept {
  std::size_t free = 0;
  std::size_t total = 0;
  const cudaError_t status = cudaMemGetInfo(&free, &total);
  ignore(status);
  if (status != cudaSuccess) return std::nullopt;
  return static_cast<std::int64_t>(free);
}

void throw_device_error(ErrorKind kind, const std::string& reason, FailedCall call) {
  if (int device = 0; !call.device && cudaGetDevice(&device) == cudaSuccess) call.device = device;
  cudaGetLastError();
  const std::string gpu = call.device ? "GPU " + std::to_string(*call.device) : "the GPU";
  std::string message = call.name + ": " + reason;
  switch (kind) {
    case ErrorKind::device_out_of_memory:
      if (call.requested_bytes) {
        call.free_bytes = free_device_bytes();
        message += "; " + std::to_string(*call.requested_bytes) + " bytes were asked for";
      }
      if (call.free_bytes) message += "; " + std::to_string(*call.free_bytes) + " bytes are free";
      throw OutOfMemory(kind, gpu + " is out of memory: " + message, 0, std::move(call));
    case ErrorKind::device_fault:
      throw DeviceFault(gpu + " has faulted, and cannot be used again by this process: " + message,
                        std::move(call));
    case ErrorKind::device_unavailable:
      throw DeviceUnavailable(gpu + " is not available: " + message, std::move(call));
    case ErrorKind::launch_failure:
      throw LaunchFailure(gpu + " refused to run a kernel: " + message, std::move(call));
    default: throw DeviceError(ErrorKind::unknown, gpu + " failed: " + message, std::move(call));
  }
}

void throw_cuda_error(cudaError_t status, FailedCall call) {
  call.code = status;
  const bool full = status == cudaErrorDevicesUnavailable && is_full_rather_than_taken(call.device);
  throw_device_error(full ? ErrorKind::device_out_of_memory : classify_cuda_code(status),
                     describe(status) + (full ? "" : advice_for(status)), std::move(call));
}

void check_launch(cudaError_t status, const char* kernel) {
  if (status == cudaErrorInvalidValue || status == cudaErrorInvalidDeviceFunction) {
    throw_device_error(ErrorKind::launch_failure, describe(status),
                       {.name = kernel, .code = status});
  }
  check(status, kernel);
}

void require_live_context(cudaStream_t stream, const char* after_call) {
  cudaGetLastError();
  check(cudaStreamSynchronize(stream), after_call);
}

}  // namespace tilemeans::detail
