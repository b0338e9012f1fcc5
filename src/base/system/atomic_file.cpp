#include "src/base/system/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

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
  const std::string stem = std::string(temporary_prefix) + std::to_string(::gettid()) + "-";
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
  open_aside(kind);
  if (exists) {
    // Only as far as we may: some file systems have no modes, and only root can give a file away.
    [[maybe_unused]] const int refused = ::fchown(file_.number(), earlier.st_uid, earlier.st_gid);
    ::fchmod(file_.number(), earlier.st_mode & ACCESSPERMS);
  }
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::open_aside(Temporary kind) {
  const fs::path folder = folder_of(resolved_);
  if (kind == Temporary::unnamed) {
    file_ = Descriptor(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, DEFFILEMODE));
    // It can be given a name only through /proc.
    if (file_ && ::access(proc_path(file_).c_str(), F_OK) == 0) return;
    file_ = Descriptor();
  }
  const int error = claim_name(folder, temporary_, [&](const fs::path& name) {
    file_ = Descriptor(::open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, DEFFILEMODE));
    return static_cast<bool>(file_);
  });
  if (error != 0) fail("open", error);
}

void AtomicFile::write(const void* data, std::int64_t bytes) {
  const int error =
      resolved_.empty() ? file_.append(bytes, data) : file_.write_at(size_, bytes, data);
  if (error != 0) fail("write", error);
  size_ += bytes;
}

void AtomicFile::commit() {
  if (!resolved_.empty()) {
    // A full disk may show only here. EINVAL is a file system with nothing to sync.
    if (::fsync(file_.number()) != 0 && errno != EINVAL) fail("fsync", errno);
    publish();
    const Descriptor folder(::open(folder_of(resolved_).c_str(), O_RDONLY | O_CLOEXEC));
    if (folder) ::fsync(folder.number());
  }
  file_ = Descriptor();
}

void AtomicFile::publish() {
  if (temporary_.empty()) {
    const fs::path source = proc_path(file_);
    const auto link_as = [&](const fs::path& name) {
      return ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (link_as(resolved_)) return;
    // A link cannot replace a file, so that takes a temporary name after all.
    if (const int error = claim_name(folder_of(resolved_), temporary_, link_as); error != 0) {
      fail("link", error);
    }
  }
  if (::rename(temporary_.c_str(), resolved_.c_str()) != 0) fail("rename", errno);
  temporary_.clear();
}

void AtomicFile::fail(const char* call, int error) const {
  std::string advice;
  if (is_out_of_space(error)) advice = "free some space or write elsewhere";
  if (error == ENOENT && !resolved_.empty()) {
    advice = "create the folder '" + folder_of(resolved_).string() + "' first";
  }
  throw_io_error("cannot write '" + target_.string() + "'", call, error, advice);
}

bool is_abandoned_output(const fs::path& file) {
  return file.filename().native().starts_with(temporary_prefix);
}

}  // namespace tilemeans::detail
