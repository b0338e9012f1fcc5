#pragma once

#include <cstdint>

#include "kernels/common/steps/steps.hpp"

namespace tilemeans::detail {

/// Runs items [first, end) of a step on this thread, with the best instruction set.
void run_step_items(const Step& step, std::int64_t first, std::int64_t end);

}  // namespace tilemeans::detail
