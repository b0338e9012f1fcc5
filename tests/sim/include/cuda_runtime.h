#pragma once

// Stand-in for CUDA's C++ interface and for what nvcc gives every kernel.

#include <cuda_runtime_api.h>

#include <sim/builtins.hpp>
#include <sim/hooks.hpp>
#include <sim/warp.hpp>

template <class T>
cudaError_t cudaMalloc(T** pointer, std::size_t bytes) {
  return cudaMalloc(reinterpret_cast<void**>(pointer), bytes);
}

template <class... Parameters>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*kernel)(Parameters...)) {
  return cudaFuncGetAttributes(attributes, reinterpret_cast<const void*>(kernel));
}

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute,
                                 int value) {
  return cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), attribute, value);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert((sizeof(Parameters) + ... + 0) <= 4096);
  return [&](Parameters... values) {
    (tilemeans::sim::check_kernel_argument(values), ...);
    return tilemeans::sim::launch_kernel(*config, reinterpret_cast<const void*>(kernel),
                                         [=] { kernel(values...); });
  }(std::forward<Arguments>(arguments)...);
}
