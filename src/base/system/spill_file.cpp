#include "src/base/system/spill_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

#include <tilemeans/error.hpp>

namespace tilemeans::detail {
namespace {

bool is_in_memory(const char* directory) {
  struct statfs status{};
  return ::statfs(directory, &status) == 0 &&
         (status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC);
}

[[noreturn]] void throw_cannot_grow(const std::filesystem::path& directory, std::int64_t bytes,
                                    const char* call, int error) {
  throw_io_error("cannot grow a temporary file in '" + directory.string() + "' to " +
                     std::to_string(bytes) + " bytes",
                 call, error,
                 is_out_of_space(error)
                     ? "free some space, choose another spill directory or allow more host memory"
                     : "choose another spill directory");
}

}  // namespace

std::filesystem::path default_spill_directory() {
  const char* chosen = ::secure_getenv("TMPDIR");
  if (chosen != nullptr && *chosen == '\0') chosen = nullptr;
  if (chosen != nullptr && !is_in_memory(chosen)) return chosen;
  // Minimal containers often lack /var/tmp, or mount only a tmpfs and their data writable.
  for (const char* usual : {"/var/tmp", "/tmp", "."}) {
    if (::access(usual, W_OK | X_OK) != 0) continue;
    if (!is_in_memory(usual)) return usual;
    if (chosen == nullptr) chosen = usual;
  }
  return chosen != nullptr ? chosen : "/tmp";
}

bool spills_to_memory(const std::filesystem::path& directory) {
  return is_in_memory((directory.empty() ? default_spill_directory() : directory).c_str());
}

void refuse_spill_to_memory(const std::filesystem::path& directory) {
  throw OutOfMemory(ErrorKind::host_out_of_memory,
                    "the data does not fit in the host budget, and the spill folder '" +
                        (directory.empty() ? default_spill_directory() : directory).string() +
                        "' is itself in memory; pass a --spill-dir on a disk, or raise "
                        "--host-memory",
                    0);
}

SpillFile::SpillFile(const std::filesystem::path& directory, Temporary kind)
    : directory_(directory.empty() ? default_spill_directory() : directory) {
  if (kind == Temporary::unnamed) {
    file_ = Descriptor(::open(directory_.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600));
    if (file_) return;
  }
  std::string name = directory_ / ".tilemeans-spill-XXXXXX";
  file_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
  if (!file_) {
    const int error = errno;
    throw_io_error("cannot create a temporary file in '" + directory_.string() + "'", "open", error,
                   "choose another spill directory");
  }
  ::unlink(name.c_str());
}

void SpillFile::write(std::int64_t offset, std::int64_t bytes, const void* data) {
  if (const int error = file_.write_at(offset, bytes, data); error != 0)
    throw_cannot_grow(directory_, offset + bytes, "write", error);
}

std::byte* SpillFile::map(std::int64_t bytes) {
  const std::byte zero{};
  // A write names a limit on file sizes, where the next call would be killed.
  write(bytes - 1, 1, &zero);
  // A page that the disk had no room for would end the process when it is touched.
  if (const int error = ::posix_fallocate(file_.number(), 0, bytes); error != 0)
    throw_cannot_grow(directory_, bytes, "posix_fallocate", error);
  void* const memory =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.number(), 0);
  if (memory != MAP_FAILED) return static_cast<std::byte*>(memory);
  if (const int error = errno; error != ENOMEM) {
    throw_io_error("cannot map a temporary file in '" + directory_.string() + "'", "mmap", error,
                   "choose another spill directory or allow more host memory");
  }
  throw OutOfMemory(ErrorKind::host_out_of_memory,
                    "out of address space: a temporary file of " + std::to_string(bytes) +
                        " bytes cannot be mapped",
                    0, {.name = "mmap", .requested_bytes = bytes});
}

void SpillFile::read(std::int64_t offset, std::int64_t bytes, void* data) const {
  if (const int error = file_.read_at(offset, bytes, data); error != 0) {
    throw_io_error("cannot read back " + std::to_string(bytes) + " bytes at " +
                       std::to_string(offset) + " of a temporary file in '" + directory_.string() +
                       "'",
                   "read", error);
  }
}

}  // namespace tilemeans::detail
