#include "text.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tilemeans::cli {
namespace {

std::string formatted(double value, std::chars_format format, int precision) {
  char buffer[400];
  return {buffer, std::to_chars(buffer, std::end(buffer), value, format, precision).ptr};
}

std::string two_digits(std::int64_t value) {
  return (value < 10 ? "0" : "") + std::to_string(value);
}

}  // namespace

std::string grouped(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > (count < 0 ? 1 : 0); at -= 3)
    digits.insert(at, 1, ',');
  return digits;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return grouped(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string byte_size(std::int64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + " B";
  auto size = static_cast<double>(bytes);
  for (const char* unit : {" KiB", " MiB", " GiB", " TiB", " PiB"}) {
    size /= 1024;
    if (size < 1024) return fixed(size, size < 100 ? 1 : 0) + unit;
  }
  return fixed(size / 1024, 1) + " EiB";
}

std::string duration(double seconds) {
  if (seconds < 10) return fixed(seconds, 2) + " s";
  const std::int64_t whole = std::llround(std::min(seconds, 1e12));
  if (whole < 60) return std::to_string(whole) + " s";
  if (whole < 3600) return std::to_string(whole / 60) + " min " + two_digits(whole % 60) + " s";
  return std::to_string(whole / 3600) + " h " + two_digits(whole / 60 % 60) + " min";
}

std::string number(double value, int digits) {
  if (std::isnan(value)) return "-";
  const double size = std::abs(value);
  if (size >= std::pow(10.0, digits - 1) && size < 1e12) return fixed(value, 0);
  return formatted(value, std::chars_format::general, digits);
}

std::string fixed(double value, int decimals) {
  return std::isnan(value) ? "-" : formatted(value, std::chars_format::fixed, decimals);
}

std::vector<std::string> aligned_numbers(const std::vector<double>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  const double size = std::max(std::abs(least), std::abs(most));
  const double range = most > least ? most - least : size;
  const int decimals =
      range > 0 && size < 1e12 ? 3 - static_cast<int>(std::floor(std::log10(range))) : 0;
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const double value : values) {
    texts.push_back(size >= 1e12 || decimals > 8 ? number(value)
                                                 : fixed(value, std::max(decimals, 0)));
  }
  return texts;
}

std::string listed(const std::vector<std::string>& items, std::size_t width) {
  std::string text;
  for (std::size_t index = 0; index < items.size(); ++index) {
    const std::size_t left = items.size() - index;
    if (index > 0 && left > 1 && text.size() + items[index].size() > width) {
      return text + " and " + grouped(static_cast<std::int64_t>(left)) + " more";
    }
    text += (index > 0 ? ", " : "") + printable(items[index]);
  }
  return text;
}

std::string printable(std::string_view text) {
  std::string safe;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const bool c1_control = byte == 0xc2 && at + 1 < text.size() && (text[at + 1] & 0xe0) == 0x80;
    if (c1_control) ++at;
    safe += c1_control || byte < 0x20 || byte == 0x7f ? '?' : text[at];
  }
  return safe;
}

std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      text.append(widths[column] - width_of(row[column]) + (column > 0 ? 2 : 0), ' ');
      text += row[column];
    }
    text += '\n';
  }
  return text;
}

}  // namespace tilemeans::cli
