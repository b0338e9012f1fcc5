#pragma once

// Turns CUDA's statuses into typed exceptions. All of these clear the thread's last error, which
// CUB and the caller's own code would otherwise find later and take for their own.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <optional>
#include <string>

#include <tilemeans/error.hpp>

namespace tilemeans::detail {

/// Throws the exception of `kind`, after noting the current GPU and, if memory ran out, its state.
[[noreturn]] void throw_device_error(ErrorKind kind, const std::string& reason, FailedCall call);

[[noreturn]] void throw_cuda_error(cudaError_t status, FailedCall call);

inline void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw_cuda_error(status, {.name = call});
}

/// For a kernel's launch, where an invalid value means a configuration that the GPU refuses.
void check_launch(cudaError_t status, const char* kernel);

/// Throws `DeviceFault` if the context is dead. A dead context makes allocators and cuBLAS report
/// what looks like a lack of memory, so their failures are believed only after this.
void require_live_context(cudaStream_t stream, const char* after_call);

/// For calls whose failure changes nothing, as in destructors.
inline void ignore(cudaError_t status) noexcept {
  if (status != cudaSuccess) cudaGetLastError();
}

/// Of the current GPU; empty if it will not say.
std::optional<std::int64_t> free_device_bytes() noexcept;

}  // namespace tilemeans::detail
