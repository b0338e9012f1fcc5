#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace tilemeans::io::detail {

/// Reads what `parse_cell` cannot read at once.
std::optional<double> parse_unusual_cell(std::string_view text, char decimal);

/// The value of a cell: NaN if it is missing, and nothing if it is text. Booleans are 0 and 1.
/// Thousands separators are taken only in the places where they belong.
inline std::optional<double> parse_cell(std::string_view text, char decimal) {
  if (decimal == '.') {
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc{} && end == text.data() + text.size()) return value;
  }
  return parse_unusual_cell(text, decimal);
}

/// Whether the cell is a number, and another one with the other decimal mark, as 1,234 is.
bool is_ambiguous(std::string_view text);

/// The unit or currency sign of a cell such as "12 kg" or "$5"; empty for any other cell.
std::string_view unit_of(std::string_view text);

}  // namespace tilemeans::io::detail
