#include "src/io/text.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace tilemeans::io::detail {
namespace {

constexpr char lower_case(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
constexpr bool continues(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

}  // namespace

bool all_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_digit);
}

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), lower_case);
  return result;
}

bool is_one_of(std::string_view text, std::span<const std::string_view> words) {
  return std::ranges::any_of(words, [text](std::string_view word) {
    return std::ranges::equal(text, word, {}, lower_case);
  });
}

std::string extension_of(const std::filesystem::path& file) {
  return lower(file.extension().string());
}

bool is_utf8(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    if (lead < 0x80) continue;
    if (lead < 0xC2 || lead > 0xF4) return false;
    const std::size_t more = 1 + std::size_t{lead >= 0xE0} + std::size_t{lead >= 0xF0};
    if (more > text.size() - at) return false;
    char32_t code = lead & (0x3FU >> more);
    for (const char c : text.substr(at, more)) {
      if (!continues(c)) return false;
      code = (code << 6) | (static_cast<unsigned char>(c) & 0x3FU);
    }
    constexpr char32_t least[] = {0, 0x80, 0x800, 0x10000};
    if (code < least[more] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
    at += more;
  }
  return true;
}

void append_utf8(std::string& out, char32_t code) {
  const int more = int{code >= 0x80} + int{code >= 0x800} + int{code >= 0x10000};
  constexpr char32_t lead[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(lead[more] | (code >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

std::string to_utf8(std::string_view text, bool windows1252) {
  if (!windows1252 && is_utf8(text)) return std::string(text);
  // Bytes 0x80 to 0x9F; all others are their own code points.
  constexpr std::u16string_view upper = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(upper.size() == 32);
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    append_utf8(result, byte >= 0x80 && byte < 0xA0 ? upper[byte - 0x80U] : char16_t{byte});
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::size_t shown = std::min(text.size(), longest);
  while (shown < text.size() && shown > longest - 3 && continues(text[shown])) --shown;
  std::string result = "'";
  for (const char c : to_utf8(text.substr(0, shown))) {
    result += static_cast<unsigned char>(c) < 0x20 || c == 0x7F ? '?' : c;
  }
  return result + (shown < text.size() ? "...'" : "'");
}

std::string counted(std::int64_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> old = older;
  std::vector<std::size_t> now = older;
  std::iota(now.begin(), now.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(now);
    now[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      now[j] =
          std::min({old[j] + 1, now[j - 1] + 1, old[j - 1] + std::size_t{a[i - 1] != b[j - 1]}});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        now[j] = std::min(now[j], older[j - 2] + 1);
      }
    }
  }
  return now.back();
}

}  // namespace tilemeans::io::detail
