#include "src/base/host_memory.hpp"

#include <sys/mman.h>

#include <new>
#include <string>

#include <tilemeans/error.hpp>

namespace tilemeans::detail {
namespace {

// malloc keeps freed blocks, so large ones are mapped. Under ASan none is, to keep its checks.
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t smallest_mapped = ~std::size_t{0};
#else
constexpr std::size_t smallest_mapped = std::size_t{1} << 18;
#endif

void* allocate_from_system(std::size_t bytes) {
  if (bytes < smallest_mapped)
    return ::operator new(bytes, std::align_val_t{HostMemory::alignment});
  void* pointer = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pointer == MAP_FAILED) throw std::bad_alloc();
  madvise(pointer, bytes, MADV_HUGEPAGE);  // Advice: fewer page faults where it is taken.
  return pointer;
}

}  // namespace

void* HostMemory::allocate(std::int64_t bytes) {
  const auto size = static_cast<std::size_t>(bytes);
  void* pointer = nullptr;
  try {
    if (upstream_ != nullptr) {
      const std::scoped_lock lock(upstream_mutex_);
      pointer = upstream_->allocate(size, alignment);
    } else {
      pointer = allocate_from_system(size);
    }
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(ErrorKind::host_out_of_memory,
                      "out of host memory: " + std::to_string(bytes) + " bytes were refused", 0,
                      {.name = "allocate", .requested_bytes = bytes});
  }
  counter_.add(bytes);
  return pointer;
}

void HostMemory::deallocate(void* pointer, std::int64_t bytes) noexcept {
  const auto size = static_cast<std::size_t>(bytes);
  if (upstream_ != nullptr) {
    const std::scoped_lock lock(upstream_mutex_);
    upstream_->deallocate(pointer, size, alignment);
  } else if (size < smallest_mapped) {
    ::operator delete(pointer, std::align_val_t{alignment});
  } else {
    munmap(pointer, size);
  }
  counter_.remove(bytes);
}

}  // namespace tilemeans::detail
