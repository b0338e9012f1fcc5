#pragma once

#include <memory>

#include "src/backend/cpu/plan/cpu_plan.hpp"
#include "src/backend/passes.hpp"

namespace tilemeans::detail {

/// The CPU back end, whose arrays are `HostArrays`.
std::unique_ptr<Passes> lay_out_on_cpu(const BackendContext& context, const Rows& rows,
                                       const Job& job, const CpuPlan& plan);

}  // namespace tilemeans::detail
