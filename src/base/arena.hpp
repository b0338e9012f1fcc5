#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tilemeans::detail {

/// Byte counts saturate here, far above any memory, so that planning never overflows.
inline constexpr std::int64_t too_many_bytes = std::int64_t{1} << 58;

constexpr std::int64_t saturating_product(std::int64_t a, std::int64_t b) {
  return b != 0 && a > too_many_bytes / b ? too_many_bytes : a * b;
}

/// Cuts arrays out of one buffer. With no buffer it only counts, so the code that slices a
/// workspace is also the code that sizes it.
class Arena {
 public:
  explicit Arena(void* buffer = nullptr, std::int64_t alignment = 64)
      : buffer_(static_cast<std::byte*>(buffer)), alignment_(alignment) {}

  /// An uninitialised array of `count` x `times` elements.
  template <class T>
  T* take(std::int64_t count, std::int64_t times = 1) {
    const std::int64_t offset = bytes_;
    const std::int64_t size = saturating_product(saturating_product(count, times), sizeof(T));
    bytes_ = std::min(too_many_bytes, offset + (size + alignment_ - 1) / alignment_ * alignment_);
    return buffer_ != nullptr ? reinterpret_cast<T*>(buffer_ + offset) : nullptr;
  }

  std::int64_t bytes() const { return bytes_; }

 private:
  std::byte* buffer_;
  std::int64_t alignment_;
  std::int64_t bytes_ = 0;
};

}  // namespace tilemeans::detail
