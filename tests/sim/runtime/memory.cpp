// Device and pinned memory. An allocation is a mapping of its own between guard pages, and ASan
// guards the slack after its last byte. The device's is inaccessible except while queued work runs.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tests/sim/runtime/state.hpp"

// Present when the program is linked with ASan, though this file is not instrumented.
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void* start, std::size_t bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, std::size_t bytes);
[[gnu::weak]] int __sanitizer_get_ownership(const volatile void* pointer);
}

namespace tilemeans::sim {
namespace {

constexpr std::size_t alignment = 256;

std::size_t rounded_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// The pages of an allocation. It starts `alignment` into them, so that it is aligned to no more.
struct Pages {
  char* start;
  std::size_t bytes;

  Pages(const char* pointer, std::size_t size)
      : start(const_cast<char*>(pointer) - alignment),
        bytes(rounded_up(alignment + size, page_bytes())) {}
};

char* map_memory(std::size_t bytes) {
  void* mapping = mmap(nullptr, rounded_up(alignment + bytes, page_bytes()) + 2 * page_bytes(),
                       PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) violation("the host has no room for the device's memory");
  char* pointer = static_cast<char*>(mapping) + page_bytes() + alignment;
  const Pages pages(pointer, bytes);
  mprotect(pages.start, pages.bytes, PROT_READ | PROT_WRITE);
  std::memset(pointer, poison_byte, bytes);
  mprotect(pages.start, pages.bytes, PROT_NONE);
  if (__asan_poison_memory_region != nullptr) {
    __asan_poison_memory_region(pages.start, alignment);
    __asan_poison_memory_region(pointer + bytes, pages.bytes - alignment - bytes);
  }
  return pointer;
}

/// Keeps the addresses reserved for a while, so that a use after the free finds no new owner.
void unmap_memory(const char* pointer, std::size_t bytes) {
  static std::deque<Pages> quarantine;
  const Pages pages(pointer, bytes);
  if (__asan_unpoison_memory_region != nullptr) {
    __asan_unpoison_memory_region(pages.start, pages.bytes);
  }
  mprotect(pages.start, pages.bytes, PROT_NONE);
  madvise(pages.start, pages.bytes, MADV_DONTNEED);
  quarantine.push_back(pages);
  if (quarantine.size() > 32) {
    munmap(quarantine.front().start - page_bytes(), quarantine.front().bytes + 2 * page_bytes());
    quarantine.pop_front();
  }
}

void discard(const char* pointer) {
  const Allocation allocation = state().allocations.extract(pointer).mapped();
  unmap_memory(pointer, allocation.bytes);
}

void remember(void* pointer, const Allocation& allocation) {
  state().allocations[static_cast<const char*>(pointer)] = allocation;
  ++state().counters.live_objects;
}

cudaError_t allocate(void** pointer, std::size_t bytes, int device) {
  const Machine& settings = state().machine;
  Counters& counts = state().counters;
  *pointer = nullptr;
  if (bytes == 0) return cudaSuccess;
  const std::int64_t ordinal = ++counts.allocations;
  move_neighbour(0, ordinal);
  if (ordinal == settings.fail_allocation ||
      (settings.fail_allocations_from != 0 && ordinal >= settings.fail_allocations_from) ||
      bytes > static_cast<std::size_t>(free_bytes(device))) {
    return cudaErrorMemoryAllocation;
  }
  *pointer = map_memory(bytes);
  remember(*pointer, {MemoryKind::device, device, bytes});
  state().devices[device].used_bytes += static_cast<std::int64_t>(bytes);
  counts.live_bytes += static_cast<std::int64_t>(bytes);
  counts.peak_bytes = std::max(counts.peak_bytes, counts.live_bytes);
  return cudaSuccess;
}

/// Frees after the work now in `queue`, or with none after all of the device's work.
cudaError_t release(void* pointer, MemoryKind kind, Queue* queue) {
  if (pointer == nullptr) return use_context();
  State& all = state();
  const auto found = all.allocations.find(static_cast<const char*>(pointer));
  if (found == all.allocations.end() || found->second.kind != kind || found->second.freed) {
    violation("freeing what is not allocated, or with the wrong function");
  }
  found->second.freed = true;
  Device& device = all.devices[found->second.device];
  --all.counters.live_objects;
  if (kind == MemoryKind::device) {
    device.used_bytes -= static_cast<std::int64_t>(found->second.bytes);
    all.counters.live_bytes -= static_cast<std::int64_t>(found->second.bytes);
  }
  if (queue != nullptr) {
    queue->work.emplace_back([start = found->first] { discard(start); });
  } else {
    finish_before_free(found->second.device);
    discard(found->first);
  }
  return device.fault;
}

}  // namespace

std::map<const char*, Allocation>::iterator allocation_at(const void* pointer) {
  auto& allocations = state().allocations;
  auto found = allocations.upper_bound(static_cast<const char*>(pointer));
  if (found == allocations.begin()) return allocations.end();
  --found;
  return serial(pointer) - serial(found->first) <= found->second.bytes ? found : allocations.end();
}

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

void expose(const char* allocation, std::size_t bytes, bool exposed) {
  const Pages pages(allocation, bytes);
  mprotect(pages.start, pages.bytes, exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void expose_device_memory(bool exposed) {
  for (const auto& [pointer, allocation] : state().allocations) {
    if (allocation.kind == MemoryKind::device) expose(pointer, allocation.bytes, exposed);
  }
}

void drop_allocations() {
  while (!state().allocations.empty()) discard(state().allocations.begin()->first);
}

void check_reachable(const void* pointer, std::size_t bytes) {
  const auto lock = lock_machine();
  const auto found = allocation_at(pointer);
  if (found == state().allocations.end() || found->second.freed) {
    violation("device code is given a pointer to pageable host memory, or to freed memory");
  }
  const auto& [start, allocation] = *found;
  if (allocation.kind == MemoryKind::device && allocation.device != current_device()) {
    violation("device code is given a pointer to another device's memory");
  }
  if (bytes > allocation.bytes - (serial(pointer) - serial(start))) {
    violation("device code is given a range that runs past its allocation");
  }
}

void check_no_heap_pointers(const void* words, std::size_t bytes) {
  if (__sanitizer_get_ownership == nullptr) return;
  for (std::size_t i = 0; i < bytes / sizeof(void*); ++i) {
    const void* word = static_cast<const void* const*>(words)[i];
    if (__sanitizer_get_ownership(word) != 0) check_reachable(word, 0);
  }
}

}  // namespace tilemeans::sim

using namespace tilemeans::sim;

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return call(Needs::context, [&] {
    *free = static_cast<std::size_t>(free_bytes(current_device()));
    *total = static_cast<std::size_t>(total_bytes(current_device()));
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  return call(Needs::context, [&] { return allocate(pointer, bytes, current_device()); });
}

cudaError_t cudaFree(void* pointer) {
  return call(Needs::driver, [&] { return release(pointer, MemoryKind::device, nullptr); });
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t bytes, cudaStream_t stream) {
  return call(Needs::context, [&] {
    if (!state().machine.memory_pools) return cudaErrorNotSupported;
    const auto queue = queue_of(stream);
    return queue ? allocate(pointer, bytes, queue->device) : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return call(Needs::driver, [&] {
    if (!state().machine.memory_pools) return cudaErrorNotSupported;
    const auto queue = queue_of(stream);
    return queue ? release(pointer, MemoryKind::device, queue.get())
                 : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  return call(Needs::context, [&] {
    ++state().counters.pinned_allocations;
    if (state().machine.refuse_pinned_memory) return cudaErrorMemoryAllocation;
    *pointer = map_memory(bytes);
    expose(static_cast<char*>(*pointer), bytes, true);
    remember(*pointer, {MemoryKind::pinned, current_device(), bytes});
    return cudaSuccess;
  });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t bytes) {
  return cudaHostAlloc(pointer, bytes, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void* pointer) {
  return call(Needs::driver, [&] { return release(pointer, MemoryKind::pinned, nullptr); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return call(Needs::context, [&] {
    *attributes = {cudaMemoryTypeUnregistered, -2, nullptr, nullptr};
    const auto found = allocation_at(pointer);
    if (found == state().allocations.end()) return cudaSuccess;
    void* address = const_cast<void*>(pointer);
    const bool on_device = found->second.kind == MemoryKind::device;
    *attributes = {on_device ? cudaMemoryTypeDevice : cudaMemoryTypeHost, found->second.device,
                   address, on_device ? nullptr : address};
    return cudaSuccess;
  });
}
