// Launch limits, lazy module loading and injected faults.

#include <algorithm>

#include "tests/sim/runtime/state.hpp"
#include "tests/sim/runtime/threads.hpp"

namespace tilemeans::sim {
namespace {

constexpr int shared_memory_without_opt_in = 48 << 10;

/// Loads `kernel` at its first use, and gives `body` its limit on dynamic shared memory.
cudaError_t with_kernel(const void* kernel, const std::function<cudaError_t(int&)>& body) {
  return call(Needs::context, [&] {
    State& all = state();
    if (all.machine.compute_capability < std::min(all.machine.built_for, 75))
      return cudaErrorNoKernelImageForDevice;
    auto& loaded = all.devices[current_device()].loaded_kernels;
    if (!loaded.contains(kernel) && all.module_attempts++ < all.machine.module_load_failures) {
      return static_cast<cudaError_t>(all.machine.module_load_error);
    }
    return body(loaded.try_emplace(kernel, shared_memory_without_opt_in).first->second);
  });
}

bool within_limits(dim3 grid, dim3 block) {
  return std::min({grid.x, grid.y, grid.z, block.x, block.y, block.z}) > 0 && grid.x <= INT32_MAX &&
         grid.y <= 65535 && grid.z <= 65535 && block.z <= 64 &&
         std::uint64_t{block.x} * block.y <= 1024 / block.z;
}

}  // namespace

cudaError_t launch_algorithm(cudaStream_t stream, std::function<void()> work) {
  return call(Needs::context, [&] {
    const auto queue = queue_of(stream);
    if (!queue) return cudaErrorInvalidResourceHandle;
    if (queue->device != current_device()) {
      return reject("launching into another device's stream", cudaErrorInvalidResourceHandle);
    }
    State& all = state();
    const std::int64_t ordinal = ++all.counters.launches;
    move_neighbour(ordinal, 0);
    if (ordinal == all.machine.fail_launch) return cudaErrorMemoryAllocation;
    if (ordinal == all.machine.fault_at_launch) {
      work = [&all, device = queue->device] {
        all.devices[device].fault = static_cast<cudaError_t>(all.machine.fault_error);
      };
    }
    enqueue(*queue, [&all, device = queue->device, run = std::move(work)] {
      const auto cost = [&] {
        return all.machine.seconds_for != nullptr ? all.machine.seconds_for(all.counters) : 0;
      };
      const double before = cost();
      count_pinned_traffic(run);
      all.devices[device].seconds += all.machine.seconds_per_launch + (cost() - before);
    });
    return cudaSuccess;
  });
}

cudaError_t launch_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                          std::function<void()> thread) {
  return with_kernel(kernel, [&](int shared_limit) {
    if (!within_limits(config.gridDim, config.blockDim)) {
      return reject("the grid or block is empty or too large", cudaErrorInvalidConfiguration);
    }
    if (config.dynamicSmemBytes > static_cast<std::size_t>(shared_limit)) {
      return reject("more dynamic shared memory than the kernel has opted in to");
    }
    const cudaError_t status = launch_algorithm(
        config.stream, [config, ordinal = state().counters.launches, body = std::move(thread)] {
          run_grid(config, body, state().machine.thread_order, ordinal);
        });
    if (status == cudaSuccess) state().launched_kernels.insert(kernel);
    return status;
  });
}

}  // namespace tilemeans::sim

using namespace tilemeans::sim;

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return with_kernel(kernel, [&](int shared_limit) {
    const int capability = state().machine.compute_capability;
    *attributes = {1024, shared_limit, std::min(capability, state().machine.built_for), capability};
    return cudaSuccess;
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return with_kernel(kernel, [&](int& shared_limit) {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
    if (value < 0 || value > shared_memory_limit()) {
      return reject("opting in to more shared memory than the device has");
    }
    shared_limit = value;
    return cudaSuccess;
  });
}
