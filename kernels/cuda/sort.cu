// CUB's radix sort, alone in its file because it is slow to compile.

#include <cuda_runtime.h>

#include <cstddef>
#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/kernels.hpp"

namespace tilemeans::detail {

cudaError_t sort_by_key(const KeySort& task, cudaStream_t stream) {
  cudaGetLastError();  // CUB would report an earlier call's error as its own.
  cub::DoubleBuffer<std::uint32_t> keys(task.keys, task.spare_keys);
  cub::DoubleBuffer<std::int32_t> values(task.values, task.spare_values);
  std::size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, task.count, 0, 32, stream);
  };
  if (const cudaError_t status = sort(nullptr); status != cudaSuccess) return status;
  if (bytes > static_cast<std::size_t>(task.scratch_bytes)) return cudaSuccess;
  if (const cudaError_t status = sort(task.scratch); status != cudaSuccess) return status;
  if (values.Current() == task.values) return cudaSuccess;
  return cudaMemcpyAsync(task.values, values.Current(),
                         static_cast<std::size_t>(task.count) * sizeof(std::int32_t),
                         cudaMemcpyDeviceToDevice, stream);
}

}  // namespace tilemeans::detail
