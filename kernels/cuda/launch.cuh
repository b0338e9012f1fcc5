#pragma once

#include <cuda_fp16.h>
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

/// A stored float16, which widens like the other types.
struct StoredHalf {
  __half value;

  __device__ explicit operator float() const { return __half2float(value); }
  __device__ explicit operator double() const { return __half2float(value); }
};

struct StoredBFloat16 {
  std::uint16_t bits;

  __device__ explicit operator float() const { return __uint_as_float(std::uint32_t{bits} << 16); }
  __device__ explicit operator double() const { return static_cast<float>(*this); }
};

/// Calls visit(the values, as a pointer to their type). Call it outside of hot loops.
template <class Visit>
__device__ __forceinline__ auto with_values(const void* values, DataType type, Visit visit) {
  switch (type) {
    case DataType::float32: return visit(static_cast<const float*>(values));
    case DataType::float16: return visit(static_cast<const StoredHalf*>(values));
    case DataType::bfloat16: return visit(static_cast<const StoredBFloat16*>(values));
    case DataType::int8: return visit(static_cast<const std::int8_t*>(values));
    case DataType::uint8: return visit(static_cast<const std::uint8_t*>(values));
    case DataType::float64: break;
  }
  return visit(static_cast<const double*>(values));
}

template <class Visit>
__device__ __forceinline__ auto with_row(const DeviceRows& rows, std::int64_t row, Visit visit) {
  return with_values(rows.values, rows.type,
                     [&](const auto* values) { return visit(values + row * rows.features); });
}

/// For kernels that do much else with each value that they read.
template <class Real = double>
__device__ __forceinline__ Real value_at(const DeviceRows& rows, std::int64_t row,
                                         std::int64_t feature) {
  return with_values(rows.values, rows.type, [index = row * rows.features + feature](auto values) {
    return static_cast<Real>(values[index]);
  });
}

/// The canonical distance, by one thread.
__device__ inline double distance_to(const DeviceRows& rows, std::int64_t row,
                                     const double* centroid) {
  return canonical_sum_of_squares(
      rows.features, [&](std::int64_t f) { return value_at(rows, row, f) - centroid[f]; });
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

__device__ inline double half_warp_distance(const DeviceRows& rows, std::int64_t row,
                                            const double* centroid) {
  return with_row(rows, row, [&](const auto* values) {
    return half_warp_distance(values, centroid, rows.features);
  });
}

/// A grid that fills the card, for a kernel that strides over up to so many items.
inline dim3 filling_blocks(std::int64_t items, std::int64_t items_per_block, int multiprocessors) {
  return blocks_for(lesser(items, items_per_block * 8 * multiprocessors), items_per_block);
}

}  // namespace tilemeans::detail
