#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <tilemeans/io/dataset.hpp>

#include "src/io/csv/records.hpp"
#include "src/io/schema.hpp"

namespace tilemeans::io::detail {

/// The start of a text file, in UTF-8 or Windows-1252.
struct Sample {
  std::string_view text{};
  bool whole = false;  ///< Whether it reaches the file's end.
  std::int64_t first_line = 1;
};

/// How a text file's table is written.
struct CsvTable {
  Schema schema{};
  Dialect dialect{};
  bool padded = false;  ///< Whether a space follows every delimiter.
  char decimal = '.';
  /// The marks that make a cell such as 1,234 an error, because the sample did not explain them.
  std::string_view doubtful_marks{};
  bool total_is_a_value = false;  ///< Whether rows that start with "Total" are ordinary here.
  std::size_t data_offset = 0;    ///< Within the sample.
  std::int64_t data_line = 1;

  /// Tells a comment from a row whose first cell starts with '#'. `fields` is scratch.
  bool is_comment(std::string_view record, std::vector<std::string_view>& fields) const;
};

/// The delimiter under which the sample's rows agree in width and hold the most numbers.
Dialect sniff_dialect(const Sample& sample, const CsvOptions& options, const std::string& name);

/// Throws `BadInput`, naming the flag that settles it, where the sample is ambiguous.
CsvTable sniff(Sample sample, const CsvOptions& given, const std::string& name);

}  // namespace tilemeans::io::detail
