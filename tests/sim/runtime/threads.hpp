#pragma once

// Runs a kernel's threads, one at a time, on the calling host thread.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tests/sim/control.hpp"

namespace tilemeans::sim {

/// `launch` decides which order `ThreadOrder::alternating` begins with.
void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& body,
              ThreadOrder order, std::int64_t launch);

/// A thread's asynchronous copies that it has not yet waited for.
struct PendingCopies {
  struct Copy {
    unsigned char* to;
    const void* from;
    int group;
  };

  std::vector<Copy> copies;
  int committed_groups = 0;
};

/// These two are of the running thread.
PendingCopies& pending_copies();
std::span<unsigned char> block_shared_memory();

}  // namespace tilemeans::sim
