#include "src/base/system/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include <tilemeans/error.hpp>

namespace tilemeans::detail {

FolderLock::FolderLock(const std::filesystem::path& folder) {
  const std::string action = "cannot keep checkpoints in '" + folder.string() + "'";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw_io_error(action, "mkdir", error.value());
  folder_ = Descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder_) throw_io_error(action, "open", errno);

  // A killed process holds its locks until the kernel has freed its memory.
  for (int attempt = 0; attempt < 50; ++attempt) {
    if (::flock(folder_.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  throw IoError(action + ": another fit is using it; give each fit a folder of its own",
                {.name = "flock", .code = EWOULDBLOCK});
}

// Closing is not enough if a forked child shares the descriptor.
FolderLock::~FolderLock() {
  if (folder_) ::flock(folder_.number(), LOCK_UN);
}

}  // namespace tilemeans::detail
