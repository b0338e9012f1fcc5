#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "src/base/system/spill_file.hpp"

namespace tilemeans::io::detail {

/// A growing array of bytes: in memory at first, and in a spill file after `move_to_disk`.
/// Threads may read and write disjoint ranges at once; nothing else may overlap.
class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  /// Returns false, and changes nothing, if the system refuses the memory.
  bool resize(std::int64_t bytes);
  void move_to_disk(const std::filesystem::path& directory, const std::stop_token& stop);

  void write(std::int64_t offset, std::int64_t bytes, const void* data);
  void read(std::int64_t offset, std::int64_t bytes, void* out) const;

  std::int64_t size() const { return size_; }
  bool on_disk() const { return on_disk_; }
  std::int64_t held_bytes() const { return on_disk_ ? 0 : size_; }
  /// Null on disk.
  const char* data() const { return memory_; }

 private:
  void unmap();

  char* memory_ = nullptr;  // Mapped, so that it grows without a copy.
  std::int64_t capacity_ = 0;
  std::int64_t size_ = 0;
  bool on_disk_ = false;
  std::filesystem::path directory_;
  std::unique_ptr<tilemeans::detail::SpillFile> file_;  // Made when it is first needed.
};

/// Reads small pieces of a store, cheaply when they come in ascending order.
class StoreWindow {
 public:
  explicit StoreWindow(const Store& store) : store_(store) {}

  /// Valid until the next call.
  std::string_view view(std::int64_t offset, std::int64_t bytes);

  template <class T>
  T at(std::int64_t index) {
    T value;
    view(index * std::int64_t{sizeof(T)}, sizeof(T))
        .copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

 private:
  const Store& store_;
  std::string window_;
  std::int64_t start_ = 0;
};

}  // namespace tilemeans::io::detail
