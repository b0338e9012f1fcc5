#pragma once

// What kernels and the stand-in headers need from the simulator.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>

namespace tilemeans::sim {

enum class Precision : std::uint8_t { half, single, double_, canonical, byte, listed };

/// Enters distances between rows and centroids in the ledger. Every call counts.
void count_pairs(Precision precision, std::int64_t pairs);

/// Says that the running block found nothing to do. It counts once, however many threads call.
void note_idle_block();

/// Fills fresh memory: a NaN as float16, hugely negative as any other signed number.
inline constexpr unsigned char poison_byte = 0xfe;

template <class T>
T poison() {
  T value;
  std::memset(static_cast<void*>(&value), poison_byte, sizeof value);
  return value;
}

/// Ends the process over something whose outcome on hardware is undefined.
[[noreturn]] void violation(const char* what);

cudaError_t launch_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                          std::function<void()> thread);

/// Queues a library's device-wide algorithm, written as plain host code.
cudaError_t launch_algorithm(cudaStream_t stream, std::function<void()> work);

/// Aborts unless the current device can reach all of the range.
void check_reachable(const void* pointer, std::size_t bytes);

/// Aborts if one of the words is the address of a block on the host's heap.
void check_no_heap_pointers(const void* words, std::size_t bytes);

/// Has kernels' traffic counted in the pinned allocations that any of the words points into.
void watch_pinned_addresses(const void* words, std::size_t bytes);

template <class T>
void check_kernel_argument([[maybe_unused]] T value) {
  if constexpr (std::is_pointer_v<T>) {
    if (value != nullptr) check_reachable(value, 0);
    watch_pinned_addresses(static_cast<const void*>(&value), sizeof(void*));
  } else if constexpr (std::is_class_v<T> && alignof(T) >= alignof(void*)) {
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&value);
    check_no_heap_pointers(&value, sizeof value);
#endif
    watch_pinned_addresses(&value, sizeof value);
  }
}

inline constexpr int warp_lanes = 32;

/// Does one warp-wide instruction. `records[lane]` is null for a lane that takes no part.
using WarpInstruction = void (*)(void* const* records);

/// Waits for the lanes of `mask` that have not exited, and has `instruction` run once for them all.
void meet_warp(unsigned mask, WarpInstruction instruction, void* record);

struct BlockVote {
  int yes;
  int voters;
};

/// The block's barrier. `line` tells one barrier in the source from another.
BlockVote meet_block(bool vote, int line);

/// The running thread's number within its block.
int thread_rank();

}  // namespace tilemeans::sim
