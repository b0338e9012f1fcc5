// A card with no native code in the build needs its PTX compiled, which can fail in several ways.

#include <gmock/gmock.h>

#include <utility>

#include "tests/cuda/gpu_test.hpp"
#include "tests/sim/control.hpp"

namespace tilemeans::gpu_testing {
namespace {

TEST(PtxThatCannotBeCompiled, MakesTheDeviceUnavailableAndNamesTheWayOut) {
  const Table<float> x = blobs(100, 3);
  for (const auto& [code, advice] : {std::pair{cudaErrorInvalidPtx, "update the driver"},
                                     {cudaErrorJitCompilerNotFound, "ptxjitcompiler"},
                                     {cudaErrorUnsupportedPtxVersion, "update the driver"},
                                     {cudaErrorJitCompilationDisabled, "CUDA_DISABLE_PTX_JIT"}}) {
    sim::reset({.module_load_failures = 1000, .module_load_error = code});
    EXPECT_THAT([&] { fit(x.view(), on(Device::cuda(), {.k = 2})); },
                ::testing::ThrowsMessage<DeviceUnavailable>(::testing::HasSubstr(advice)));
  }
  sim::reset();
}

}  // namespace
}  // namespace tilemeans::gpu_testing
