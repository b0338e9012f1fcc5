#include "src/io/sparse/zip.hpp"

#include <zip.h>

#include <algorithm>
#include <exception>
#include <new>
#include <utility>

#include <tilemeans/error.hpp>

namespace tilemeans::io::detail {

struct ZipArchive::State {
  State(std::shared_ptr<const RandomAccess> bytes, std::string file_name)
      : file(std::move(bytes)), name(std::move(file_name)) {}

  /// Answers libzip's requests for the file.
  zip_int64_t serve(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN: return position = 0;
      case ZIP_SOURCE_TELL: return position;
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&error, data, length);
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = file->size();
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target =
            zip_source_seek_compute_offset(position, file->size(), data, length, &error);
        if (target >= 0) position = target;
        return std::min<zip_int64_t>(target, 0);
      }
      case ZIP_SOURCE_READ: return read(data, static_cast<std::int64_t>(length));
      default: return 0;
    }
  }

  zip_int64_t read(void* out, std::int64_t bytes) noexcept {
    bytes = std::min(bytes, file->size() - position);
    try {
      file->read(position, bytes, out);
    } catch (...) {
      read_failure = std::current_exception();
      zip_error_set(&error, ZIP_ER_READ, 0);
      return -1;
    }
    position += bytes;
    return bytes;
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw BadInput(name + " is a zip archive that cannot be read: " + problem);
  }
  [[noreturn]] void fail(const zip_error_t* cause) const {
    if (read_failure) std::rethrow_exception(read_failure);
    const int code = zip_error_code_zip(cause);
    if (code == ZIP_ER_MEMORY) throw std::bad_alloc();
    if (code == ZIP_ER_NOZIP || code == ZIP_ER_TRUNCATED_ZIP)
      fail("its directory is missing, so the file may be cut short");
    zip_error_t plain;
    zip_error_init_with_code(&plain, code);
    const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> freed(&plain, zip_error_fini);
    fail(zip_error_strerror(&plain));
  }

  std::shared_ptr<const RandomAccess> file;
  std::string name;
  std::int64_t position = 0;
  zip_error_t error{};
  std::exception_ptr read_failure{};
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive{nullptr, zip_discard};
};

class ZipArchive::MemberStream final : public ByteStream {
 public:
  MemberStream(std::shared_ptr<State> state, const Member& member)
      : state_(std::move(state)),
        bytes_(member.bytes),
        file_(zip_fopen_index(state_->archive.get(), member.index, 0), zip_fclose) {
    if (!file_) state_->fail(zip_get_error(state_->archive.get()));
  }

  double fraction() const override {
    return static_cast<double>(given_) / static_cast<double>(std::max(bytes_, given_ + 1));
  }

 protected:
  std::int64_t read_some(char* out, std::int64_t bytes) override {
    if (given_ == bytes_) return 0;
    const std::int64_t count = unpack(out, std::min({bytes, bytes_ - given_, mib}));
    if (count == 0) state_->fail("a member is cut short");
    given_ += count;
    // libzip compares the checksum only when it is asked for more than there is.
    if (char beyond = 0; given_ == bytes_ && unpack(&beyond, 1) != 0)
      state_->fail("a member is longer than its directory says");
    return count;
  }

 private:
  std::int64_t unpack(char* out, std::int64_t bytes) const {
    const zip_int64_t count = zip_fread(file_.get(), out, bytes);
    if (count < 0) state_->fail(zip_file_get_error(file_.get()));
    return count;
  }

  std::shared_ptr<State> state_;
  std::int64_t bytes_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  std::int64_t given_ = 0;
};

ZipArchive::ZipArchive(std::shared_ptr<const RandomAccess> file, std::string name)
    : state_(std::make_shared<State>(std::move(file), std::move(name))) {
  const auto serve = [](void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    return static_cast<State*>(state)->serve(data, length, command);
  };
  zip_error_t error{};
  zip_source_t* const source = zip_source_function_create(serve, state_.get(), &error);
  if (source == nullptr) state_->fail(&error);
  state_->archive.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  if (state_->archive) return;
  zip_source_free(source);
  state_->fail(&error);
}

std::optional<ZipArchive::Member> ZipArchive::find(const std::string& name) const {
  zip_stat_t found;
  if (zip_stat(state_->archive.get(), name.c_str(), 0, &found) != 0) return std::nullopt;
  if (found.size >> 60U != 0) state_->fail(name + " claims an impossible size");
  return Member{found.index, static_cast<std::int64_t>(found.size)};
}

std::unique_ptr<ByteStream> ZipArchive::open(const Member& member) const {
  return std::make_unique<MemberStream>(state_, member);
}

}  // namespace tilemeans::io::detail
