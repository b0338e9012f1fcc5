#pragma once

// Reading the small text files of /proc and /sys.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tilemeans::detail {

/// The start of a file, enough for any that we read; empty if it cannot be read.
std::string read_kernel_text(const std::string& file);

/// Removes from `text` what precedes the first `separator`, and that too, and returns the former.
std::string_view take_until(std::string_view& text, char separator) noexcept;

/// The integer that `text` starts with, after any blanks. Absent for "max".
std::optional<std::int64_t> leading_number(std::string_view text) noexcept;

/// The number on the line that starts with the word `key`, such as "VmRSS:" or "inactive_file".
/// One marked "kB" is given in bytes.
std::optional<std::int64_t> keyed_number(std::string_view text, std::string_view key) noexcept;

}  // namespace tilemeans::detail
