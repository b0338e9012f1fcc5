#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "src/io/csv/records.hpp"
#include "src/io/csv/sniffer.hpp"

namespace tilemeans::io::detail {

enum class CellKind { missing, number, text };

/// A field is a number if it is one under either decimal mark.
CellKind kind_of(std::string_view field);

struct SurveyedRow {
  Record record{};
  std::int64_t width = 0;
  std::int64_t numbers = 0;
  std::int64_t texts = 0;
  std::int64_t number_bytes = 0;
};

/// A sample's first records as one dialect sees them, without blank ones and comments.
struct Survey {
  Survey(const Sample& sample, Dialect dialect, std::size_t most_rows);

  std::vector<SurveyedRow> rows;
  std::int64_t width = 0;  ///< The commonest among the rows that hold numbers.
};

}  // namespace tilemeans::io::detail
