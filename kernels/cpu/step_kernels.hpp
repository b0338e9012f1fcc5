#pragma once

#include <cstdint>

#include "kernels/common/steps/steps.hpp"

namespace tilemeans::detail {

/// Runs items [first, end) of a step on this thread, with the best instruction set.
void run_step_items(const Step& step, std::int64_t first, std::int64_t end);

/// What `divider` gives for `first` and the sums whose limbs lie next to its own.
void divide_sums(const Divider& divider, LimbView first, std::int64_t count, double* rounded,
                 double* close);

}  // namespace tilemeans::detail
