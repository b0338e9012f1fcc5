#pragma once

#include <cstdint>
#include <filesystem>

#include "src/base/system/descriptor.hpp"

namespace tilemeans::detail {

/// $TMPDIR, or else /var/tmp, which unlike /tmp is rarely in RAM.
std::filesystem::path default_spill_directory();

/// A temporary file with no name, so that it is gone after any exit. Threads may use disjoint
/// ranges at once. Failures, a full disk among them, throw `IoError` naming the folder.
class SpillFile {
 public:
  /// An empty `directory` means the default.
  explicit SpillFile(const std::filesystem::path& directory, Temporary kind = Temporary::unnamed);

  void write(std::int64_t offset, std::int64_t bytes, const void* data);
  void read(std::int64_t offset, std::int64_t bytes, void* data) const;

 private:
  std::filesystem::path directory_;
  Descriptor file_;
};

}  // namespace tilemeans::detail
