#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/steps/steps.hpp"

namespace tilemeans::detail {

cudaError_t launch_step(const Step& step, cudaStream_t stream);

/// Launches each step's kernel with no items, which shows that it loads and runs.
cudaError_t launch_every_step_empty(cudaStream_t stream);

}  // namespace tilemeans::detail
