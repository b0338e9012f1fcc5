#include "tests/sim/runtime/state.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tilemeans::sim {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
std::atomic<bool> started{false};
std::atomic<bool> forked_after_start{false};

void read_variable(const char* name, std::int64_t& value) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == 0) return;
  const char* end = text + std::strlen(text);
  const auto parsed = std::from_chars(text, end, value);
  if (parsed.ec != std::errc{} || parsed.ptr != end || value < 0) {
    std::fprintf(stderr, "%s=%s\n", name, text);
    violation("that variable must be a whole number");
  }
}

State* first_state() {
  auto* first = new State;
  read_variable("SIM_DEVICE_MEMORY", first->machine.memory_bytes);
  std::int64_t devices = first->machine.devices;
  read_variable("SIM_DEVICES", devices);
  first->machine.devices = static_cast<int>(devices);
  read_variable("SIM_FAIL_ALLOCATION", first->machine.fail_allocation);
  read_variable("SIM_FAULT_AT_LAUNCH", first->machine.fault_at_launch);
  pthread_atfork(nullptr, nullptr, [] { forked_after_start = started.load(); });
  return first;
}

void seat_neighbour(std::int64_t bytes) {
  for (int ordinal = 0; ordinal < state().machine.devices; ++ordinal) {
    Device& device = state().devices[ordinal];
    device.neighbour_bytes = 0;
    device.neighbour_bytes = std::min(bytes, free_bytes(ordinal));
  }
}

cudaError_t guarded_call(Needs needs, const std::function<cudaError_t()>& body) {
  // Checked before locking: the lock's owner may not exist in a forked child.
  if (forked_after_start) return cudaErrorInitializationError;
  const auto lock = lock_machine();
  const Machine& settings = state().machine;
  if (settings.driver_error != 0) return static_cast<cudaError_t>(settings.driver_error);
  if (settings.devices == 0) return cudaErrorNoDevice;
  started = true;
  const cudaError_t status = needs == Needs::context ? use_context() : cudaSuccess;
  return status != cudaSuccess ? status : body();
}

}  // namespace

State& state() {
  static State* const only = first_state();
  return *only;
}

std::unique_lock<std::recursive_mutex> lock_machine() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

void violation(const char* what) {
  std::fprintf(stderr, "simulated device: %s\n", what);
  std::abort();
}

cudaError_t reject(const char* why, cudaError_t error) {
  ++state().counters.rejected_calls;
  std::fprintf(stderr, "simulated device rejects a call: %s\n", why);
  return error;
}

cudaError_t call(Needs needs, const std::function<cudaError_t()>& body) {
  const cudaError_t status = guarded_call(needs, body);
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

cudaError_t use_context() {
  State& all = state();
  Device& device = all.devices[current_device()];
  if (!device.has_context) {
    if (all.context_attempts++ < all.machine.context_failures) {
      return static_cast<cudaError_t>(all.machine.context_error);
    }
    device.has_context = true;
    ++all.counters.contexts;
  }
  return device.fault;
}

std::int64_t total_bytes(int device) {
  return state().machine.memory_bytes + device * state().machine.more_bytes_each;
}

std::int64_t free_bytes(int device) {
  const Device& one = state().devices[device];
  return std::max<std::int64_t>(0, total_bytes(device) - one.used_bytes - one.neighbour_bytes);
}

void move_neighbour(std::int64_t launch, std::int64_t allocation) {
  const Machine& settings = state().machine;
  if ((launch != 0 && launch == settings.neighbour_at_launch) ||
      (allocation != 0 && allocation == settings.neighbour_at_allocation)) {
    seat_neighbour(settings.neighbour_bytes);
  }
  if (launch != 0 && launch == settings.neighbour_leaves_at_launch) seat_neighbour(0);
}

void change(const Machine& machine) {
  const auto lock = lock_machine();
  state().machine = machine;
  if (machine.neighbour_at_launch == 0 && machine.neighbour_at_allocation == 0) {
    seat_neighbour(machine.neighbour_bytes);
  }
}

void reset(const Machine& machine) {
  const auto lock = lock_machine();
  State& all = state();
  // Work that waits for an event holds its own queue, or another's.
  for (auto& [handle, queue] : all.streams) queue->work.clear();
  for (auto& [ordinal, device] : all.devices) {
    if (device.default_queue) device.default_queue->work.clear();
  }
  drop_allocations();
  all = State{.last_handle = all.last_handle, .resets = all.resets + 1};
  change(machine);
  started = false;
  forked_after_start = false;
  last_error = cudaSuccess;
  current_device() = 0;
}

Machine machine() {
  const auto lock = lock_machine();
  return state().machine;
}

void zero_counters() {
  const auto lock = lock_machine();
  Counters& counts = state().counters;
  counts = {.contexts = counts.contexts,
            .live_bytes = counts.live_bytes,
            .peak_bytes = counts.live_bytes,
            .live_objects = counts.live_objects};
}

Counters counters() {
  const auto lock = lock_machine();
  return state().counters;
}

void count_pairs(Precision precision, std::int64_t pairs) {
  const auto lock = lock_machine();
  Counters& counts = state().counters;
  switch (precision) {
    case Precision::byte: counts.byte_pairs += pairs; break;
    case Precision::listed: counts.listed_pairs += pairs; break;
    case Precision::half: counts.half_pairs += pairs; break;
    case Precision::single: counts.single_pairs += pairs; break;
    case Precision::double_: counts.double_pairs += pairs; break;
    case Precision::canonical: counts.canonical_pairs += pairs; break;
  }
}

std::set<const void*> launched_kernels() {
  const auto lock = lock_machine();
  return state().launched_kernels;
}

void forget_launched_kernels() {
  const auto lock = lock_machine();
  state().launched_kernels.clear();
}

}  // namespace tilemeans::sim

namespace sim = tilemeans::sim;

cudaError_t cudaPeekAtLastError() {
  if (sim::last_error != cudaSuccess) return sim::last_error;
  return sim::call(sim::Needs::driver,
                   [] { return sim::state().devices[sim::current_device()].fault; });
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  sim::last_error = cudaSuccess;
  return error;
}
