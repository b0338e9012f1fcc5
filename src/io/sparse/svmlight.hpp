#pragma once

#include <string>
#include <string_view>

#include "src/io/sparse/collector.hpp"

namespace tilemeans::io::detail {

bool is_svmlight_extension(std::string_view extension);

/// As "1 3:0.5 7:2": perhaps a label, and then rising indices with their values.
bool is_svmlight_line(std::string_view line);

/// Whether the first line that has more than a label is such a one. `start` may end within a line.
bool starts_as_svmlight(std::string_view start);

void read_svmlight(ByteStream& stream, const std::string& name, SparseCollector& rows);

}  // namespace tilemeans::io::detail
