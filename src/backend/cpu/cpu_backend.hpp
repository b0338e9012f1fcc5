#pragma once

#include <memory>

#include "src/backend/backend.hpp"
#include "src/backend/cpu/plan/cpu_plan.hpp"

namespace tilemeans::detail {

std::unique_ptr<Backend> start_cpu(const BackendContext& context, const Job& job,
                                   const CpuPlan& plan);

}  // namespace tilemeans::detail
