#pragma once

#include <cstdint>
#include <filesystem>

#include "src/base/system/descriptor.hpp"

namespace tilemeans::detail {

/// An output that appears whole or not at all: it is written aside, synced and renamed. Failures
/// throw `IoError` naming the file. A symbolic link is followed and kept, and a replaced file keeps
/// its permissions. What cannot be replaced (a pipe, a device, /dev/stdout) is written in place.
class AtomicFile {
 public:
  /// Fails at once if `target` cannot be written.
  explicit AtomicFile(std::filesystem::path target, Temporary kind = Temporary::unnamed);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Without `commit`, leaves nothing behind and any earlier `target` as it was.
  ~AtomicFile();

  void write(const void* data, std::int64_t bytes);
  void commit();

 private:
  void open_aside(Temporary kind);
  void publish();
  [[noreturn]] void fail(const char* call, int error) const;

  std::filesystem::path target_;     ///< As the caller spelt it.
  std::filesystem::path resolved_;   ///< Where its links lead; empty if it is written in place.
  std::filesystem::path temporary_;  ///< Empty while the file has no name.
  Descriptor file_;
  std::int64_t size_ = 0;
};

/// Whether `file` has the kind of name that a killed `AtomicFile` may leave behind.
bool is_abandoned_output(const std::filesystem::path& file);

}  // namespace tilemeans::detail
