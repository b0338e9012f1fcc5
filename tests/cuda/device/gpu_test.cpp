#include "tests/cuda/gpu_test.hpp"

#include "src/backend/cuda/gpu.hpp"

#ifdef TILEMEANS_SIMULATED
#include "tests/sim/control.hpp"
#endif

namespace tilemeans::gpu_testing {

void GpuTest::SetUp() {
#ifdef TILEMEANS_SIMULATED
  sim::reset();
#endif
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) GTEST_SKIP() << "there is no GPU";
}

void GpuTest::TearDown() {
#ifdef TILEMEANS_SIMULATED
  const sim::Counters counters = sim::counters();
  EXPECT_EQ(counters.live_objects, 0);
  EXPECT_EQ(counters.rejected_calls, 0);
  EXPECT_EQ(counters.default_stream_uses, 0);
  EXPECT_EQ(counters.device_synchronisations, counters.synchronising_frees);
  sim::reset();
#endif
}

std::vector<std::string> methods_for(std::int64_t features) {
  detail::MemoryCounter counter;
  const detail::GpuSpec spec = detail::open_gpu(-1, nullptr, nullptr, counter)->spec();
  std::vector<std::string> names;
  for (const detail::GpuMethod method : detail::gpu_methods) {
    if (spec.offers(method) && (method != detail::GpuMethod::boxes || features <= 8)) {
      names.emplace_back(to_string(method));
    }
  }
  return names;
}

Options on(Device device, Options options) {
  options.execution.device = device;
  return options;
}

CallerMemory::CallerMemory() {
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
}

CallerMemory::~CallerMemory() {
  cudaStreamSynchronize(stream_);
  for (void* allocation : allocations_) cudaFree(allocation);
  cudaStreamDestroy(stream_);
}

void* CallerMemory::upload_bytes(const void* values, std::size_t bytes) {
  void* pointer = nullptr;
  EXPECT_EQ(cudaMalloc(&pointer, bytes), cudaSuccess);
  allocations_.push_back(pointer);
  EXPECT_EQ(cudaMemcpyAsync(pointer, values, bytes, cudaMemcpyDefault, stream_), cudaSuccess);
  return pointer;
}

std::vector<std::int32_t> CallerMemory::download(const std::int32_t* values,
                                                 std::int64_t count) const {
  std::vector<std::int32_t> copy(count);
  EXPECT_EQ(cudaMemcpyAsync(copy.data(), values, copy.size() * sizeof(std::int32_t),
                            cudaMemcpyDefault, stream_),
            cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  return copy;
}

}  // namespace tilemeans::gpu_testing
