#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "kernels/common/canonical.hpp"
#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/ledger.cuh"

namespace tilemeans::detail {

inline constexpr int block_threads = 256;
inline constexpr unsigned whole_warp = 0xffffffffU;

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, int threads, cudaStream_t stream,
                   const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(static_cast<unsigned>(threads));
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/// Calls launch_from(first row) for each launch's share of the rows, until one fails.
template <class LaunchFrom>
cudaError_t for_each_slice(std::int32_t rows, const LaunchLimits& limits, LaunchFrom launch_from) {
  cudaError_t status = cudaSuccess;
  for (std::int32_t first = 0; first < rows && status == cudaSuccess; first += limits.rows)
    status = launch_from(first);
  return status;
}

inline dim3 blocks_for(std::int64_t items, std::int64_t items_per_block = block_threads) {
  return {static_cast<unsigned>(ceil_div(items, items_per_block))};
}

/// For a kernel that strides over its items, several to a thread.
inline dim3 striding_blocks(std::int64_t items) {
  const std::int64_t most = std::int64_t{block_threads} << 23;
  return blocks_for(items < most ? items : most, std::int64_t{8} * block_threads);
}

__device__ inline std::int64_t grid_thread() {
  return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ inline std::int64_t grid_threads() { return std::int64_t{gridDim.x} * blockDim.x; }

/// By all of a block's threads together, which get the same answer.
__device__ inline bool is_abandoned(const LaunchLimits& limits) {
  return __syncthreads_or(*static_cast<const volatile std::int32_t*>(limits.abandoned)) != 0;
}

template <class Row>
__device__ const Row* row_at(const DeviceRows& rows, std::int64_t row) {
  return static_cast<const Row*>(rows.values) + row * rows.features;
}

/// For kernels that read too little for the type to be worth a template.
__device__ inline double value_at(const DeviceRows& rows, std::int64_t row, std::int64_t feature) {
  return rows.is_double ? row_at<double>(rows, row)[feature] : row_at<float>(rows, row)[feature];
}

/// The canonical distance, by one thread.
__device__ inline double distance_to(const DeviceRows& rows, std::int64_t row,
                                     const double* centroid) {
  return rows.is_double ? canonical_distance(row_at<double>(rows, row), centroid, rows.features)
                        : canonical_distance(row_at<float>(rows, row), centroid, rows.features);
}

/// Half a warp has one thread for each lane of the canonical distance.
__device__ inline int half_warp_lane() { return static_cast<int>(threadIdx.x % canonical_lanes); }

__device__ inline unsigned half_warp_mask() { return 0xffffU << (threadIdx.x & 16U); }

/// Adds the lanes in the canonical order. Addition commutes, so all of them get the same bits.
__device__ inline double add_canonical_lanes(double lane_sum) {
  for (int apart = canonical_lanes / 2; apart > 0; apart /= 2) {
    lane_sum += __shfl_xor_sync(half_warp_mask(), lane_sum, apart);
  }
  return lane_sum;
}

/// The canonical distance, by half a warp together.
template <class Row>
__device__ double half_warp_distance(const Row* row, const double* centroid,
                                     std::int64_t features) {
  double sum = 0;
  for (std::int64_t feature = half_warp_lane(); feature < features; feature += canonical_lanes) {
    const double difference = static_cast<double>(row[feature]) - centroid[feature];
    sum += difference * difference;
  }
  return add_canonical_lanes(sum);
}

}  // namespace tilemeans::detail
