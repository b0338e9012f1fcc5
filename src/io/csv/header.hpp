#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/io/csv/survey.hpp"

namespace tilemeans::io::detail {

/// Where a table starts, below any titles.
struct TableTop {
  std::vector<std::string_view> names{};  ///< Fields, one per column; empty if there is no header.
  std::size_t first_row = 0;              ///< Of data, in the survey.
  std::int64_t title_rows = 0;
  std::vector<std::string> warnings{};
};

/// Throws `BadInput` where it cannot tell names from data.
TableTop find_top(const Sample& sample, const Survey& survey, Dialect dialect,
                  const CsvOptions& options, const std::string& name);

}  // namespace tilemeans::io::detail
