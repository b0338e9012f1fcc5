#include "src/base/system/numbered_files.hpp"

#include <algorithm>
#include <functional>

#include "src/base/system/descriptor.hpp"
#include "src/base/system/kernel_text.hpp"

namespace tilemeans::detail {

namespace fs = std::filesystem;

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    files.push_back(entry->path());
  }
  if (error) throw_io_error("cannot list '" + folder.string() + "'", "readdir", error.value());
  return files;
}

std::vector<fs::path> NumberedFiles::list(const fs::path& folder) const {
  std::vector<fs::path> files;
  for (const std::int64_t number : numbers_in(folder)) files.push_back(folder / name(number));
  return files;
}

fs::path NumberedFiles::next_in(const fs::path& folder) const {
  const std::vector<std::int64_t> numbers = numbers_in(folder);
  return folder / name(numbers.empty() ? first_number : numbers.front() + 1);
}

std::string NumberedFiles::name(std::int64_t number) const {
  std::string digits = std::to_string(number);
  if (digits.size() < 6) digits.insert(0, 6 - digits.size(), '0');
  return std::string(prefix) + digits + std::string(suffix);
}

std::vector<std::int64_t> NumberedFiles::numbers_in(const fs::path& folder) const {
  std::vector<std::int64_t> numbers;
  for (const fs::path& file : files_in(folder)) {
    const std::string found = file.filename();
    if (!found.starts_with(prefix)) continue;
    // With 18 digits at most, the next number cannot overflow.
    const std::int64_t number = leading_number(found.substr(prefix.size(), 18)).value_or(-1);
    if (number >= 0 && found == name(number)) numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

}  // namespace tilemeans::detail
