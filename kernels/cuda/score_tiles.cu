// Reduces a tile of cuBLAS products, still in the L2 cache, to each row's leaders.

#include <cub/warp/warp_reduce.cuh>

#include "kernels/cuda/launch.cuh"

namespace tilemeans::detail {
namespace {

/// Eight threads read one 128-byte line of a row together.
constexpr int row_lanes = 8;
constexpr int rows_per_block = block_threads / row_lanes;

struct MergeLeaders {
  __device__ Leaders operator()(const Leaders& a, const Leaders& b) const {
    return {fminf(a.best, b.best), fminf(fmaxf(a.best, b.best), fminf(a.runner_up, b.runner_up)),
            b.best < a.best ? b.position : a.position};
  }
};

__global__ void reduce_kernel(ScoreTile tile) {
  using RowReduce = cub::WarpReduce<Leaders, row_lanes>;
  __shared__ RowReduce::TempStorage storage[rows_per_block];
  const std::int64_t row = grid_thread() / row_lanes;
  const int lane = static_cast<int>(threadIdx.x % row_lanes);
  const MergeLeaders merge;

  Leaders leaders{INFINITY, INFINITY, tile.first_position};
  for (int column = 4 * lane; row < tile.rows && column < tile.columns; column += 4 * row_lanes) {
    const int position = tile.first_position + column;
    const float4 product =
        *reinterpret_cast<const float4*>(tile.products + row * tile.columns + column);
    const float4 bias = *reinterpret_cast<const float4*>(tile.biases + position);
    leaders = merge(leaders, {product.x + bias.x, INFINITY, position});
    leaders = merge(leaders, {product.y + bias.y, INFINITY, position + 1});
    leaders = merge(leaders, {product.z + bias.z, INFINITY, position + 2});
    leaders = merge(leaders, {product.w + bias.w, INFINITY, position + 3});
  }
  leaders = RowReduce(storage[threadIdx.x / row_lanes]).Reduce(leaders, merge);
  if (lane != 0 || row >= tile.rows) return;
  Leaders& kept = tile.leaders[tile.list != nullptr ? tile.list[row] : row];
  kept = tile.carries ? merge(kept, leaders) : leaders;
}

}  // namespace

cudaError_t reduce_score_tile(const ScoreTile& tile, cudaStream_t stream) {
  return launch(reduce_kernel, blocks_for(tile.rows, rows_per_block), block_threads, stream, tile);
}

}  // namespace tilemeans::detail
