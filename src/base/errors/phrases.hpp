#pragma once

#include <cstddef>
#include <string_view>

namespace tilemeans::detail {

/// Where the first occurrence of `phrase` in `text` ends, or npos. The phrase is in lower case and
/// matches whole words in any spelling: "out of memory" finds OUT_OF_MEMORY and OutOfMemoryError,
/// but "oom" does not find "room". It allocates nothing, since memory may just have run out.
std::size_t find_phrase(std::string_view text, std::string_view phrase) noexcept;

/// Whether `text` has any of `phrases`, which are separated by '|'.
bool has_phrase(std::string_view text, std::string_view phrases) noexcept;

}  // namespace tilemeans::detail
