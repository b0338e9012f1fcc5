#pragma once

#include <cstdint>
#include <filesystem>

namespace tilemeans::detail {

/// An output that appears whole or not at all: it is written aside, synced and renamed. Failures
/// throw `IoError` naming the file.
class AtomicFile {
 public:
  /// Fails at once if `target` cannot be written.
  explicit AtomicFile(std::filesystem::path target);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Without `commit`, leaves nothing behind and any earlier `target` as it was.
  ~AtomicFile();

  void write(const void* data, std::int64_t bytes);
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

}  // namespace tilemeans::detail
