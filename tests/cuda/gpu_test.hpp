#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include <tilemeans/fit.hpp>

#include "tests/support/reference.hpp"

namespace tilemeans::gpu_testing {

/// Skips where there is no GPU. On the simulated one it also checks that the test left nothing
/// behind and was a good guest.
class GpuTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

/// The methods that this GPU offers for rows of `features`.
std::vector<std::string> methods_for(std::int64_t features);

/// Uniform in [-1, 1), and the same on every platform.
class Noise {
 public:
  explicit Noise(std::uint64_t seed) : state_(seed) {}
  double operator()() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<double>(state_ >> 11) * 0x1p-52 - 1;
  }

 private:
  std::uint64_t state_;
};

template <class T>
struct Table {
  std::int64_t features;
  std::vector<T> values;

  std::int64_t rows() const { return std::ssize(values) / features; }
  MatrixView<T> view() const { return {values.data(), rows(), features}; }
  MatrixView<T> head(std::int64_t count) const { return {values.data(), count, features}; }
};

/// Overlapping blobs, which take a fit several iterations to settle.
template <class T = float>
Table<T> blobs(std::int64_t rows, std::int64_t features, std::int64_t blob_count = 20) {
  Noise noise(static_cast<std::uint64_t>(rows + features));
  std::vector<double> centres(blob_count * features);
  for (double& value : centres) value = 3 * noise();
  Table<T> table{features, {}};
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto blob =
        static_cast<std::int64_t>((noise() + 1) / 2 * static_cast<double>(blob_count));
    for (std::int64_t feature = 0; feature < features; ++feature) {
      table.values.push_back(static_cast<T>(centres[blob * features + feature] + noise()));
    }
  }
  return table;
}

using testing::same_bytes;

Options on(Device device, Options options);

/// A caller's own stream and device memory.
class CallerMemory {
 public:
  CallerMemory();
  CallerMemory(const CallerMemory&) = delete;
  CallerMemory& operator=(const CallerMemory&) = delete;
  ~CallerMemory();

  cudaStream_t stream() const { return stream_; }

  /// The values arrive by a copy that is only queued, so whoever reads them must wait for it.
  template <class T>
  T* upload(const std::vector<T>& values) {
    return static_cast<T*>(upload_bytes(values.data(), values.size() * sizeof(T)));
  }

  std::vector<std::int32_t> download(const std::int32_t* values, std::int64_t count) const;

 private:
  void* upload_bytes(const void* values, std::size_t bytes);

  cudaStream_t stream_ = nullptr;
  std::vector<void*> allocations_;
};

}  // namespace tilemeans::gpu_testing
