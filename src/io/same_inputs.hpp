#pragma once

#include <filesystem>
#include <vector>

#include <tilemeans/io/dataset.hpp>

#include "src/base/team.hpp"

namespace tilemeans::io::detail {

/// Collective. Each rank works out its own part of the inputs, so this throws unless they are
/// regular files, of the same names and sizes as rank 0's, to be read with the same options.
void check_same_inputs(const std::vector<std::filesystem::path>& inputs, const ReadOptions& options,
                       tilemeans::detail::Team& team);

}  // namespace tilemeans::io::detail
