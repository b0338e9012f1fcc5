#pragma once

// How tests shape the simulated machine and see what was done to it.
//
// What CUDA reports with an error code is reported with that code. What is undefined on hardware (a
// misaligned copy, a barrier that not all threads reach) prints "simulated device: ..." and aborts,
// so that no fallback can hide it.

#include <cstdint>
#include <set>

namespace tilemeans::sim {

/// The order in which a kernel's blocks and threads run. `alternating` changes with every block.
enum class ThreadOrder : std::uint8_t { alternating, forward, backward };

/// What a synchronisation runs: only what it must, or first all that other streams hold.
enum class StreamOrder : std::uint8_t { lazy, others_first };

struct Counters;

/// Ordinals such as "the Nth allocation" count from 1 since `reset`, over all devices; 0 is never.
/// Kernels, matrix products and device-wide CUB calls all count as launches.
struct Machine {
  int devices = 1;
  std::int64_t memory_bytes = std::int64_t{4} << 30;  ///< Of each device,
  std::int64_t more_bytes_each = 0;  ///< and what each has more than the one before it.
  int compute_capability = 90;
  int multiprocessors = 4;
  int l2_bytes = 4 << 20;
  int single_to_double_ratio = 2;
  double seconds_per_launch = 0;  ///< A device's clock, which events read, moves by this,
  double (*seconds_for)(const Counters&) = nullptr;  ///< and by what a launch adds to this.
  bool streams_seem_busy = false;  ///< A stream with work is not ready, however often it is asked.
  bool memory_pools = true;
  ThreadOrder thread_order = ThreadOrder::alternating;
  StreamOrder stream_order = StreamOrder::lazy;

  std::int64_t fail_allocation = 0;
  std::int64_t fail_allocations_from = 0;
  /// Another process takes up to this much of what is free, at once if neither moment is given.
  std::int64_t neighbour_bytes = 0;
  std::int64_t neighbour_at_launch = 0;
  std::int64_t neighbour_at_allocation = 0;
  std::int64_t neighbour_leaves_at_launch = 0;
  std::int64_t fail_launch = 0;  ///< Refused as out of memory, which leaves the device usable.
  bool refuse_pinned_memory = false;

  /// Out of memory in disguise: how many of the first attempts fail.
  int context_failures = 0;
  int context_error = 2;          ///< cudaErrorMemoryAllocation; 46 is also seen.
  int cublas_start_failures = 0;  ///< With CUBLAS_STATUS_NOT_INITIALIZED.
  int module_load_failures = 0;   ///< At a kernel's first use.
  int module_load_error = 2;      ///< 209 stands for a card that no code was built for.

  int lost_device = -1;  ///< Questions about this one fail, as when it has fallen off the bus.
  int driver_error = 0;  ///< What every call returns: 35 for no driver, 100 for no device.
  bool driver_symbols_missing = false;  ///< No driver entry point is found.
  bool cublas_missing = false;
  std::int64_t fail_gemm = 0;  ///< The Nth product returns CUBLAS_STATUS_EXECUTION_FAILED.
  bool wrong_gemm = false;     ///< cuBLAS gives wrong numbers, for the probes to find.
  bool wrong_mma = false;      ///< So does mma.sync.
  int built_for = 90;          ///< The newest architecture that the kernels were compiled for.
  std::int64_t fault_at_launch = 0;
  int fault_error = 700;  ///< cudaErrorIllegalAddress.
};

/// The ledger: what a card would pay for. What kernels do is counted when they run.
struct Counters {
  std::int64_t launches = 0;  ///< With the one that `fail_launch` refuses.
  std::int64_t blocks = 0;
  std::int64_t idle_blocks = 0;  ///< Those that called `note_idle_block`.
  /// As told to `count_pairs`. A matrix product adds its own to `byte_pairs` or `half_pairs`.
  std::int64_t byte_pairs = 0;
  std::int64_t half_pairs = 0;
  std::int64_t single_pairs = 0;
  std::int64_t double_pairs = 0;
  std::int64_t canonical_pairs = 0;
  std::int64_t listed_pairs = 0;  ///< Those that left a screen.
  std::int64_t gemm_pairs = 0;
  std::int64_t gemms = 0;
  std::int64_t mma_instructions = 0;
  std::int64_t ldmatrix_bank_conflicts = 0;
  std::int64_t allocations = 0;  ///< Of device memory, failed ones included.
  std::int64_t pinned_allocations = 0;
  /// Copies, and for each launch the pages of pinned memory that it only reads, or writes.
  std::int64_t bytes_to_device = 0;
  std::int64_t bytes_to_host = 0;
  /// With a stream or an event, polls of unfinished work, and downloads into pageable memory.
  std::int64_t synchronisations = 0;
  std::int64_t device_synchronisations = 0;  ///< cudaDeviceSynchronize and `synchronising_frees`.
  std::int64_t synchronising_frees = 0;      ///< cudaFree, cudaFreeHost and cublasDestroy.
  std::int64_t default_stream_uses = 0;
  std::int64_t contexts = 0;
  std::int64_t rejected_calls = 0;  ///< For bad arguments; each is also explained on stderr.
  std::int64_t live_bytes = 0;
  std::int64_t peak_bytes = 0;
  /// Device and pinned allocations, streams, events and cuBLAS handles. On a dead device an
  /// attempt to release one counts as its release.
  std::int64_t live_objects = 0;
};

/// Starts afresh on `machine`, dropping all that is still allocated or queued. Its cards have new
/// UUIDs. Until the first call the machine is the default one, changed by SIM_DEVICES,
/// SIM_DEVICE_MEMORY, SIM_FAIL_ALLOCATION and SIM_FAULT_AT_LAUNCH.
void reset(const Machine& machine = {});

/// Changes the machine under a running program, keeping its memory and the counters.
void change(const Machine& machine);

Machine machine();
Counters counters();
/// Of what has been done, and not of what is still there.
void zero_counters();

/// The kernels launched on any device since `reset` or `forget_launched_kernels`.
std::set<const void*> launched_kernels();
void forget_launched_kernels();

}  // namespace tilemeans::sim
