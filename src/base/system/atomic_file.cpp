#include "src/base/system/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <tilemeans/error.hpp>

#include "src/base/system/file_mark.hpp"
#include "src/base/system/spill_file.hpp"

namespace tilemeans::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view temporary_prefix = ".tilemeans-partial-";
constexpr int most_links = 40;  // As in the kernel.

fs::path folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

fs::path proc_path(const Descriptor& file) {
  return "/proc/self/fd/" + std::to_string(file.number());
}

/// N for /proc/self/fd/N, where /dev/stdout and /dev/fd/N lead.
std::optional<int> own_descriptor(const fs::path& link) {
  const std::string name = link.filename();
  const char* end = name.data() + name.size();
  int number = -1;
  std::error_code unreadable;
  if (std::from_chars(name.data(), end, number).ptr != end || number < 0 ||
      fs::canonical(folder_of(link), unreadable) != fs::canonical("/proc/self/fd", unreadable) ||
      unreadable) {
    return std::nullopt;
  }
  return number;
}

/// Unlike `fs::canonical`, this also follows a link to a file that does not exist yet.
fs::path follow_links(fs::path file) {
  for (int hop = 0; hop < most_links && !own_descriptor(file); ++hop) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(file, not_a_link);
    if (not_a_link) break;
    file = file.parent_path() / next;
  }
  return file;
}

/// Offers names in `folder` to `create` until one is not taken. Returns 0 or an `errno`.
template <class Create>
int claim_name(const fs::path& folder, fs::path& claimed, Create create) {
  // glibc has gettid() only from 2.30 on.
  const std::string stem =
      std::string(temporary_prefix) + std::to_string(::syscall(SYS_gettid)) + "-";
  for (int attempt = 0;; ++attempt) {
    fs::path name = folder / (stem + std::to_string(attempt));
    if (create(name)) {
      claimed = std::move(name);
      return 0;
    }
    if (errno != EEXIST) return errno;
  }
}

}  // namespace

AtomicFile::AtomicFile(fs::path target, Temporary kind) : target_(std::move(target)) {
  if (target_.empty()) fail("open", ENOENT);
  const fs::path resolved = follow_links(target_);
  if (const std::optional<int> inherited = own_descriptor(resolved)) {
    // Sharing the position keeps `> file` and `>> file` as the shell set them up.
    file_ = Descriptor(::fcntl(*inherited, F_DUPFD_CLOEXEC, 0));
    if (!file_ || (::fcntl(*inherited, F_GETFL) & O_ACCMODE) == O_RDONLY) fail("dup", EBADF);
    return;
  }

  struct stat earlier{};
  const bool exists = ::stat(target_.c_str(), &earlier) == 0;
  if (!exists && (errno != ENOENT || !resolved.has_filename())) fail("stat", errno);
  if (exists && S_ISFIFO(earlier.st_mode)) return;  // Opening it means waiting for its reader.
  if (exists && !S_ISREG(earlier.st_mode)) {
    file_ = Descriptor(::open(target_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
    if (!file_) fail("open", errno);
    return;
  }
  // A rename would replace even a file that its owner has made read-only.
  if (exists && ::faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) != 0) fail("open", errno);

  std::error_code no_working_folder;
  resolved_ = fs::absolute(resolved, no_working_folder);
  if (no_working_folder) fail("getcwd", no_working_folder.value());
  const int error = open_aside(folder_of(resolved_), kind);
  // A container may have a writable file mounted in a folder that is not.
  if (exists && (error == EACCES || error == EROFS) &&
      open_aside(default_spill_directory(), kind) == 0) {
    ::fchmod(file_.number(), S_IRUSR | S_IWUSR);
    return;
  }
  if (error != 0) fail("open", error);
  if (exists) {
    // Only as far as we may: some file systems have no modes, and only root can give a file away.
    [[maybe_unused]] const int refused = ::fchown(file_.number(), earlier.st_uid, earlier.st_gid);
    ::fchmod(file_.number(), earlier.st_mode & ACCESSPERMS);
  }
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

int AtomicFile::open_aside(const fs::path& folder, Temporary kind) {
  staging_folder_ = folder;
  if (kind == Temporary::unnamed) {
    file_ = Descriptor(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, DEFFILEMODE));
    // It can be given a name only through /proc.
    if (file_ && ::access(proc_path(file_).c_str(), F_OK) == 0) return 0;
    file_ = Descriptor();
  }
  return claim_name(folder, temporary_, [&](const fs::path& name) {
    file_ = Descriptor(::open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, DEFFILEMODE));
    return static_cast<bool>(file_);
  });
}

void AtomicFile::wait_for_reader(std::stop_token stop) {
  stop_ = std::move(stop);
  const int patience = stop_.stop_possible() ? O_NONBLOCK : 0;
  while (!file_) {
    file_ = Descriptor(::open(target_.c_str(), O_WRONLY | O_CLOEXEC | patience));
    if (file_) return;
    if (errno != ENXIO) fail("open", errno);
    if (stop_.stop_requested()) fail("open", ECANCELED);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void AtomicFile::write(const void* data, std::int64_t bytes) {
  if (!file_) wait_for_reader(stop_);
  const int error =
      resolved_.empty() ? file_.append(bytes, data, stop_) : file_.write_at(size_, bytes, data);
  if (error != 0) fail("write", error);
  size_ += bytes;
}

void AtomicFile::commit(std::string_view mark) {
  if (!resolved_.empty()) {
    finish(file_, mark);
    // A mount point is busy, and in a sticky folder only its owner may replace a file.
    const int error = staging_folder_ == folder_of(resolved_) ? publish() : EXDEV;
    if (error == EBUSY || error == EPERM || error == EXDEV) {
      copy_over(mark);
    } else if (error != 0) {
      fail("rename", error);
    }
    const Descriptor folder(::open(folder_of(resolved_).c_str(), O_RDONLY | O_CLOEXEC));
    if (folder) ::fsync(folder.number());
  }
  file_ = Descriptor();
}

void AtomicFile::finish(const Descriptor& file, std::string_view mark) const {
  // A full disk may show only here. EINVAL is a file system with nothing to sync.
  if (::fsync(file.number()) != 0 && errno != EINVAL) fail("fsync", errno);
  if (!mark.empty()) mark_file(file, mark);
}

void AtomicFile::copy_over(std::string_view mark) {
  const Descriptor target(::open(resolved_.c_str(), O_WRONLY | O_CLOEXEC));
  if (!target) fail("open", errno);
  // So that a full disk leaves the earlier contents whole.
  if (::fallocate(target.number(), FALLOC_FL_KEEP_SIZE, 0, size_) != 0 && is_out_of_space(errno))
    fail("fallocate", errno);
  std::vector<char> block(64 << 10);
  for (std::int64_t done = 0; done < size_; done += std::ssize(block)) {
    const std::int64_t bytes = std::min(std::ssize(block), size_ - done);
    if (const int error = file_.read_at(done, bytes, block.data()); error != 0) fail("read", error);
    if (const int error = target.write_at(done, bytes, block.data()); error != 0)
      fail("write", error);
  }
  if (::ftruncate(target.number(), size_) != 0) fail("ftruncate", errno);
  finish(target, mark);
  if (!temporary_.empty()) ::unlink(std::exchange(temporary_, {}).c_str());
}

int AtomicFile::publish() {
  if (temporary_.empty()) {
    const fs::path source = proc_path(file_);
    const auto link_as = [&](const fs::path& name) {
      return ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (link_as(resolved_)) return 0;
    // A link cannot replace a file, so that takes a temporary name after all.
    if (const int error = claim_name(folder_of(resolved_), temporary_, link_as); error != 0) {
      fail("link", error);
    }
  }
  if (::rename(temporary_.c_str(), resolved_.c_str()) != 0) return errno;
  temporary_.clear();
  return 0;
}

void AtomicFile::fail(const char* call, int error) const {
  if (error == ECANCELED && stop_.stop_requested())
    throw Cancelled("stopped while waiting for a reader of '" + target_.string() + "'");
  std::string advice;
  if (is_out_of_space(error)) advice = "free some space or write elsewhere";
  if (error == ENOENT && !resolved_.empty()) {
    advice = "create the folder '" + folder_of(resolved_).string() + "' first";
  }
  throw_io_error("cannot write '" + target_.string() + "'", call, error, advice);
}

bool is_stream(const fs::path& file) {
  std::error_code absent;
  return fs::is_other(file, absent) || own_descriptor(follow_links(file));
}

bool would_lose_contents(const fs::path& file) {
  std::error_code no_regular_file;
  return fs::file_size(file, no_regular_file) > 0 && !no_regular_file && !is_stream(file);
}

void refuse_to_replace(const fs::path& file, std::string_view kind) {
  throw InvalidArgument("'" + file.string() + "' exists, and is not known to be " +
                        std::string(kind) +
                        " that tilemeans wrote; choose another name, or replace it with "
                        "--overwrite (`overwrite` in C++ and Python)");
}

fs::path anchored(const fs::path& file) {
  std::error_code no_working_folder;
  const fs::path absolute = fs::absolute(file, no_working_folder);
  return no_working_folder ? file : absolute;
}

bool is_abandoned_output(const fs::path& file) {
  return file.filename().native().starts_with(temporary_prefix);
}

}  // namespace tilemeans::detail
