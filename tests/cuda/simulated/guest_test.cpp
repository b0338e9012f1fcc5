// A context costs hundreds of megabytes, so none is made on a GPU that has no part in the work.

#include <gtest/gtest.h>

#include <thread>

#include "src/backend/cuda/resources.hpp"
#include "tests/sim/control.hpp"

namespace tilemeans::detail {
namespace {

/// Two GPUs, with rows on the second, which this thread has never made current.
class RowsOnAnotherGpu : public ::testing::Test {
 protected:
  RowsOnAnotherGpu() {
    sim::reset({.devices = 2});
    std::jthread([this] {
      cudaSetDevice(1);
      cudaMalloc(&rows, 64);
    }).join();
  }
  ~RowsOnAnotherGpu() override { sim::reset(); }

  void* rows = nullptr;
  const float on_host = 0;
};

TEST_F(RowsOnAnotherGpu, AreFoundWithoutMakingAContext) {
  EXPECT_EQ(device_holding(rows, "the rows"), 1);
  EXPECT_THROW(device_holding(&on_host, "the rows"), InvalidArgument);
  EXPECT_EQ(sim::counters().contexts, 1);
}

TEST_F(RowsOnAnotherGpu, AreFoundByTheRuntimeIfTheDriverCannotBeAsked) {
  sim::change({.devices = 2, .driver_symbols_missing = true});
  EXPECT_EQ(device_holding(rows, "the rows"), 1);
  EXPECT_THROW(device_holding(&on_host, "the rows"), InvalidArgument);
}

TEST_F(RowsOnAnotherGpu, AreUnavailableWithoutADriver) {
  sim::change({.driver_error = cudaErrorInsufficientDriver});
  EXPECT_THROW(device_holding(rows, "the rows"), DeviceUnavailable);
}

}  // namespace
}  // namespace tilemeans::detail
