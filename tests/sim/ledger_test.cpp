// The ledger must count what a card would pay for, hidden costs included.

#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <unistd.h>

#include <atomic>
#include <set>
#include <thread>

#include "tests/sim/fixture.hpp"

namespace tilemeans::sim {
namespace {

class Ledger : public SimulatedDevice {
 protected:
  static char* pin(std::int64_t bytes) {
    void* pointer = nullptr;
    EXPECT_EQ(cudaMallocHost(&pointer, static_cast<std::size_t>(bytes)), cudaSuccess);
    return static_cast<char*>(pointer);
  }

  cudaEvent_t record(unsigned flags = cudaEventDefault) {
    cudaEvent_t event = nullptr;
    cudaEventCreateWithFlags(&event, flags);
    cudaEventRecord(event, stream);
    return event;
  }

  const std::int64_t page = sysconf(_SC_PAGESIZE);
};

__global__ void empty_kernel() {}
__global__ void copy_byte_kernel(char* to, const char* from) { *to = *from; }

TEST_F(Ledger, APollIsAWaitOnlyIfWorkIsUnfinished) {
  EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
  EXPECT_EQ(cudaEventQuery(record()), cudaSuccess);
  EXPECT_EQ(counters().synchronisations, 0);
  launch(1, 1, 0, empty_kernel);
  EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  launch(1, 1, 0, empty_kernel);
  EXPECT_EQ(cudaEventQuery(record()), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
  EXPECT_EQ(counters().synchronisations, 2);
}

TEST_F(Ledger, ADownloadIsAWaitOnlyIntoPageableMemory) {
  char* on_device = upload(std::vector<char>(8));
  cudaMemcpyAsync(pin(8), on_device, 8, cudaMemcpyDefault, stream);
  EXPECT_EQ(counters().synchronisations, 0);
  download(on_device, 8);
  EXPECT_EQ(counters().synchronisations, 2);
  char pageable = 0;
  cudaMemcpy(&pageable, on_device, 1, cudaMemcpyDefault);
  EXPECT_EQ(counters().synchronisations, 3);
  EXPECT_EQ(counters().bytes_to_host, 17);
}

TEST_F(Ledger, AFreeWaitsForTheWholeDeviceUnlessItIsInAStream) {
  cublasHandle_t handle = nullptr;
  cublasCreate_v2(&handle);
  cudaFreeAsync(allocate<int>(1), stream);
  cudaFree(nullptr);
  EXPECT_EQ(counters().device_synchronisations, 0);
  const std::function<void()> frees[] = {[] { cudaFree(allocate<int>(1)); },
                                         [] { cudaFreeHost(pin(1)); },
                                         [&] { cublasDestroy_v2(handle); }};
  for (const auto& free : frees) {
    launch(1, 1, 0, empty_kernel);
    free();
    EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
  }
  cudaDeviceSynchronize();
  EXPECT_EQ(counters().synchronising_frees, 3);
  EXPECT_EQ(counters().device_synchronisations, 4);
}

TEST_F(Ledger, EachLaunchPaysForThePinnedPagesThatItTouches) {
  char* large = pin(10 * page);
  char* small = pin(24);
  large[5 * page] = 7;
  for (int launches = 1; launches <= 2; ++launches) {
    run(32, 0, copy_byte_kernel, small + 3, large + 5 * page);
    EXPECT_EQ(small[3], 7);
    EXPECT_EQ(counters().bytes_to_device, launches * page);
    EXPECT_EQ(counters().bytes_to_host, launches * 24);
  }
  run(1, 0, empty_kernel);
  EXPECT_EQ(counters().bytes_to_device + counters().bytes_to_host, 2 * (page + 24));
}

TEST_F(Ledger, PinnedMemoryIsCountedHoweverAKernelLearnsItsAddress) {
  struct Task {
    int value;
    char* out;
  };
  run(1, 0, +[](Task task) { *task.out = 1; }, Task{0, pin(100)});
  EXPECT_EQ(counters().bytes_to_host, 100);
  run(1, 0, +[](const Task* task) { *task->out = 1; }, upload(std::vector<Task>{{0, pin(20)}}));
  EXPECT_EQ(counters().bytes_to_host, 120);
}

TEST_F(Ledger, AnotherHostThreadsUseOfPinnedMemoryIsNotCounted) {
  char* pinned = pin(4 * page);
  std::atomic<bool> done{false};
  const std::jthread filler([&] {
    while (!done) {
      *static_cast<volatile char*>(pinned + 3 * page) = 1;
      std::this_thread::yield();
    }
  });
  const auto slow_kernel = +[](char* out) { *out = static_cast<char>(usleep(1000)); };
  for (int i = 0; i < 10; ++i) run(1, 0, slow_kernel, pinned + page);
  done = true;
  EXPECT_EQ(counters().bytes_to_host, 10 * page);
  EXPECT_EQ(counters().bytes_to_device, 0);
}

TEST_F(Ledger, WatchingPinnedMemoryHidesNoFault) {
  char* pinned = pin(8);
  run(1, 0, copy_byte_kernel, pinned, pinned + 1);
  EXPECT_CAUGHT(*static_cast<volatile char*>(allocate<char>(1)) = 1, "");
  EXPECT_CAUGHT(run(1, 0, +[](char* to, std::int64_t at) { to[at] = 1; }, pinned, page), "");
}

__global__ void counting_kernel(unsigned busy_blocks) {
  if (blockIdx.x >= busy_blocks) return note_idle_block();
  count_pairs(Precision::half, 1000);
  count_pairs(Precision::single, 100);
  count_pairs(Precision::double_, 10);
  count_pairs(Precision::canonical, 1);
}

TEST_F(Ledger, KernelsReportIdleBlocksAndPairs) {
  launch({5, 2}, 4, 0, counting_kernel, 2U);
  cudaStreamSynchronize(stream);
  const Counters counts = counters();
  EXPECT_EQ(counts.blocks, 10);
  EXPECT_EQ(counts.idle_blocks, 6);
  EXPECT_EQ(counts.half_pairs, 16000);
  EXPECT_EQ(counts.single_pairs, 1600);
  EXPECT_EQ(counts.double_pairs, 160);
  EXPECT_EQ(counts.canonical_pairs, 16);
}

TEST_F(Ledger, AMatrixProductCountsItsOwnPairsUnlessItIsRefused) {
  start({.fail_launch = 1});
  cublasHandle_t handle = nullptr;
  cublasCreate_v2(&handle);
  cublasSetStream_v2(handle, stream);
  const __half* values = upload(std::vector<__half>(24));
  const float zero = 0;
  for (const auto expected : {CUBLAS_STATUS_ALLOC_FAILED, CUBLAS_STATUS_SUCCESS}) {
    EXPECT_EQ(cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 3, 8, &zero, values, CUDA_R_16F, 8,
                           values, CUDA_R_16F, 8, &zero, allocate<float>(6), CUDA_R_32F, 2,
                           CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
              expected);
  }
  cudaStreamSynchronize(stream);
  EXPECT_EQ(counters().half_pairs, 6);
}

TEST_F(Ledger, ListsTheKernelsThatWereLaunched) {
  using Kernels = std::set<const void*>;
  start({.fail_launch = 3});
  run(1, 0, empty_kernel);
  run(1, 0, empty_kernel);
  EXPECT_EQ(launch(1, 1, 0, counting_kernel, 0U), cudaErrorMemoryAllocation);
  EXPECT_EQ(launched_kernels(), Kernels{reinterpret_cast<const void*>(empty_kernel)});
  forget_launched_kernels();
  run(1, 0, counting_kernel, 0U);
  EXPECT_EQ(launched_kernels(), Kernels{reinterpret_cast<const void*>(counting_kernel)});
  reset();
  EXPECT_EQ(launched_kernels(), Kernels{});
}

TEST_F(Ledger, EventsReadAClockThatLaunchesMove) {
  start({.seconds_per_launch = 0.25});
  run(1, 0, empty_kernel);
  cudaEvent_t first = record();
  launch(1, 1, 0, empty_kernel);
  launch(1, 1, 0, empty_kernel);
  cudaEvent_t last = record();
  cudaEvent_t untimed = record(cudaEventDisableTiming);
  launch(1, 1, 0, empty_kernel);
  float milliseconds = 0;
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, first, last), cudaErrorNotReady);
  cudaStreamSynchronize(stream);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, first, last), cudaSuccess);
  EXPECT_EQ(milliseconds, 500);

  cudaEvent_t unrecorded = nullptr;
  cudaEventCreateWithFlags(&unrecorded, cudaEventDefault);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, first, untimed), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, unrecorded, last), cudaErrorInvalidResourceHandle);
}

}  // namespace
}  // namespace tilemeans::sim
