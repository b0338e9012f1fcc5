#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <mutex>
#include <span>
#include <type_traits>
#include <utility>

namespace tilemeans::detail {

/// The bytes that one call holds of one kind of memory. Any thread may read it.
class MemoryCounter {
 public:
  void add(std::int64_t bytes) noexcept {
    const std::int64_t now = held_ += bytes;
    std::int64_t peak = peak_.load();
    while (now > peak && !peak_.compare_exchange_weak(peak, now)) {
    }
  }
  void remove(std::int64_t bytes) noexcept { held_ -= bytes; }

  std::int64_t held() const noexcept { return held_; }
  std::int64_t peak() const noexcept { return peak_; }

 private:
  std::atomic<std::int64_t> held_{0};
  std::atomic<std::int64_t> peak_{0};
};

/// The counting source of every host buffer that grows with the job.
class HostMemory {
 public:
  static constexpr std::size_t alignment = 64;

  /// With no `upstream`, large buffers are mapped, so that freeing them shrinks the process.
  explicit HostMemory(std::pmr::memory_resource* upstream = nullptr) : upstream_(upstream) {}

  /// Throws `OutOfMemory` of kind `host_out_of_memory`.
  void* allocate(std::int64_t bytes);
  void deallocate(void* pointer, std::int64_t bytes) noexcept;

  /// Also counts memory that comes from elsewhere, such as pinned buffers.
  MemoryCounter& counter() noexcept { return counter_; }

 private:
  std::pmr::memory_resource* upstream_;
  std::mutex upstream_mutex_;
  MemoryCounter counter_;
};

/// An uninitialised array from a `HostMemory`, which must outlive it.
template <class T>
class HostArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  HostArray() = default;
  HostArray(HostMemory& memory, std::int64_t size)
      : memory_(&memory),
        data_(size > 0 ? static_cast<T*>(memory.allocate(size * std::int64_t{sizeof(T)}))
                       : nullptr),
        size_(size) {}
  HostArray(HostMemory& memory, std::int64_t size, T value) : HostArray(memory, size) {
    fill(value);
  }
  HostArray(HostArray&& other) noexcept { swap(other); }
  HostArray& operator=(HostArray&& other) noexcept {
    HostArray(std::move(other)).swap(*this);
    return *this;
  }
  ~HostArray() {
    if (data_ != nullptr) memory_->deallocate(data_, size_ * std::int64_t{sizeof(T)});
  }

  void swap(HostArray& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }
  void fill(T value) { std::fill_n(data_, size_, value); }

  T* data() const noexcept { return data_; }
  T* begin() const noexcept { return data_; }
  T* end() const noexcept { return data_ + size_; }
  std::int64_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  T& operator[](std::int64_t index) const noexcept { return data_[index]; }
  std::span<T> span() const noexcept { return {data_, static_cast<std::size_t>(size_)}; }

 private:
  HostMemory* memory_ = nullptr;
  T* data_ = nullptr;
  std::int64_t size_ = 0;
};

}  // namespace tilemeans::detail
