// What the runtime says about itself and its devices.

#include <array>
#include <bit>
#include <cstdio>

#include "tests/sim/runtime/state.hpp"

using namespace tilemeans::sim;

namespace {

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* text;
};

ErrorText describe(cudaError_t error) {
#define TILEMEANS_SIM_ROW(name, code, text) ErrorText{name, #name, text},
  for (const ErrorText& row : {TILEMEANS_SIM_ERRORS(TILEMEANS_SIM_ROW)}) {
    if (row.code == error) return row;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

cudaError_t ask_device(int device, const std::function<cudaError_t()>& body) {
  return call(Needs::driver, [&] {
    if (device < 0 || device >= state().machine.devices) return cudaErrorInvalidDevice;
    return device == state().machine.lost_device ? cudaErrorUnknown : body();
  });
}

int attribute_value(cudaDeviceAttr attribute) {
  const Machine& settings = state().machine;
  switch (attribute) {
    case cudaDevAttrMaxSharedMemoryPerBlock: return 48 << 10;
    case cudaDevAttrMaxPitch: return INT32_MAX;
    case cudaDevAttrMultiProcessorCount: return settings.multiprocessors;
    case cudaDevAttrL2CacheSize: return settings.l2_bytes;
    case cudaDevAttrComputeCapabilityMajor: return settings.compute_capability / 10;
    case cudaDevAttrComputeCapabilityMinor: return settings.compute_capability % 10;
    case cudaDevAttrSingleToDoublePrecisionPerfRatio: return settings.single_to_double_ratio;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return shared_memory_limit();
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return shared_memory_limit() + (settings.compute_capability >= 80 ? 1024 : 0);
    case cudaDevAttrMemoryPoolsSupported: return settings.memory_pools ? 1 : 0;
    case cudaDevAttrIntegrated:
    case cudaDevAttrComputeMode: return 0;
  }
  violation("unknown device attribute");
}

}  // namespace

int tilemeans::sim::shared_memory_limit() {
  const int capability = state().machine.compute_capability;
  if (capability < 80) return 64 << 10;
  if (capability == 80 || capability == 87) return 163 << 10;
  return capability >= 90 && capability < 120 ? 227 << 10 : 99 << 10;
}

const char* cudaGetErrorName(cudaError_t error) { return describe(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return describe(error).text; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine().driver_error == cudaErrorInsufficientDriver ? 0 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call(Needs::driver, [&] {
    *count = state().machine.devices;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return call(Needs::driver, [&] {
    *device = current_device();
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  return ask_device(device, [&] {
    current_device() = device;
    return state().devices[device].has_context ? cudaSuccess : use_context();
  });
}

cudaError_t cudaInitDevice(int device, unsigned /*device_flags*/, unsigned /*flags*/) {
  const int current = current_device();
  const cudaError_t status = cudaSetDevice(device);
  current_device() = current;
  return status;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return ask_device(device, [&] {
    *value = attribute_value(attribute);
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return ask_device(device, [&] {
    *properties = {
        "Simulated GPU",
        std::bit_cast<cudaUUID_t>(std::array<std::int64_t, 2>{state().resets + 1, device}),
        static_cast<std::size_t>(total_bytes(device)),
        static_cast<std::size_t>(shared_memory_limit()),
        attribute_value(cudaDevAttrComputeCapabilityMajor),
        attribute_value(cudaDevAttrComputeCapabilityMinor),
        attribute_value(cudaDevAttrMultiProcessorCount),
        attribute_value(cudaDevAttrL2CacheSize),
        attribute_value(cudaDevAttrIntegrated)};
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int device) {
  return ask_device(device, [&] {
    // In a domain where NVML will find no real card.
    std::snprintf(id, static_cast<std::size_t>(length), "ffff:%02x:00.0", device);
    return cudaSuccess;
  });
}
