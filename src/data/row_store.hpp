#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "src/base/host_memory.hpp"
#include "src/base/system/spill_file.hpp"

namespace tilemeans::detail {

/// Per-row state, in host memory or in a spill file. Threads may use disjoint ranges at once.
class RowStore {
 public:
  RowStore(HostMemory& memory, std::int64_t bytes) : memory_(memory, bytes) {}
  explicit RowStore(const std::filesystem::path& spill_directory)
      : file_(std::in_place, spill_directory) {}

  bool in_memory() const { return !file_.has_value(); }

  /// Elements [first, first + count), in place or read into `scratch`.
  template <class T>
  T* load(std::int64_t first, std::int64_t count, T* scratch) const {
    if (file_)
      file_->read(first * std::int64_t{sizeof(T)}, count * std::int64_t{sizeof(T)}, scratch);
    return locate(first, scratch);
  }

  /// Where `load` would put them, for a caller that overwrites them all.
  template <class T>
  T* locate(std::int64_t first, T* scratch) const {
    return file_ ? scratch : reinterpret_cast<T*>(memory_.data()) + first;
  }

  /// Keeps changes. It costs nothing for what `load` gave in place.
  template <class T>
  void store(std::int64_t first, std::int64_t count, const T* values) {
    if (file_) {
      file_->write(first * std::int64_t{sizeof(T)}, count * std::int64_t{sizeof(T)}, values);
    } else if (T* place = locate<T>(first, nullptr); place != values) {
      std::copy_n(values, count, place);
    }
  }

 private:
  HostArray<std::byte> memory_;
  std::optional<SpillFile> file_;
};

}  // namespace tilemeans::detail
