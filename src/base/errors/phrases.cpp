#include "src/base/errors/phrases.hpp"

#include "src/base/system/kernel_text.hpp"

namespace tilemeans::detail {
namespace {

// Not <cctype>, whose answers depend on the locale.
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_lower(c) || is_upper(c) || is_digit(c); }
char to_lower(char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; }

/// Whether a word begins or ends just before `at`, as it does at each bar of "CUDA|Error|2".
bool is_word_edge(std::string_view text, std::size_t at) {
  if (at == 0 || at == text.size()) return true;
  const char before = text[at - 1];
  const char here = text[at];
  if (!is_word(before) || !is_word(here) || is_digit(before) != is_digit(here)) return true;
  return is_upper(here) && (is_lower(before) || (at + 1 < text.size() && is_lower(text[at + 1])));
}

std::size_t match_at(std::string_view text, std::size_t at, std::string_view phrase) {
  for (const char wanted : phrase) {
    if (wanted == ' ') {
      while (at < text.size() && !is_word(text[at])) ++at;
    } else if (at < text.size() && to_lower(text[at]) == wanted) {
      ++at;
    } else {
      return std::string_view::npos;
    }
  }
  return is_word_edge(text, at) ? at : std::string_view::npos;
}

}  // namespace

std::size_t find_phrase(std::string_view text, std::string_view phrase) noexcept {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (to_lower(text[at]) != phrase.front() || !is_word_edge(text, at)) continue;
    if (const std::size_t end = match_at(text, at, phrase); end != std::string_view::npos) {
      return end;
    }
  }
  return std::string_view::npos;
}

bool has_phrase(std::string_view text, std::string_view phrases) noexcept {
  while (!phrases.empty()) {
    if (find_phrase(text, take_until(phrases, '|')) != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace tilemeans::detail
