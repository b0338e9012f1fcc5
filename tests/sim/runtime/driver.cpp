// The driver's functions. Those that are simulated never make a context.

#include <cuda.h>

#include <string_view>
#include <utility>
#include <vector>

#include "tests/sim/runtime/state.hpp"

using namespace tilemeans::sim;

namespace {

/// Memory that CUDA does not know has type 0.
CUresult pointer_attributes(unsigned count, CUpointer_attribute* attributes, void** values,
                            CUdeviceptr pointer) {
  const auto lock = lock_machine();
  unsigned type = 0;
  int device = -2;
  const auto found = allocation_at(reinterpret_cast<const void*>(pointer));
  if (found != state().allocations.end()) {
    type = found->second.kind == MemoryKind::device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    device = found->second.device;
  }
  for (unsigned i = 0; i < count; ++i) {
    switch (attributes[i]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *static_cast<unsigned*>(values[i]) = type; break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *static_cast<int*>(values[i]) = device; break;
      default: violation("a pointer attribute that is not simulated");
    }
  }
  return CUDA_SUCCESS;
}

CUresult pointer_attribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  const auto lock = lock_machine();
  if (allocation_at(reinterpret_cast<const void*>(pointer)) == state().allocations.end()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return pointer_attributes(1, &attribute, &value, pointer);
}

CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(&state().devices[device]); }

CUresult retain_context(CUcontext* context, CUdevice device) {
  const auto lock = lock_machine();
  if (!state().devices.at(device).has_context) violation("retaining a context that is not started");
  ++state().counters.live_objects;
  *context = context_of(device);
  return CUDA_SUCCESS;
}

CUresult release_context(CUdevice /*device*/) {
  const auto lock = lock_machine();
  --state().counters.live_objects;
  return CUDA_SUCCESS;
}

thread_local std::vector<int> covered_devices;

CUresult push_context(CUcontext context) {
  const auto lock = lock_machine();
  int device = 0;
  while (context_of(device) != context) ++device;
  covered_devices.push_back(std::exchange(current_device(), device));
  return CUDA_SUCCESS;
}

CUresult pop_context(CUcontext* context) {
  const auto lock = lock_machine();
  if (covered_devices.empty()) violation("popping a context that was not pushed");
  *context = context_of(std::exchange(current_device(), covered_devices.back()));
  covered_devices.pop_back();
  return CUDA_SUCCESS;
}

void* driver_symbol(std::string_view name) {
  if (state().machine.driver_symbols_missing) return nullptr;
  if (name == "cuPointerGetAttribute") return reinterpret_cast<void*>(pointer_attribute);
  if (name == "cuPointerGetAttributes") return reinterpret_cast<void*>(pointer_attributes);
  if (name == "cuDevicePrimaryCtxRetain") return reinterpret_cast<void*>(retain_context);
  if (name == "cuDevicePrimaryCtxRelease") return reinterpret_cast<void*>(release_context);
  if (name == "cuCtxPushCurrent") return reinterpret_cast<void*>(push_context);
  if (name == "cuCtxPopCurrent") return reinterpret_cast<void*>(pop_context);
  violation("a driver function that is not simulated");
}

}  // namespace

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned version,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* result) {
  return call(Needs::driver, [&] {
    if (version > CUDART_VERSION) return reject("asking for a version newer than the driver");
    *function = driver_symbol(symbol);
    if (result != nullptr) {
      *result =
          *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    }
    return cudaSuccess;
  });
}
