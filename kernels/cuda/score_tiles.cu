// Reduces a tile of cuBLAS products, still in the L2 cache, to each row's findings.

#include <cub/warp/warp_reduce.cuh>

#include "kernels/cuda/findings.cuh"

namespace tilemeans::detail {
namespace {

/// Eight threads read one 128-byte line of a row together.
constexpr int row_lanes = 8;
constexpr int rows_per_block = block_threads / row_lanes;

/// The two lowest scores.
struct Leaders {
  ScoredPair best;
  float runner_up;  ///< It may equal the best.
};

struct MergeLeaders {
  __device__ Leaders operator()(const Leaders& a, const Leaders& b) const {
    return {b.best.score < a.best.score ? b.best : a.best,
            fminf(fmaxf(a.best.score, b.best.score), fminf(a.runner_up, b.runner_up))};
  }
};

template <class Score>
struct alignas(16) FourScores {
  Score values[4];
};

/// Calls visit(pair) for this thread's share of a row of the tile.
template <class Score, class Visit>
__device__ void for_own_pairs(const ScoreTile& tile, std::int64_t row, Visit visit) {
  using Four = FourScores<Score>;
  const Four* const products = static_cast<const Four*>(tile.products) + row * (tile.columns / 4);
  const Four* const biases = static_cast<const Four*>(tile.biases) + tile.first_position / 4;
  for (auto four = static_cast<int>(threadIdx.x % row_lanes); four < tile.columns / 4;
       four += row_lanes) {
    const Four product = products[four];
    const Four bias = biases[four];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      visit(ScoredPair{static_cast<float>(product.values[i] + bias.values[i]),
                       tile.first_position + 4 * four + i});
    }
  }
}

template <class Score>
__global__ void reduce_kernel(const ScoreTile tile, const Screening screening) {
  using RowReduce = cub::WarpReduce<Leaders, row_lanes>;
  __shared__ typename RowReduce::TempStorage storage[rows_per_block];
  const std::int64_t row = grid_thread() / row_lanes;
  const MergeLeaders merge;

  Leaders own{{INFINITY, tile.first_position}, INFINITY};
  if (row < tile.rows)
    for_own_pairs<Score>(tile, row, [&](ScoredPair pair) { own = merge(own, {pair, INFINITY}); });
  const Leaders all = RowReduce(storage[threadIdx.x / row_lanes]).Reduce(own, merge);
  if (row >= tile.rows) return;

  const RowFindings findings(screening,
                             tile.list != nullptr ? tile.list[row] : tile.first_row + row);
  float threshold = -INFINITY;
  if (threadIdx.x % row_lanes == 0) {
    threshold = findings.submit(all.best);
    if (all.runner_up > threshold || findings.has_overflowed()) {
      findings.pass_over({all.runner_up, tile.first_position});
      threshold = -INFINITY;
    }
  }
  const unsigned team = 0xffU << (threadIdx.x & 24U);
  threshold = __shfl_sync(team, threshold, 0, row_lanes);
  if (threshold == -INFINITY) return;

  // The best has rivals, so the row is read again.
  const int best = __shfl_sync(team, all.best.position, 0, row_lanes);
  float floor = INFINITY;
  for_own_pairs<Score>(tile, row, [&](ScoredPair pair) {
    if (pair.position == best) return;
    if (pair.score <= threshold && findings.add_rival(pair)) return;
    if (pair.score <= threshold) threshold = -INFINITY;
    floor = fminf(floor, pair.score);
  });
  findings.pass_over({floor, tile.first_position});
}

}  // namespace

cudaError_t reduce_score_tile(const ScoreTile& tile, const Screening& screening,
                              cudaStream_t stream) {
  return launch(tile.operand == Operand::byte ? reduce_kernel<int> : reduce_kernel<float>,
                blocks_for(tile.rows, rows_per_block), block_threads, stream, tile, screening);
}

}  // namespace tilemeans::detail
