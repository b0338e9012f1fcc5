#pragma once

// Numbers, names and tables as people read them.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilemeans::cli {

/// "1,234,567".
std::string grouped(std::int64_t count);

/// "1 row", "1,200 rows".
std::string counted(std::int64_t count, std::string_view noun);

/// "512 B", "1.5 MiB".
std::string byte_size(std::int64_t bytes);

/// "0.03 s", "12 s", "3 min 20 s", "2 h 05 min".
std::string duration(double seconds);

/// At least `digits` significant digits, with an exponent only at extreme sizes; "-" for a NaN.
std::string number(double value, int digits = 6);

/// With `decimals` digits after the point.
std::string fixed(double value, int decimals);

/// With as many decimals each as tell them apart.
std::vector<std::string> aligned_numbers(const std::vector<double>& values);

/// "a, b, c", ending in "and 9 more" beyond about `width` characters.
std::string listed(const std::vector<std::string>& items, std::size_t width = 70);

/// Replaces control characters, with which text from a file could steer the terminal.
std::string printable(std::string_view text);

/// The characters in UTF-8 text.
std::size_t width_of(std::string_view text);

/// Right-aligned columns, two spaces apart.
std::string table(const std::vector<std::vector<std::string>>& rows);

}  // namespace tilemeans::cli
