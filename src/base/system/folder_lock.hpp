#pragma once

#include <filesystem>

#include "src/base/system/descriptor.hpp"

namespace tilemeans::detail {

/// Creates a folder for checkpoints and claims it until this object or its process ends. Throws
/// `IoError` if it is claimed already. On a file system without locks it claims nothing.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(FolderLock&&) = default;
  ~FolderLock();

 private:
  Descriptor folder_;
};

}  // namespace tilemeans::detail
