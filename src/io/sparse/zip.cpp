// The records are those of PKWARE's APPNOTE.TXT, section 4.3. zlib does the unpacking.

#include "src/io/sparse/zip.hpp"

#include <zlib.h>

#include <algorithm>
#include <new>
#include <utility>

#include <tilemeans/error.hpp>

namespace tilemeans::io::detail {
namespace {

constexpr int stored = 0;
constexpr int deflated = 8;
/// In a 32-bit field, this says that the value is in a zip64 record.
constexpr std::int64_t in_zip64 = 0xFFFFFFFF;

[[noreturn]] void fail(const std::string& name, const std::string& problem) {
  throw BadInput(name + " is a damaged zip archive: " + problem);
}

/// A little-endian number. One that is cut short or beyond any file is -1.
std::int64_t field(std::string_view record, std::size_t offset, std::size_t bytes) {
  if (offset + bytes > record.size()) return -1;
  std::uint64_t value = 0;
  while (bytes-- > 0) value = value << 8U | static_cast<unsigned char>(record[offset + bytes]);
  return value >> 60U == 0 ? static_cast<std::int64_t>(value) : -1;
}

void widen_fields(ZipArchive::Member& member, std::string_view extras) {
  for (std::size_t at = 0; at + 4 <= extras.size(); at += 4 + field(extras, at + 2, 2)) {
    if (field(extras, at, 2) != 1) continue;
    std::size_t next = at + 4;
    for (std::int64_t* value : {&member.bytes, &member.packed_bytes, &member.offset}) {
      if (*value == in_zip64) *value = field(extras, std::exchange(next, next + 8), 8);
    }
  }
}

class MemberStream final : public ByteStream {
 public:
  MemberStream(std::shared_ptr<const RandomAccess> file, const ZipArchive::Member& member,
               std::int64_t start, std::string name)
      : file_(std::move(file)), member_(member), start_(start), name_(std::move(name)) {
    if (inflateInit2(&inflater_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  MemberStream(const MemberStream&) = delete;
  MemberStream& operator=(const MemberStream&) = delete;
  ~MemberStream() override { inflateEnd(&inflater_); }

  double fraction() const override {
    return static_cast<double>(given_) / static_cast<double>(std::max(member_.bytes, given_ + 1));
  }

 protected:
  std::int64_t read_some(char* out, std::int64_t bytes) override {
    bytes = std::min({bytes, member_.bytes - given_, mib});
    if (bytes == 0) return 0;
    member_.method == stored ? fetch(out, bytes) : unpack(out, bytes);
    checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(out), bytes);
    given_ += bytes;
    if (given_ == member_.bytes && checksum_ != member_.checksum)
      fail(name_, "a checksum does not match");
    return bytes;
  }

 private:
  void fetch(char* out, std::int64_t bytes) {
    if (bytes > member_.packed_bytes - fetched_) fail(name_, "a member is cut short");
    file_->read(start_ + std::exchange(fetched_, fetched_ + bytes), bytes, out);
  }

  void unpack(char* out, std::int64_t bytes) {
    inflater_.next_out = reinterpret_cast<Bytef*>(out);
    inflater_.avail_out = bytes;
    while (inflater_.avail_out > 0) {
      if (inflater_.avail_in == 0) {
        inflater_.next_in = reinterpret_cast<Bytef*>(packed_.data());
        inflater_.avail_in = std::min(std::ssize(packed_), member_.packed_bytes - fetched_);
        fetch(packed_.data(), inflater_.avail_in);
      }
      const int status = inflate(&inflater_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && (status != Z_STREAM_END || inflater_.avail_out > 0))
        fail(name_, inflater_.msg != nullptr ? inflater_.msg : "a member is cut short");
    }
  }

  std::shared_ptr<const RandomAccess> file_;
  ZipArchive::Member member_;
  std::int64_t start_;
  std::string name_;
  z_stream inflater_{};
  std::string packed_ = std::string(32 * kib, '\0');
  std::int64_t fetched_ = 0;
  std::int64_t given_ = 0;
  uLong checksum_ = 0;
};

}  // namespace

ZipArchive::ZipArchive(std::shared_ptr<const RandomAccess> file, std::string name)
    : file_(std::move(file)), name_(std::move(name)) {
  constexpr std::int64_t end_bytes = 22;
  constexpr std::int64_t locator_bytes = 20;
  constexpr std::int64_t tail_bytes = locator_bytes + end_bytes + 0xFFFF;  // With any comment.
  const std::string tail =
      file_->excerpt(std::max<std::int64_t>(file_->size() - tail_bytes, 0), tail_bytes);
  const std::size_t end = tail.rfind("PK\x05\x06");
  if (end == std::string::npos || end + end_bytes > tail.size())
    fail(name_, "its directory is missing, so the file may be cut short");
  members_ = field(tail, end + 10, 2);
  directory_ = field(tail, end + 16, 4);
  if (end >= locator_bytes && tail.compare(end - locator_bytes, 4, "PK\x06\x07") == 0) {
    const std::string wide = record(field(tail, end - locator_bytes + 8, 8), 56, "PK\x06\x06");
    members_ = field(wide, 32, 8);
    directory_ = field(wide, 48, 8);
  }
}

std::string ZipArchive::record(std::int64_t offset, std::int64_t bytes,
                               std::string_view signature) const {
  const bool exists = offset >= 0 && offset <= file_->size() - bytes;
  std::string text = exists ? file_->excerpt(offset, bytes) : "";
  if (!exists || !text.starts_with(signature))
    fail(name_, "there is no record at byte " + std::to_string(offset));
  return text;
}

std::optional<ZipArchive::Member> ZipArchive::find(std::string_view name) const {
  constexpr std::int64_t fixed_bytes = 46;
  std::int64_t at = directory_;
  for (std::int64_t i = 0; i < members_; ++i) {
    const std::string head = record(at, fixed_bytes, "PK\x01\x02");
    const std::int64_t name_bytes = field(head, 28, 2);
    const std::string rest = record(at + fixed_bytes, name_bytes + field(head, 30, 2), "");
    at += fixed_bytes + std::ssize(rest) + field(head, 32, 2);
    if (std::string_view(rest).substr(0, name_bytes) != name) continue;

    Member member{.offset = field(head, 42, 4),
                  .packed_bytes = field(head, 20, 4),
                  .bytes = field(head, 24, 4),
                  .checksum = static_cast<std::uint32_t>(field(head, 16, 4)),
                  .method = static_cast<int>(field(head, 10, 2))};
    widen_fields(member, std::string_view(rest).substr(name_bytes));
    const bool is_encrypted = field(head, 8, 2) % 2 != 0;
    if (is_encrypted || (member.method != stored && member.method != deflated))
      throw BadInput(name_ + " is encrypted, or packed by another method than deflate");
    return member;
  }
  return std::nullopt;
}

std::unique_ptr<ByteStream> ZipArchive::open(const Member& member) const {
  constexpr std::int64_t fixed_bytes = 30;
  const std::string head = record(member.offset, fixed_bytes, zip_signature);
  const std::int64_t start = member.offset + fixed_bytes + field(head, 26, 2) + field(head, 28, 2);
  if (member.bytes < 0 || member.packed_bytes < 0 || member.packed_bytes > file_->size() - start)
    fail(name_, "a member runs past the end of the file");
  return std::make_unique<MemberStream>(file_, member, start, name_);
}

}  // namespace tilemeans::io::detail
