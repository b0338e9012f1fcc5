#pragma once

#include <memory>

#include "src/backend/backend.hpp"
#include "src/backend/cuda/session.hpp"

namespace tilemeans::detail {

/// The session's GPU is the current one, and its memory has the plan's size.
std::unique_ptr<Backend> make_cuda_backend(const BackendContext& context, const Job& job,
                                           const GpuPlan& plan, std::unique_ptr<Session> session);

}  // namespace tilemeans::detail
