#pragma once

#include <memory>

#include "src/backend/cuda/gpu.hpp"
#include "src/backend/cuda/session.hpp"

namespace tilemeans::detail {

/// The session's GPU is the current one, and its memory has the plan's size.
std::unique_ptr<GpuBatchLabeller> make_batch_labeller(const PlannedJob& planned,
                                                      std::unique_ptr<Session> session,
                                                      Centroids centroids, Scaling scaling,
                                                      HostMemory& host_memory);

}  // namespace tilemeans::detail
