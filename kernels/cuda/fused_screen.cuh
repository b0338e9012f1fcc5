#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/screen.cuh"

namespace tilemeans::detail {

/// Queues the screen as one kernel that never writes a score to memory. Needs sm_80 or later.
cudaError_t launch_fused_screen(const ScreenTask& task, cudaStream_t stream);

}  // namespace tilemeans::detail
