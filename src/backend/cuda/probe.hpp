#pragma once

#include <string>

#include "src/backend/cuda/session.hpp"

namespace tilemeans::detail {

/// Runs a probe in the session's memory, unless this process has already seen its kernels pass on
/// that card. Returns what was wrong with their answers, or nothing.
std::string run_probe(const Probe& probe, Session& session, const std::string& card);

}  // namespace tilemeans::detail
