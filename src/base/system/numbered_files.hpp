#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tilemeans::detail {

/// Throws `IoError`.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);

/// Names that sort by age, such as "checkpoint-000012.safetensors".
struct NumberedFiles {
  std::string_view prefix;
  std::string_view suffix;
  std::int64_t first_number = 0;

  /// Newest first. Only names that `next_in` would have given count.
  std::vector<std::filesystem::path> list(const std::filesystem::path& folder) const;
  /// The name after the highest in `folder`.
  std::filesystem::path next_in(const std::filesystem::path& folder) const;

 private:
  std::string name(std::int64_t number) const;
  std::vector<std::int64_t> numbers_in(const std::filesystem::path& folder) const;
};

}  // namespace tilemeans::detail
