#pragma once

#include <string>

#include "src/backend/cuda/session.hpp"

namespace tilemeans::detail {

/// Runs a small search with a known answer through `method`, in the session's memory. Returns what
/// was wrong with the result, or nothing if it was right.
std::string probe(GpuMethod method, std::int64_t job_features, Session& session);

}  // namespace tilemeans::detail
