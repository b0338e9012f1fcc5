#include "src/io/parquet/pages.hpp"

#include <algorithm>
#include <array>

#include <tilemeans/error.hpp>

namespace tilemeans::io::detail {
namespace {

/// Just enough of Thrift's compact protocol to get past a page header, which Arrow does not expose.
class HeaderCursor {
 public:
  HeaderCursor(const RandomAccess& file, std::int64_t offset, const std::string& damaged)
      : file_(file), at_(offset), damaged_(damaged) {}

  std::int64_t offset() const { return at_; }
  void skip(std::int64_t bytes) {
    if (bytes < 0 || bytes > file_.size() - at_) fail();
    at_ += bytes;
  }

  /// Reads a struct. Returns its integer fields 1 to 3, after field 1 of the last struct within it.
  std::array<std::int64_t, 4> read_struct(int depth = 0) {
    enum Type { stop, yes, no, i8, i16, i32, i64, f64, binary, structure = 12 };
    std::array<std::int64_t, 4> integers{};
    std::int64_t field = 0;
    for (unsigned tag = byte(); tag != stop; tag = byte()) {
      field = (tag >> 4U) != 0 ? field + (tag >> 4U) : integer() & 0xFFFF;
      const unsigned type = tag & 15U;
      if (type == i16 || type == i32 || type == i64) {
        const std::int64_t value = integer();
        if (field > 0 && field < 4) integers[field] = value;
      } else if (type == i8 || type == f64) {
        skip(type == i8 ? 1 : 8);
      } else if (type == binary) {
        skip(static_cast<std::int64_t>(varint()));
      } else if (type == structure && depth < 8) {
        integers[0] = read_struct(depth + 1)[1];
      } else if (type != yes && type != no) {
        fail();
      }
    }
    return integers;
  }

  [[noreturn]] void fail() const {
    throw BadInput(damaged_ + ": a page header near byte " + std::to_string(at_) + " is damaged");
  }

 private:
  unsigned byte() {
    if (at_ < 0 || at_ >= file_.size()) fail();
    if (at_ >= window_start_ + std::ssize(window_)) {
      window_start_ = at_;
      window_ = file_.excerpt(at_, 256);
    }
    return static_cast<unsigned char>(window_[at_++ - window_start_]);
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint64_t part = byte();
      value |= (part & 0x7FU) << shift;
      if (part < 0x80) return value;
    }
    fail();
  }

  std::int64_t integer() {
    const std::uint64_t zigzag = varint();
    return static_cast<std::int64_t>(zigzag >> 1U) ^ -static_cast<std::int64_t>(zigzag & 1U);
  }

  const RandomAccess& file_;
  std::int64_t at_;
  const std::string& damaged_;
  std::string window_;
  std::int64_t window_start_ = 0;
};

}  // namespace

PageSizes measure_pages(const RandomAccess& file, std::int64_t offset, std::int64_t bytes,
                        const std::stop_token& stop, const std::string& damaged) {
  constexpr std::int64_t dictionary_page = 2;
  PageSizes sizes;
  HeaderCursor cursor(file, offset, damaged);
  while (cursor.offset() - offset < bytes) {
    check_stop(stop);
    const auto [values, type, unpacked, packed] = cursor.read_struct();
    if (unpacked < 0 || unpacked > INT32_MAX) cursor.fail();
    cursor.skip(packed);
    sizes.packed = std::max(sizes.packed, packed);
    std::int64_t& largest = type == dictionary_page ? sizes.dictionary : sizes.data;
    largest = std::max(largest, unpacked);
    if (values > 0) sizes.value = std::max(sizes.value, unpacked / values);
  }
  return sizes;
}

}  // namespace tilemeans::io::detail
