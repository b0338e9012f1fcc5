// Counts what kernels read and write in pinned memory. Its pages are protected while a kernel runs,
// and each fault opens one: first for reading, then for writing.
//
// Only allocations whose address the device has been given are protected. Host threads may be
// filling the others by system calls, which would fail on a protected page.

#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include "tests/sim/runtime/state.hpp"

namespace tilemeans::sim {
namespace {

struct sigaction earlier_handler;
std::set<std::uintptr_t>* opened_pages = nullptr;  ///< Null unless a kernel is being watched.

void open_page(std::uintptr_t address, std::uintptr_t start, std::size_t size) {
  const std::uintptr_t page = address / page_bytes() * page_bytes();
  const auto bytes = static_cast<std::int64_t>(std::min(page + page_bytes(), start + size) -
                                               std::max(page, start));
  const bool written = !opened_pages->insert(page).second;
  state().counters.bytes_to_device += written ? -bytes : bytes;
  state().counters.bytes_to_host += written ? bytes : 0;
  mprotect(reinterpret_cast<void*>(page), page_bytes(),
           written ? PROT_READ | PROT_WRITE : PROT_READ);
}

void on_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  // Another host thread waits here until the kernel has ended, and then tries again.
  const auto lock = lock_machine();
  const auto found = allocation_at(info->si_addr);
  if (found == state().allocations.end() || !found->second.watched ||
      info->si_addr == found->first + found->second.bytes) {
    sigaction(SIGSEGV, &earlier_handler, nullptr);  // A real fault, which will now recur.
  } else if (opened_pages != nullptr) {
    open_page(serial(info->si_addr), serial(found->first), found->second.bytes);
  }
}

void catch_faults() {
  struct sigaction handler{};
  handler.sa_sigaction = on_fault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &earlier_handler);
}

void expose_watched_memory(bool exposed) {
  for (const auto& [pointer, allocation] : state().allocations) {
    if (allocation.watched) expose(pointer, allocation.bytes, exposed);
  }
}

}  // namespace

void watch_pinned_addresses(const void* words, std::size_t bytes) {
  const auto lock = lock_machine();
  for (auto& [start, allocation] : state().allocations) {
    if (allocation.kind != MemoryKind::pinned) continue;
    for (std::size_t i = 0; i < bytes / sizeof(void*) && !allocation.watched; ++i) {
      std::uintptr_t word = 0;
      std::memcpy(&word, static_cast<const char*>(words) + i * sizeof word, sizeof word);
      allocation.watched = word - serial(start) <= allocation.bytes;
    }
    static std::once_flag once;
    if (allocation.watched) std::call_once(once, catch_faults);
  }
}

void count_pinned_traffic(const std::function<void()>& kernel) {
  std::set<std::uintptr_t> opened;
  opened_pages = &opened;
  expose_watched_memory(false);
  kernel();
  expose_watched_memory(true);
  opened_pages = nullptr;
}

}  // namespace tilemeans::sim
