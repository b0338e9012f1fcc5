// The simulator must catch each mistake that it claims to, and run correct code correctly.

#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <cub/device/device_radix_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <iostream>
#include <thread>

#include "kernels/cuda/ptx.cuh"
#include "tests/sim/fixture.hpp"

namespace tilemeans::sim {
namespace {

using Ints = std::vector<int>;

__global__ void store_kernel(int* out, int index, int value) { out[index] = value; }

TEST_F(SimulatedDevice, FreshMemoryIsPoisoned) {
  EXPECT_EQ(download(allocate<int>(2), 2), Ints(2, poison<int>()));
  int* out = allocate<int>(1);
  run(
      1, 4, +[](int* to) { *to = *reinterpret_cast<int*>(detail::dynamic_shared_memory()) + 1; },
      out);
  EXPECT_EQ(download(out, 1)[0], poison<int>() + 1);
}

TEST_F(SimulatedDevice, HostAndDeviceCannotTouchEachOthersMemory) {
  int* on_device = allocate<int>(4);
  Ints on_host(4);
  EXPECT_CAUGHT(*static_cast<volatile int*>(on_device) = 1, "");
  EXPECT_CAUGHT(run(1, 0, store_kernel, on_host.data(), 0, 1), "pageable host memory");
  EXPECT_CAUGHT(cudaMemcpyAsync(on_device, on_host.data(), 4, cudaMemcpyDeviceToHost, stream),
                "wrong direction");
}

TEST_F(SimulatedDevice, OverrunsAndUseAfterFreeAreCaught) {
  int* four = allocate<int>(4);
  EXPECT_CAUGHT(download(four, 5), "outside its allocation");
  EXPECT_CAUGHT(run(1, 0, store_kernel, four, 1000, 1), "");
  cudaFreeAsync(four, stream);
  EXPECT_CAUGHT(run(1, 0, store_kernel, four, 0, 1), "freed memory");
}

#ifdef __SANITIZE_ADDRESS__
TEST_F(SimulatedDevice, SanitizersSeeIntoKernels) {
  struct Task {
    int* out;
  };
  int* eight = allocate<int>(8);
  Ints on_host(4);
  EXPECT_CAUGHT(run(1, 0, store_kernel, eight, 8, 1), "use-after-poison");
  EXPECT_CAUGHT(run(
                    17, 16, +[] { detail::dynamic_shared_memory()[threadIdx.x] = 1; }),
                "heap-buffer-overflow");
  EXPECT_CAUGHT(
      run(1, 0, +[](int* to) { *reinterpret_cast<int4*>(to + 1) = {}; }, eight), "misaligned");
  EXPECT_CAUGHT(run(1, 0, +[](Task task) { *task.out = 1; }, Task{on_host.data()}), "pageable");
}
#endif

TEST_F(SimulatedDevice, WorkRunsOnlyWhenWaitedFor) {
  int* value = upload(Ints{7});
  int result = 0;
  cudaMemcpyAsync(&result, value, sizeof result, cudaMemcpyDeviceToHost, stream);
  EXPECT_EQ(result, 0);
  EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(result, 7);
}

TEST_F(SimulatedDevice, PinnedMemoryReusedTooEarlyIsSeen) {
  void* pinned = nullptr;
  ASSERT_EQ(cudaHostAlloc(&pinned, 4, cudaHostAllocDefault), cudaSuccess);
  int* value = allocate<int>(1);
  *static_cast<int*>(pinned) = 1;
  cudaMemcpyAsync(value, pinned, 4, cudaMemcpyHostToDevice, stream);
  *static_cast<int*>(pinned) = 2;
  EXPECT_EQ(download(value, 1), Ints{2});
}

TEST_F(SimulatedDevice, StreamsAreOrderedOnlyByEvents) {
  cudaStream_t other = new_stream();
  int* value = upload(Ints{7});
  cudaMemsetAsync(value, 0, 4, other);
  EXPECT_EQ(download(value, 1), Ints{7});

  cudaEvent_t cleared = nullptr;
  cudaEventCreateWithFlags(&cleared, cudaEventDisableTiming);
  cudaEventRecord(cleared, other);
  cudaMemsetAsync(value, 0xff, 4, other);
  cudaStreamWaitEvent(stream, cleared);
  EXPECT_EQ(download(value, 1), Ints{0});

  change({.stream_order = StreamOrder::others_first});
  EXPECT_EQ(download(value, 1), Ints{-1});
}

TEST_F(SimulatedDevice, LaunchLimitsAreEnforced) {
  const auto nothing = +[] {};
  EXPECT_EQ(launch(0, 32, 0, nothing), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch({1, 65536}, 32, 0, nothing), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(1, {33, 32}, 0, nothing), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(1, 32, 49 << 10, nothing), cudaErrorInvalidValue);
  constexpr auto opt_in = cudaFuncAttributeMaxDynamicSharedMemorySize;
  EXPECT_EQ(cudaFuncSetAttribute(nothing, opt_in, 228 << 10), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFuncSetAttribute(nothing, opt_in, 49 << 10), cudaSuccess);
  run(1024, 49 << 10, nothing);
  EXPECT_EQ(counters().rejected_calls, 5);
}

__global__ void neighbour_kernel(int* out, bool with_barrier) {
  auto* shared = reinterpret_cast<int*>(detail::dynamic_shared_memory());
  if (threadIdx.x == 0) *shared = 5;
  __syncwarp();
  if (with_barrier) __syncthreads();
  if (threadIdx.x == 32) out[blockIdx.x] = *shared;
}

TEST_F(SimulatedDevice, AMissingBarrierShowsInOneOfTheTwoOrders) {
  int* out = allocate<int>(2);
  launch(2, 64, 4, neighbour_kernel, out, true);
  EXPECT_EQ(download(out, 2), Ints(2, 5));
  launch(2, 64, 4, neighbour_kernel, out, false);
  const Ints seen = download(out, 2);
  EXPECT_EQ(std::max(seen[0], seen[1]), 5);
  EXPECT_EQ(std::min(seen[0], seen[1]), poison<int>());
}

TEST_F(SimulatedDevice, DivergentBarriersAreCaught) {
  EXPECT_CAUGHT(run(64, 0, +[] { __syncthreads(threadIdx.x < 32 ? 1 : 2); }), "different barriers");
  EXPECT_CAUGHT(run(32, 0, +[] { threadIdx.x == 0 ? __syncthreads() : __syncwarp(); }), "deadlock");
  EXPECT_CAUGHT(run(32, 0, +[] { __syncwarp(0xffff); }), "its own mask");
}

__global__ void half_warp_kernel(int* out) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  if (threadIdx.x >= 48) return;
  const unsigned mask = lane < 16 ? 0xffffU : 0xffff0000U;
  int sum = lane;
  // The halves go round a different number of times.
  for (int step = lane < 16 ? 8 : 2; step > 0; step /= 2) sum += __shfl_xor_sync(mask, sum, step);
  const int voters = __popc(__ballot_sync(~0U, lane % 2));
  using Reduce = cub::WarpReduce<int, 8>;
  __shared__ Reduce::TempStorage storage[8];
  const int digits = Reduce(storage[threadIdx.x / 8]).Reduce(1, [](int a, int b) { return a + b; });
  const int total = __syncthreads_count(1);
  if (lane % 16 == 0) out[threadIdx.x / 16] = sum + 1000 * voters + 100000 * (digits + total);
}

TEST_F(SimulatedDevice, PartsOfAWarpMeetApartAndExitedThreadsAreNotWaitedFor) {
  for (const ThreadOrder order : {ThreadOrder::forward, ThreadOrder::backward}) {
    start({.thread_order = order});
    int* out = allocate<int>(3);
    run(64, 0, half_warp_kernel, out);
    EXPECT_EQ(download(out, 3), (Ints{5616120, 5616070, 5608120}));
  }
}

__global__ void copy_kernel(const int* from, int* seen) {
  const auto* shared = reinterpret_cast<int*>(detail::dynamic_shared_memory());
  for (int group = 0; group < 2; ++group) {
    detail::copy_16_async(detail::shared_address(shared) + 16 * group, from);
    detail::commit_copies();
  }
  seen[0] = shared[0];
  detail::wait_for_copies<1>();
  seen[1] = shared[0];
  seen[2] = shared[4];
  detail::wait_for_copies<0>();
  seen[3] = shared[4];
}

TEST_F(SimulatedDevice, AnAsynchronousCopyArrivesOnlyWhenWaitedFor) {
  int* from = upload(Ints(8, 3));
  int* seen = allocate<int>(4);
  run(1, 32, copy_kernel, from, seen);
  EXPECT_EQ(download(seen, 4), (Ints{poison<int>(), 3, poison<int>(), 3}));
  EXPECT_CAUGHT(run(1, 32, copy_kernel, from + 1, seen), "misaligned");
  change({.compute_capability = 75});
  EXPECT_CAUGHT(run(1, 32, copy_kernel, from, seen), "older card");
}

TEST_F(SimulatedDevice, AFailedAllocationLeavesAnErrorThatCubReturns) {
  start({.memory_bytes = 1000, .fail_allocation = 2});
  auto* keys = upload(std::vector<unsigned>{0x12, 0x21, 0x02, 0, 0, 0});
  void* pointer = nullptr;
  EXPECT_EQ(cudaMalloc(&pointer, 8), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&pointer, 1000), cudaErrorMemoryAllocation);
  int* values = upload(Ints{0, 1, 2, 0, 0, 0});
  std::size_t bytes = 1;
  char* scratch = allocate<char>(bytes);
  cub::DoubleBuffer key_buffers(keys, keys + 3);
  cub::DoubleBuffer value_buffers(values, values + 3);
  for (const cudaError_t expected : {cudaErrorMemoryAllocation, cudaSuccess}) {
    EXPECT_EQ(cub::DeviceRadixSort::SortPairs(scratch, bytes, key_buffers, value_buffers, 3, 0, 4,
                                              stream),
              expected);
  }
  EXPECT_EQ(download(value_buffers.Current(), 3), (Ints{1, 0, 2}));
  EXPECT_EQ(counters().peak_bytes, 49);
}

TEST_F(SimulatedDevice, ANeighbourComesAndGoes) {
  start({.memory_bytes = 1000,
         .neighbour_bytes = 5000,
         .neighbour_at_launch = 1,
         .neighbour_leaves_at_launch = 2});
  int* mine = allocate<int>(25);
  for (const std::size_t expected : {900, 0, 900}) {
    std::size_t free = 0;
    std::size_t total = 0;
    cudaMemGetInfo(&free, &total);
    EXPECT_EQ(free, expected);
    run(1, 0, store_kernel, mine, 0, 0);
  }
}

TEST_F(SimulatedDevice, AFaultIsLateStickyAndOfOneDevice) {
  start({.devices = 2, .fault_at_launch = 1});
  int* value = allocate<int>(1);
  EXPECT_EQ(launch(1, 1, 0, store_kernel, value, 0, 1), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(launch(1, 1, 0, store_kernel, value, 0, 1), cudaErrorIllegalAddress);
  EXPECT_EQ(counters().live_objects, 2);
  EXPECT_EQ(cudaFree(value), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaErrorIllegalAddress);
  EXPECT_EQ(counters().live_objects, 0);
  cudaSetDevice(1);
  EXPECT_EQ(cudaMalloc(&value, 4), cudaSuccess);
}

TEST_F(SimulatedDevice, StartingUpCanFailInEachOfItsWays) {
  reset({.driver_error = cudaErrorInsufficientDriver});
  int count = -1;
  EXPECT_EQ(cudaGetDeviceCount(&count), cudaErrorInsufficientDriver);
  EXPECT_EQ(count, -1);

  reset({.context_failures = 1, .cublas_start_failures = 1, .module_load_failures = 1});
  EXPECT_EQ(cudaSetDevice(0), cudaErrorMemoryAllocation);
  stream = new_stream();
  cublasHandle_t handle = nullptr;
  EXPECT_EQ(cublasCreate_v2(&handle), CUBLAS_STATUS_NOT_INITIALIZED);
  EXPECT_EQ(cublasCreate_v2(&handle), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(launch(1, 1, 0, +[] {}), cudaErrorMemoryAllocation);
  run(1, 0, +[] {});

  const pid_t child = fork();
  if (child == 0) _exit(cudaGetDeviceCount(&count));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), cudaErrorInitializationError);
}

TEST_F(SimulatedDevice, SeveralHostThreadsShareIt) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([] {
      const cudaLaunchConfig_t config{1, 64, 4, new_stream(), nullptr, 0};
      for (int round = 0; round < 50; ++round) {
        int* out = allocate<int>(1);
        int result = 0;
        cudaLaunchKernelEx(&config, neighbour_kernel, out, true);
        cudaMemcpyAsync(&result, out, 4, cudaMemcpyDeviceToHost, config.stream);
        cudaFreeAsync(out, config.stream);
        cudaStreamSynchronize(config.stream);
        ASSERT_EQ(result, 5);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(counters().live_bytes, 0);
}

TEST_F(SimulatedDevice, MatrixProductsTruncateAsTensorCoresDo) {
  // 1 + 15 x 3/8 of float32's last place, where rounding to nearest would give 6 places.
  std::vector<__half> a(16, __float2half(0x3p-13F));
  std::vector<__half> b(16, __float2half(0x1p-13F));
  a[0] = b[0] = __float2half(1);
  for (const auto& [capability, places] : {std::pair{75, 0}, {80, 0}, {90, 3}}) {
    start({.compute_capability = capability});
    cublasHandle_t handle = nullptr;
    cublasCreate_v2(&handle);
    cublasSetStream_v2(handle, stream);
    auto* c = allocate<float>(1);
    const auto multiply = [&](int leading) {
      const float minus_one = -1;
      const float zero = 0;
      return cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 1, 1, 16, &minus_one, upload(a),
                          CUDA_R_16F, leading, upload(b), CUDA_R_16F, 16, &zero, c, CUDA_R_32F, 1,
                          CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    };
    EXPECT_EQ(multiply(15), CUBLAS_STATUS_INVALID_VALUE);
    EXPECT_EQ(multiply(16), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ((-download(c, 1)[0] - 1) * 0x1p23F, places) << capability;
  }
}

[[noreturn]] void print_first_machine(const char* memory) {
  setenv("SIM_DEVICE_MEMORY", memory, 1);
  setenv("SIM_FAIL_ALLOCATION", "2", 1);
  setenv("SIM_FAULT_AT_LAUNCH", "3", 1);
  const Machine first = machine();
  std::cerr << first.memory_bytes << ' ' << first.fail_allocation << ' ' << first.fault_at_launch;
  std::abort();
}

TEST(SimulatedMachine, IsFirstShapedByTheEnvironment) {
  EXPECT_CAUGHT(print_first_machine("5000000000"), "5000000000 2 3");
  EXPECT_CAUGHT(print_first_machine("5GB"), "must be a whole number");
}

TEST(SimulatedNumbers, Float16RoundsToNearestEven) {
  for (unsigned short bits = 0; bits < 0x7bff; ++bits) {
    const double low = __half2float({bits});
    const double middle = (low + __half2float({static_cast<unsigned short>(bits + 1)})) / 2;
    ASSERT_EQ(__double2half(-low).bits, bits | 0x8000);
    ASSERT_EQ(__double2half(middle).bits, bits + bits % 2);
    ASSERT_EQ(__double2half(middle * (1 + 1e-12)).bits, bits + 1);
  }
  EXPECT_EQ(__half2float({1}), 0x1p-24F);
  EXPECT_EQ(__half2float(__float2half(65519)), 65504);
  EXPECT_EQ(__half2float(__float2half(65520)), INFINITY);
}

TEST_F(SimulatedDevice, KernelsIgnoreTheHostsRoundingMode) {
  auto* values = upload(std::vector<float>{1, 0x1p-30F});
  std::fesetround(FE_UPWARD);
  run(1, 0, +[](float* pair) { pair[0] += pair[1]; }, values);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(download(values, 1)[0], 1);
}

__global__ void shuffle_kernel(int* out) {
  const int lane = static_cast<int>(threadIdx.x);
  out[lane] = 100 * __shfl_up_sync(0xff, lane, 1, 4) + 10 * __shfl_down_sync(0xff, lane, 2, 4) +
              __shfl_sync(0xff, lane, 5, 4);
  out[8] = __shfl_xor_sync(0xff, lane, 16);
}

TEST_F(SimulatedDevice, ShufflesKeepWithinTheirWidthAndAbsentLanesGivePoison) {
  int* out = allocate<int>(9);
  run(8, 0, shuffle_kernel, out);
  EXPECT_EQ(download(out, 9), (Ints{21, 31, 121, 231, 465, 475, 565, 675, poison<int>()}));
}

}  // namespace
}  // namespace tilemeans::sim
