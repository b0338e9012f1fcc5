// The driver's functions, which unlike the runtime's never make a context.

#include <cuda.h>

#include <string_view>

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

void* driver_symbol(std::string_view name) {
  if (state().machine.driver_symbols_missing) return nullptr;
  if (name == "cuPointerGetAttribute") return reinterpret_cast<void*>(pointer_attribute);
  if (name == "cuPointerGetAttributes") return reinterpret_cast<void*>(pointer_attributes);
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
