#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <vector>

#include "tests/sim/control.hpp"

namespace tilemeans::sim {

/// A fresh machine with one stream. What a test allocates goes with the next reset.
class SimulatedDevice : public testing::Test {
 protected:
  SimulatedDevice() { start({}); }
  ~SimulatedDevice() override { reset(); }

  void start(const Machine& machine) {
    reset(machine);
    stream = new_stream();
  }

  static cudaStream_t new_stream() {
    cudaStream_t made = nullptr;
    EXPECT_EQ(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), cudaSuccess);
    return made;
  }

  template <class T>
  static T* allocate(std::size_t count) {
    T* pointer = nullptr;
    EXPECT_EQ(cudaMalloc(&pointer, count * sizeof(T)), cudaSuccess);
    return pointer;
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    T* pointer = allocate<T>(values.size());
    cudaMemcpyAsync(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyDefault, stream);
    return pointer;
  }

  template <class T>
  std::vector<T> download(const T* pointer, std::size_t count) {
    std::vector<T> values(count);
    cudaMemcpyAsync(values.data(), pointer, count * sizeof(T), cudaMemcpyDeviceToHost, stream);
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    return values;
  }

  template <class Kernel, class... Arguments>
  cudaError_t launch(dim3 grid, dim3 block, std::size_t shared_bytes, Kernel kernel,
                     Arguments... arguments) {
    const cudaLaunchConfig_t config{grid, block, shared_bytes, stream, nullptr, 0};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
  }

  /// Runs one block to its end.
  template <class Kernel, class... Arguments>
  void run(unsigned threads, std::size_t shared_bytes, Kernel kernel, Arguments... arguments) {
    ASSERT_EQ(launch(1, threads, shared_bytes, kernel, arguments...), cudaSuccess);
    ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  }

  cudaStream_t stream = nullptr;
};

}  // namespace tilemeans::sim

/// A forked child cannot use CUDA, so the doomed statement gets a process started afresh.
#define EXPECT_CAUGHT(statement, message)           \
  do {                                              \
    GTEST_FLAG_SET(death_test_style, "threadsafe"); \
    EXPECT_DEATH(statement, message);               \
  } while (false)
