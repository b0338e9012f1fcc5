// CUB's radix sort, alone in its file because it is slow to compile.

#include <cuda_runtime.h>

#include <cstddef>
#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/kernels.hpp"

namespace tilemeans::detail {

cudaError_t sort_by_key(const SortBuffers& buffers, std::int32_t* values, std::int32_t count,
                        int key_bits, cudaStream_t stream) {
  cudaGetLastError();  // CUB would report an earlier call's error as its own.
  cub::DoubleBuffer<std::uint64_t> keys(buffers.keys[0], buffers.keys[1]);
  cub::DoubleBuffer<std::int32_t> sorted(values, buffers.values[1]);
  // CUB refuses scratch that is too small.
  auto bytes = static_cast<std::size_t>(buffers.scratch_bytes);
  const cudaError_t status = cub::DeviceRadixSort::SortPairs(buffers.scratch, bytes, keys, sorted,
                                                             count, 0, key_bits, stream);
  if (status != cudaSuccess || sorted.Current() == values) return status;
  return cudaMemcpyAsync(values, sorted.Current(),
                         static_cast<std::size_t>(count) * sizeof(std::int32_t),
                         cudaMemcpyDeviceToDevice, stream);
}

}  // namespace tilemeans::detail
