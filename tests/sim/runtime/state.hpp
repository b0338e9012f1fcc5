#pragma once

// The whole simulated machine. One lock guards it, and is held while queued work runs.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include <sim/hooks.hpp>

#include "tests/sim/control.hpp"

namespace tilemeans::sim {

struct Queue {
  int device = 0;
  std::deque<std::function<void()>> work{};
  std::int64_t done = 0;

  std::int64_t queued() const { return done + static_cast<std::int64_t>(work.size()); }
};

/// A point in a queue's work. With no queue it has always been reached.
struct Mark {
  std::shared_ptr<Queue> queue{};
  std::int64_t position = 0;
};

struct Event {
  int device = 0;
  bool timed = false;
  Mark mark{};
  std::shared_ptr<double> seconds{};  ///< The device's clock at `mark`; null until recorded.
};

enum class MemoryKind : std::uint8_t { device, pinned };

struct Allocation {
  MemoryKind kind = MemoryKind::device;
  int device = 0;
  std::size_t bytes = 0;
  bool freed = false;    ///< The caller has let go, but its stream has not got that far.
  bool watched = false;  ///< It is pinned, and the device has been given its address.
};

struct Device {
  bool has_context = false;
  cudaError_t fault = cudaSuccess;
  double seconds = 0;
  std::int64_t used_bytes = 0;
  std::int64_t neighbour_bytes = 0;
  std::shared_ptr<Queue> default_queue{};
  std::map<const void*, int> loaded_kernels{};  ///< With the dynamic shared memory each may use.
};

struct State {
  Machine machine{};
  Counters counters{};
  std::set<const void*> launched_kernels{};
  std::map<int, Device> devices{};
  std::map<const char*, Allocation> allocations{};
  /// Handles are serial numbers, so that a destroyed one is never valid again.
  std::uintptr_t last_handle = 16;
  std::int64_t resets = 0;
  std::map<std::uintptr_t, std::shared_ptr<Queue>> streams{};
  std::map<std::uintptr_t, Event> events{};
  std::map<std::uintptr_t, std::pair<int, cudaStream_t>> cublas_handles{};  ///< Device and stream.
  int context_attempts = 0;
  int cublas_attempts = 0;
  int module_attempts = 0;
};

State& state();
std::unique_lock<std::recursive_mutex> lock_machine();
int& current_device();

inline std::uintptr_t serial(const void* handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

template <class Handle>
Handle new_handle() {
  ++state().counters.live_objects;
  return reinterpret_cast<Handle>(++state().last_handle);
}

/// What must be in order before a call's own work is tried. Releases need only the `driver`, so
/// that they are counted on a dead device too.
enum class Needs : std::uint8_t { driver, context };

/// Runs one runtime call under the lock, and leaves a failure in the thread's last-error slot.
cudaError_t call(Needs needs, const std::function<cudaError_t()>& body);

/// Makes the current device's context if need be, and returns its sticky fault if it has one.
cudaError_t use_context();

/// Counts and explains a call with bad arguments.
cudaError_t reject(const char* why, cudaError_t error = cudaErrorInvalidValue);

int shared_memory_limit();
std::int64_t total_bytes(int device);
std::int64_t free_bytes(int device);
/// Lets the neighbour come or go if its moment has come.
void move_neighbour(std::int64_t launch, std::int64_t allocation);

/// The allocation that `pointer` is in or just past, or the end of `allocations`.
std::map<const char*, Allocation>::iterator allocation_at(const void* pointer);
/// Device memory is mapped only while queued work runs.
void expose_device_memory(bool exposed);
void expose(const char* allocation, std::size_t bytes, bool exposed);
std::size_t page_bytes();
void drop_allocations();
/// Runs `kernel`, and enters what it touches of pinned memory in the ledger.
void count_pinned_traffic(const std::function<void()>& kernel);

/// Null, having rejected the call, if there is no such stream.
std::shared_ptr<Queue> queue_of(cudaStream_t stream);
void finish(const Mark& mark);
void finish_device(int device);
/// The wait for the whole device that some releases imply.
void finish_before_free(int device);
/// Queues `work`, which is skipped if the device has died by then.
void enqueue(Queue& queue, std::function<void()> work);

}  // namespace tilemeans::sim
