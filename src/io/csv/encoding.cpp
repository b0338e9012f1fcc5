#include "src/io/csv/encoding.hpp"

#include <array>

#include <tilemeans/error.hpp>

#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

class Utf16Stream final : public FilterStream {
 public:
  Utf16Stream(std::unique_ptr<ByteStream> stream, bool big_endian, std::string name)
      : FilterStream(std::move(stream)), high_byte_(big_endian ? 0 : 1), name_(std::move(name)) {}

  std::int64_t held_bytes() const override { return source().held_bytes() + 64 * kib; }

 protected:
  std::int64_t read_some(char* out, std::int64_t bytes) override {
    while (at_ == text_.size()) {
      if (!refill()) return 0;
    }
    const std::size_t count = text_.copy(out, bytes, at_);
    at_ += count;
    return static_cast<std::int64_t>(count);
  }

 private:
  bool refill() {
    text_.clear();
    at_ = 0;
    const std::int64_t got = source().read(units_.data(), std::ssize(units_));
    if (got % 2 != 0) throw BadInput(name_ + " is cut short within a UTF-16 character");
    constexpr char32_t replacement = 0xFFFD;
    for (std::int64_t i = 0; i < got; i += 2) {
      const auto byte = [&](int which) {
        return char32_t{static_cast<unsigned char>(units_[i + which])};
      };
      const char32_t unit = (byte(high_byte_) << 8U) | byte(1 - high_byte_);
      const bool trails = unit >= 0xDC00 && unit < 0xE000;
      if (lead_ != 0 && trails) {
        append_utf8(text_, 0x10000 + ((lead_ - 0xD800) << 10U) + (unit - 0xDC00));
        lead_ = 0;
        continue;
      }
      if (lead_ != 0) append_utf8(text_, replacement);
      lead_ = unit >= 0xD800 && unit < 0xDC00 ? unit : 0;
      if (lead_ == 0) append_utf8(text_, trails ? replacement : unit);
    }
    return got > 0;
  }

  int high_byte_;
  std::string name_;
  std::array<char, 16 * kib> units_{};
  char32_t lead_ = 0;  // The first half of a surrogate pair.
  std::string text_;
  std::size_t at_ = 0;
};

/// Without a mark, UTF-16 shows in the zero bytes of its digits and delimiters.
Encoding guess(std::string_view start) {
  std::array<std::size_t, 2> zeros{};
  for (std::size_t i = 0; i < start.size(); ++i) zeros[i % 2] += start[i] == 0 ? 1 : 0;
  if (zeros[1] * 4 > start.size() && zeros[0] * 20 < zeros[1]) return Encoding::utf16le;
  if (zeros[0] * 4 > start.size() && zeros[1] * 20 < zeros[0]) return Encoding::utf16be;
  return Encoding::utf8;
}

}  // namespace

std::unique_ptr<ByteStream> decode_text(std::unique_ptr<ByteStream> stream,
                                        std::optional<Encoding> encoding, const std::string& name) {
  constexpr std::pair<std::string_view, Encoding> marks[] = {{"\xEF\xBB\xBF", Encoding::utf8},
                                                             {"\xFF\xFE", Encoding::utf16le},
                                                             {"\xFE\xFF", Encoding::utf16be}};
  for (const auto& [mark, marked] : marks) {
    if (!stream->peek(3).starts_with(mark)) continue;
    std::array<char, 3> skipped{};
    stream->read(skipped.data(), std::ssize(mark));
    encoding = marked;
    break;
  }
  if (!encoding) encoding = guess(stream->peek(256));
  if (encoding != Encoding::utf16le && encoding != Encoding::utf16be) return stream;
  return std::make_unique<Utf16Stream>(std::move(stream), encoding == Encoding::utf16be, name);
}

}  // namespace tilemeans::io::detail
