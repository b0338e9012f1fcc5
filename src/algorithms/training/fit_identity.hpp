#pragma once

// All that decides a fit's result, as named values.

#include <tilemeans/fit.hpp>

#include "src/model/checkpoint.hpp"
#include "src/runtime/call.hpp"

namespace tilemeans::detail {

/// What a checkpoint must match. It reads the rows once.
FitIdentity identify_fit(Call& call, const Options& options);

/// Throws `InvalidArgument`, naming what differs, unless all ranks were asked for the same fit.
void check_ranks_agree(Call& call, const Options& options);

}  // namespace tilemeans::detail
