#pragma once

#include <string>

#include "arguments.hpp"

namespace tilemeans::cli {

/// The rules that span several flags. Throws `InvalidArgument`.
void check_combination(const Arguments& parsed, const std::string& command_name);

}  // namespace tilemeans::cli
