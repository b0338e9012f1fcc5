// What the simulator says of its cards, and which questions cost a context.

#include <cuda.h>

#include <set>
#include <string>
#include <thread>

#include "tests/sim/fixture.hpp"

namespace tilemeans::sim {
namespace {

std::string uuid_of(int device) {
  cudaDeviceProp properties{};
  EXPECT_EQ(cudaGetDeviceProperties(&properties, device), cudaSuccess);
  return {properties.uuid.bytes, sizeof properties.uuid.bytes};
}

template <class Function>
Function* driver_function(const char* name) {
  void* symbol = nullptr;
  EXPECT_EQ(cudaGetDriverEntryPointByVersion(name, &symbol, 12000, cudaEnableDefault), cudaSuccess);
  return reinterpret_cast<Function*>(symbol);
}

TEST_F(SimulatedDevice, EachResetBringsNewCards) {
  std::set<std::string> seen;
  for (int round = 0; round < 2; ++round) {
    reset({.devices = 2});
    seen.insert({uuid_of(0), uuid_of(1)});
    change({.devices = 2, .multiprocessors = 8});
    seen.insert(uuid_of(0));
  }
  EXPECT_EQ(seen.size(), 4);
}

TEST_F(SimulatedDevice, SaysHowSlowFloat64Is) {
  int ratio = 0;
  cudaDeviceGetAttribute(&ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio, 0);
  EXPECT_EQ(ratio, 2);
  change({.single_to_double_ratio = 64});
  cudaDeviceGetAttribute(&ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio, 0);
  EXPECT_EQ(ratio, 64);
}

TEST_F(SimulatedDevice, OnlyTheRuntimeMakesAContextToPlaceAPointer) {
  reset({.devices = 2});
  int* pointer = nullptr;
  std::jthread([&] {
    cudaSetDevice(1);
    pointer = allocate<int>(1);
  }).join();

  const auto ask = driver_function<decltype(cuPointerGetAttribute)>("cuPointerGetAttribute");
  int device = 0;
  unsigned type = 0;
  ask(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, reinterpret_cast<CUdeviceptr>(pointer));
  ask(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reinterpret_cast<CUdeviceptr>(pointer));
  EXPECT_EQ(device, 1);
  EXPECT_EQ(type, CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(ask(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reinterpret_cast<CUdeviceptr>(&device)),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(counters().contexts, 1);

  cudaPointerAttributes attributes{};
  cudaPointerGetAttributes(&attributes, pointer);
  EXPECT_EQ(attributes.device, 1);
  EXPECT_EQ(counters().contexts, 2);
}

}  // namespace
}  // namespace tilemeans::sim
