#include "src/base/system/kernel_text.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "src/base/system/descriptor.hpp"

namespace tilemeans::detail {

std::string read_kernel_text(const std::string& file) {
  const Descriptor source(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!source) return {};
  // One read gives a consistent snapshot, and a second would cost as much again.
  std::string text(8192, '\0');
  text.resize(std::max<ssize_t>(::read(source.number(), text.data(), text.size()), 0));
  return text;
}

std::string_view take_until(std::string_view& text, char separator) noexcept {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

std::optional<std::int64_t> leading_number(std::string_view text) noexcept {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  std::int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

std::optional<std::int64_t> keyed_number(std::string_view text, std::string_view key) noexcept {
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    if (!line.starts_with(key) || line.find_first_of(" \t") != key.size()) continue;
    const std::optional<std::int64_t> number = leading_number(line.substr(key.size()));
    return number && line.ends_with("kB") ? *number * 1024 : number;
  }
  return std::nullopt;
}

}  // namespace tilemeans::detail
