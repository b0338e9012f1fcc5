#include <gtest/gtest.h>

#include <fstream>
#include <new>
#include <system_error>

#include <tilemeans/error.hpp>

namespace tilemeans {
namespace {

void expect_kind(ErrorKind kind, std::initializer_list<std::string_view> messages) {
  for (const std::string_view message : messages) {
    EXPECT_EQ(to_string(classify_error(message)), to_string(kind)) << message;
  }
}

TEST(ClassifyError, DeviceOutOfMemory) {
  expect_kind(ErrorKind::device_out_of_memory,
              {"out of memory",
               ("CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported. "
                "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."),
               "torch.OutOfMemoryError: CUDA out of memory. Try offloading to pinned host memory",
               "cupy.cuda.memory.OutOfMemoryError",
               "MemoryError: std::bad_alloc: CUDA error at: pool.hpp:62: cudaErrorMemoryAllocation",
               "std::bad_alloc: RMM failure at: limiting.hpp:152: Exceeded memory limit",
               // NOLINTNEXTLINE(bugprone-suspicious-missing-comma)
               "Failed to load in-memory CUBIN (compiled for a different GPU?): "
               "CUDA_ERROR_OUT_OF_MEMORY",
               "cuda runtime error (2)", "CUDA failure 2", "CUSOLVER_STATUS_ALLOC_FAILED",
               "CUFFT_ALLOC_FAILED cufftPlan1d",
               "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
               "cuBLAS: the resource allocation failed",
               "CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
               "NVML_SUCCESS == r INTERNAL ASSERT FAILED at \"c10/cuda/CUDACachingAllocator.cpp\"",
               "OOM when allocating tensor with shape[9,9] on /device:GPU:0 by allocator GPU_0_bfc",
               "cudaMalloc failed", "cudaMallocAsync failed", "could not cudaMalloc 12 bytes",
               "Unable to allocate 3 GiB on device 0", "not enough GPU memory",
               "on host node7: CUDA Error: Out Of Memory"});
}

TEST(ClassifyError, HostOutOfMemory) {
  expect_kind(
      ErrorKind::host_out_of_memory,
      {"std::bad_alloc", "bad allocation", "MemoryError",
       "OSError: [Errno 12] Cannot allocate memory",
       "Unable to allocate 74.5 GiB for an array with shape (100000, 100000)",
       "DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes",
       "Out of memory: malloc of size 4096 failed", "Out of memory: Killed process 4242 (python)",
       "slurmstepd: error: Detected 1 oom_kill event",
       "java.lang.OutOfMemoryError: Java heap space",
       "OOM when allocating tensor with shape[9] on /device:CPU:0 by allocator cpu",
       "cudaHostAlloc failed: out of memory", "cudaMallocHost: cudaErrorMemoryAllocation",
       "cuMemHostAlloc returned CUDA_ERROR_OUT_OF_MEMORY",
       "failed to allocate 2 GiB of pinned memory for CUDA",
       "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"});
}

TEST(ClassifyError, FaultsEvenUnderTheNameOfAnAllocation) {
  expect_kind(ErrorKind::device_fault,
              {"CUDA error: an illegal memory access was encountered", "CUDA_ERROR_ILLEGAL_ADDRESS",
               "std::bad_alloc: cudaErrorIllegalAddress", "CUDA_ERROR_LAUNCH_FAILED",
               "could not cudaMalloc 8 bytes: unspecified launch failure",
               "CUDA error: device-side assert triggered", "CUDA error: misaligned address",
               "the launch timed out and was terminated", "an illegal instruction was encountered",
               "cudaErrorECCUncorrectable", "uncorrectable NVLink error detected",
               "cudaErrorInvalidPc", "cudaErrorMpsClientTerminated", "CUDA error: unknown error",
               "CUDA error 700", "cuda runtime error (719) : at kernel.cu:2"});
}

TEST(ClassifyError, UnavailableDevices) {
  expect_kind(ErrorKind::device_unavailable,
              {"cudaErrorNoDevice", "CUDA_ERROR_NO_DEVICE", "std::bad_alloc: cudaErrorStubLibrary",
               "CUDA driver version is insufficient for CUDA runtime version",
               "CUDA-capable device(s) is/are busy or unavailable", "invalid device ordinal",
               "cudaErrorInvalidDevice", "cudaErrorNoKernelImageForDevice", "initialization error",
               "CUDA error: initialization error", "Found no NVIDIA driver on your system",
               "the provided PTX was compiled with an unsupported toolchain.",
               "system has unsupported display driver / cuda driver combination",
               "Cannot re-initialize CUDA in forked subprocess",
               "libcuda.so.1: cannot open shared object file", "CUDA error 209"});
}

TEST(ClassifyError, PtxThatCannotBeCompiledMakesTheDeviceUnavailable) {
  expect_kind(
      ErrorKind::device_unavailable,
      {"CUDA error 218", "cudaErrorInvalidPtx", "a PTX JIT compilation failed", "CUDA error 221",
       "CUDA_ERROR_JIT_COMPILER_NOT_FOUND", "PTX JIT compiler library not found", "CUDA error 223",
       "cudaErrorJitCompilationDisabled", "PTX JIT compilation was disabled"});
}

TEST(ClassifyError, RefusedLaunches) {
  expect_kind(ErrorKind::launch_failure,
              {"CUDA error: too many resources requested for launch",
               "cudaErrorLaunchOutOfResources", "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
               "invalid configuration argument", "cudaErrorInvalidConfiguration",
               "OutOfResources: out of resource: shared memory, Required: 9, Hardware limit: 8",
               "too many blocks in cooperative launch", "CUDA error code=701"});
}

TEST(ClassifyError, LookAlikesAreUnknown) {
  expect_kind(ErrorKind::unknown,
              {"", "no error", "no room in the zoom buffer", "checkout of memory-bound branch",
               "No space left on device", "failed to allocate /dev/shm/nccl-x: No space left",
               "CUBLAS_STATUS_EXECUTION_FAILED", "CUBLAS_STATUS_NOT_INITIALIZED in cublasSgemm",
               "cudaMalloc failed: invalid argument", "std::bad_alloc: cudaErrorInvalidValue",
               "std::bad_alloc: cudaErrorNotReady", "std::bad_array_new_length",
               "cudaErrorInvalidDevicePointer", "ncclUnhandledCudaError", "CUDA error 20",
               "RESOURCE_EXHAUSTED: quota exceeded", "index out of range in memory view",
               "database initialization error", std::string_view("\xff\0\xfe", 3)});
}

TEST(ClassifyError, CollectedMessages) {
  std::ifstream table("../shared/error-messages.tsv");
  if (!table) GTEST_SKIP() << "no collection of messages beside the repository";
  std::string kind;
  std::string message;
  std::getline(table, message);
  int rows = 0;
  for (; std::getline(table, kind, '\t') && std::getline(table, message); ++rows) {
    EXPECT_EQ(to_string(classify_error(message)), kind) << message;
  }
  EXPECT_GT(rows, 0);
}

/// As Thrust and RMM throw.
class WordedBadAlloc : public std::bad_alloc {
 public:
  explicit WordedBadAlloc(const char* text) : text_(text) {}
  const char* what() const noexcept override { return text_; }

 private:
  const char* text_;
};

TEST(IsOutOfMemory, GoesByTypeAndThenByText) {
  EXPECT_TRUE(is_out_of_memory(std::bad_alloc()));
  EXPECT_TRUE(is_out_of_memory(WordedBadAlloc("arena is full")));
  EXPECT_TRUE(is_out_of_memory(WordedBadAlloc("std::bad_alloc: cudaErrorMemoryAllocation")));
  EXPECT_TRUE(is_out_of_memory(OutOfMemory(ErrorKind::device_out_of_memory, "too small", 1)));
  EXPECT_TRUE(is_out_of_memory(std::system_error(ENOMEM, std::system_category())));
  EXPECT_TRUE(is_out_of_memory(std::runtime_error("CUDA error: out of memory")));

  EXPECT_FALSE(is_out_of_memory(WordedBadAlloc("std::bad_alloc: cudaErrorLaunchFailure")));
  EXPECT_FALSE(is_out_of_memory(WordedBadAlloc("std::bad_alloc: cudaErrorInsufficientDriver")));
  EXPECT_FALSE(is_out_of_memory(WordedBadAlloc("std::bad_alloc: invalid argument")));
  EXPECT_FALSE(is_out_of_memory(std::bad_array_new_length()));
  EXPECT_FALSE(is_out_of_memory(BadInput("no column 'out of memory'")));
  EXPECT_FALSE(is_out_of_memory(std::system_error(ENOSPC, std::system_category())));
}

template <class Inner, class Middle>
bool found_when_nested(const Inner& inner, const Middle& middle) {
  try {
    try {
      try {
        throw inner;  // NOLINT(bugprone-exception-copy-constructor-throws)
      } catch (...) {
        std::throw_with_nested(middle);
      }
    } catch (...) {
      std::throw_with_nested(IoError("cannot go on"));
    }
  } catch (const std::exception& outer) {
    return is_out_of_memory(outer);
  }
}

TEST(IsOutOfMemory, LooksInsideNestedExceptions) {
  struct Foreign {};
  EXPECT_TRUE(found_when_nested(std::bad_alloc(), std::runtime_error("step 3")));
  EXPECT_TRUE(found_when_nested(std::bad_alloc(), Foreign()));
  EXPECT_TRUE(found_when_nested(7, std::runtime_error("out of memory")));
  EXPECT_FALSE(found_when_nested(7, std::runtime_error("step 3")));
  EXPECT_FALSE(found_when_nested(DeviceFault("dead"), Foreign()));

  struct EmptyWrapper : std::exception, std::nested_exception {};
  EXPECT_FALSE(is_out_of_memory(EmptyWrapper()));
}

}  // namespace
}  // namespace tilemeans
