#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace tilemeans::io::detail {

constexpr std::int64_t kib = 1024;
constexpr std::int64_t mib = 1024 * kib;

/// Throws `Cancelled` if a stop was requested.
void check_stop(const std::stop_token& stop);

/// Bytes that any thread may read anywhere.
class RandomAccess {
 public:
  virtual ~RandomAccess() = default;

  virtual std::int64_t size() const = 0;
  /// The range must lie within `size()`.
  virtual void read(std::int64_t offset, std::int64_t bytes, void* out) const = 0;

  /// As much of the range as exists.
  std::string excerpt(std::int64_t offset, std::int64_t bytes) const;
};

/// Bytes that are read once, in order.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// Reads fewer than `bytes` only at the end.
  std::int64_t read(char* out, std::int64_t bytes);
  /// The next bytes, without consuming them.
  std::string_view peek(std::int64_t bytes);

  /// The memory that the stream needs for itself.
  virtual std::int64_t held_bytes() const { return 0; }
  /// The share of the underlying file consumed; negative if that is unknown.
  virtual double fraction() const { return -1; }

 protected:
  /// Reads at least one byte, or none at the end.
  virtual std::int64_t read_some(char* out, std::int64_t bytes) = 0;

 private:
  std::string ahead_;
};

/// A stream computed from another.
class FilterStream : public ByteStream {
 public:
  explicit FilterStream(std::unique_ptr<ByteStream> source) : source_(std::move(source)) {}

  double fraction() const override { return source_->fraction(); }

 protected:
  ByteStream& source() const { return *source_; }

 private:
  std::unique_ptr<ByteStream> source_;
};

/// Changes when a regular file is written to.
struct FileStamp {
  std::int64_t bytes = 0;
  std::int64_t seconds = 0;
  std::int64_t nanoseconds = 0;

  bool operator==(const FileStamp&) const = default;
};

struct OpenFile {
  std::unique_ptr<ByteStream> stream;
  std::shared_ptr<const RandomAccess> bytes;  ///< Null for a pipe.
  FileStamp stamp;
  bool is_unpacked = false;  ///< Whether any compression has been seen to.
};

/// The name of an input in messages.
std::string display_name(const std::filesystem::path& file);

/// "-" is standard input. A wait for a pipe ends at a stop request. Reading a regular file
/// throws `IoError` once it has been written to, and so does opening one without its `earlier`
/// stamp.
OpenFile open_file(const std::filesystem::path& file, const std::stop_token& stop,
                   const std::optional<FileStamp>& earlier = {});

/// The codec whose frame `stream` starts with, such as "gzip"; empty if there is none.
std::string_view compression_of(ByteStream& stream);
std::unique_ptr<ByteStream> decompress(std::unique_ptr<ByteStream> stream, const std::string& name);

}  // namespace tilemeans::io::detail
