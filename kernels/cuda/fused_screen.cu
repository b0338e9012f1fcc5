// The screen of screen.cuh, with scores that never leave registers.
//
// A block takes some rows of one segment's list through all of that segment's positions, a tile at
// a time. Operands arrive in chunks of 32 features through a four-stage cp.async pipeline that runs
// on across tiles. Each warp holds 64 x 64 scores, started from the biases, and each thread folds
// its share into a best and a runner-up for each of 8 rows. Threads compare notes once, at the end.
//
// Per 16 features a warp issues 32 mma and 8 ldmatrix; per score, a thread issues 4 instructions.
// L2 supplies one byte per 256 operations with up to 128 features, and per 64 with more. Two blocks
// share a multiprocessor, so that one can multiply while the other folds or waits.

#include "kernels/cuda/fused_screen.cuh"

#include <cmath>
#include <type_traits>

#include "kernels/common/portable.hpp"
#include "kernels/cuda/ledger.cuh"
#include "kernels/cuda/ptx.cuh"

namespace tilemeans::detail {
namespace {

constexpr int block_threads = 128;
constexpr int stages = 4;
constexpr int chunk_features = screen_feature_multiple;
constexpr int line_bytes = chunk_features * 2;     // One row's or centroid's part of a chunk.
constexpr int lines_per_copy = block_threads / 4;  // A thread copies a quarter of a line.
constexpr int warp_rows = 64;
constexpr int warp_positions = screen_position_multiple;
constexpr int row_blocks = warp_rows / 16;
constexpr int position_blocks = warp_positions / 8;
constexpr int thread_rows = 2 * row_blocks;
constexpr unsigned index_mask = 2 * position_blocks - 1;
static_assert(index_mask < 1U << screen_spare_bits);

/// With at most `stages` chunks of features, a block's rows stay in shared memory and its four
/// warps are stacked. With more, rows come again for every tile, and a square tile moves the fewest
/// bytes.
template <bool RowsStay>
struct Shape {
  static constexpr int warps_across = RowsStay ? 1 : 2;
  static constexpr int rows = 4 / warps_across * warp_rows;
  static constexpr int positions = warps_across * warp_positions;

  // Shared memory: `stages` chunks of rows, as many of centroids, as many tiles of biases.
  static constexpr int row_stage_bytes = rows * line_bytes;
  static constexpr int centroid_stage_bytes = positions * line_bytes;
  static constexpr int bias_stage_bytes = positions * 4;
  static constexpr int centroids_start = stages * row_stage_bytes;
  static constexpr int biases_start = centroids_start + stages * centroid_stage_bytes;
  static constexpr int shared_bytes = biases_start + stages * bias_stage_bytes;
};

/// Where a 16-byte quarter of a line lies in its chunk. Quarters are permuted so that the same one
/// of eight consecutive lines, which is what ldmatrix reads at once, covers all banks.
__device__ __forceinline__ unsigned swizzled(unsigned line, unsigned quarter) {
  return line * line_bytes + (quarter ^ (line / 2 % 4)) * 16;
}

/// The rows of one block: entries [first, first + count) of its segment's list.
struct RowRange {
  const std::int32_t* list;
  int first;
  int count;

  /// Past the end the last row is repeated, so that copies need no condition.
  __device__ int row(int index) const {
    const int entry = first + min(index, count - 1);
    return list != nullptr ? list[entry] : entry;
  }
};

/// Brings in chunk after chunk, tile after tile, `stages - 1` steps ahead of their use.
template <bool RowsStay>
class Pipeline {
  using Tile = Shape<RowsStay>;
  static constexpr int row_copies = Tile::rows / lines_per_copy;

 public:
  __device__ Pipeline(const ScreenTask& task, Segment segment, RowRange range)
      : features_(task.padded_features),
        positions_left_(segment.count),
        shared_(shared_address(dynamic_shared_memory())),
        biases_(task.biases + segment.first) {
    const int line = static_cast<int>(threadIdx.x / 4);
    const int quarter = static_cast<int>(threadIdx.x % 4);
    own_quarter_ = shared_ + swizzled(line, quarter);
    centroids_ = task.centroids + std::int64_t{segment.first + line} * features_ + 8 * quarter;
#pragma unroll
    for (int i = 0; i < row_copies; ++i) {
      rows_[i] =
          task.rows + std::int64_t{range.row(line + i * lines_per_copy)} * features_ + 8 * quarter;
    }
    if constexpr (RowsStay) {
      for (int chunk = 0; chunk * chunk_features < features_; ++chunk) {
        copy_rows(chunk, chunk * chunk_features);
      }
    }
#pragma unroll
    for (int stage = 0; stage < stages - 1; ++stage) fill(stage);
  }

  /// Waits for the next chunk and returns its stage. The stage before it is refilled.
  __device__ __forceinline__ unsigned advance() {
    wait_for_copies<stages - 2>();
    __syncthreads();
    fill((step_ + stages - 1) % stages);
    return step_++ % stages;
  }

 private:
  __device__ __forceinline__ void copy_rows(unsigned stage, int feature) const {
#pragma unroll
    for (int i = 0; i < row_copies; ++i) {
      copy_16_async(own_quarter_ + stage * Tile::row_stage_bytes + i * lines_per_copy * line_bytes,
                    rows_[i] + feature);
    }
  }

  __device__ __forceinline__ void copy_centroids(unsigned stage) const {
    const unsigned to = own_quarter_ + Tile::centroids_start + stage * Tile::centroid_stage_bytes;
#pragma unroll
    for (int line = 0; line < Tile::positions; line += lines_per_copy) {
      if (line < warp_positions || line < positions_left_) {
        copy_16_async(to + line * line_bytes, centroids_ + (line * features_ + feature_));
      }
    }
    const int position = 4 * static_cast<int>(threadIdx.x);
    if (feature_ == 0 && position < min(positions_left_, Tile::positions)) {
      copy_16_async(shared_ + Tile::biases_start + stage * Tile::bias_stage_bytes + 4 * position,
                    biases_ + position);
    }
  }

  /// Commits a group even when nothing is left, which keeps the count that `advance` waits by.
  __device__ __forceinline__ void fill(unsigned stage) {
    if (positions_left_ > 0) {
      if constexpr (!RowsStay) copy_rows(stage, feature_);
      copy_centroids(stage);
      feature_ += chunk_features;
      if (feature_ == features_) {
        feature_ = 0;
        positions_left_ -= Tile::positions;
        centroids_ += Tile::positions * features_;
        biases_ += Tile::positions;
      }
    }
    commit_copies();
  }

  int features_;
  int positions_left_;
  int feature_ = 0;
  unsigned step_ = 0;
  unsigned shared_;
  unsigned own_quarter_;
  const float* biases_;
  const __half* centroids_;
  const __half* rows_[row_copies];
};

/// A thread's part of its warp's tile, in mma's layout: [i][j][2h + e] is the score of row
/// 16i + 8h + lane / 4 at position 8j + 2(lane % 4) + e.
using Scores = float[row_blocks][position_blocks][4];

/// Adds 16 features' products to the scores, or with `Start` to this lane's `biases`.
template <bool Start>
__device__ __forceinline__ void multiply(Scores& scores, unsigned rows, unsigned centroids,
                                         const float2* biases) {
  std::uint32_t a[row_blocks][4];
  std::uint32_t b[position_blocks / 2][4];
#pragma unroll
  for (int i = 0; i < row_blocks; ++i) load_matrices(a[i], rows + i * 16 * line_bytes);
#pragma unroll
  for (int j = 0; j < position_blocks / 2; ++j)
    load_matrices(b[j], centroids + j * 16 * line_bytes);
#pragma unroll
  for (int j = 0; j < position_blocks; ++j) {
    const float2 bias = Start ? biases[4 * j] : float2{};
#pragma unroll
    for (int i = 0; i < row_blocks; ++i) {
      if constexpr (Start) {
#pragma unroll
        for (int e = 0; e < 4; ++e) scores[i][j][e] = e % 2 == 0 ? bias.x : bias.y;
      }
      multiply_add_16x8x16(scores[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
    }
  }
}

/// A score's low bits are replaced by its index among the thread's 16 of that row and tile, so a
/// plain minimum carries its place along, and `position` need only follow the tile.
__device__ __forceinline__ void fold(Leaders (&leaders)[thread_rows], const Scores& scores,
                                     int lane_position) {
#pragma unroll
  for (int row = 0; row < thread_rows; ++row) {
    Leaders& top = leaders[row];
    const float best_before = top.best;
#pragma unroll
    for (unsigned index = 0; index <= index_mask; ++index) {
      const float score = scores[row / 2][index / 2][row % 2 * 2 + index % 2];
      const float marked = __uint_as_float(replace_bits(__float_as_uint(score), index_mask, index));
      top.runner_up = fminf(top.runner_up, fmaxf(top.best, marked));
      top.best = fminf(top.best, marked);
    }
    if (top.best != best_before) top.position = lane_position;
  }
}

/// Joins the findings of the threads that share a row, through the drained pipeline's memory.
template <class Tile>
__device__ __forceinline__ void write_leaders(const Leaders (&leaders)[thread_rows], int first_row,
                                              int sharer, RowRange range, Leaders* out) {
  constexpr int pitch = Tile::rows + 8;  // Free of bank conflicts both ways.
  auto* found = reinterpret_cast<Leaders*>(dynamic_shared_memory());
  __syncthreads();
#pragma unroll
  for (int row = 0; row < thread_rows; ++row) {
    Leaders top = leaders[row];
    const int index = static_cast<int>(__float_as_uint(top.best) & index_mask);
    top.position += index / 2 * 8 + index % 2;
    found[sharer * pitch + first_row + 8 * row] = top;
  }
  __syncthreads();
  for (int row = static_cast<int>(threadIdx.x); row < range.count; row += block_threads) {
    Leaders top = found[row];
#pragma unroll
    for (int other = 1; other < 4 * Tile::warps_across; ++other) {
      const Leaders rival = found[other * pitch + row];
      top.runner_up = fminf(fminf(top.runner_up, rival.runner_up), fmaxf(top.best, rival.best));
      if (rival.best < top.best) top.position = rival.position;
      top.best = fminf(top.best, rival.best);
    }
    out[range.row(row)] = top;
  }
}

template <bool RowsStay>
__device__ __forceinline__ void screen_rows(const ScreenTask& task, Segment segment,
                                            RowRange range) {
  using Tile = Shape<RowsStay>;
  if (threadIdx.x == 0) note_pairs(PairPrecision::half, std::int64_t{range.count} * segment.count);
  Pipeline<RowsStay> pipeline(task, segment, range);

  const int lane = static_cast<int>(threadIdx.x % 32);
  const int warp = static_cast<int>(threadIdx.x / 32);
  const int first_row = warp / Tile::warps_across * warp_rows;
  const int first_position = warp % Tile::warps_across * warp_positions;
  // The lines that this lane names to ldmatrix, for a chunk's first 16 features. For the other 16
  // the swizzle flips one bit.
  const unsigned shared = shared_address(dynamic_shared_memory());
  const unsigned row_line = shared + swizzled(first_row + lane % 16, lane / 16);
  const unsigned centroid_line = shared + Tile::centroids_start +
                                 swizzled(first_position + lane / 16 * 8 + lane % 8, lane / 8 % 2);
  const auto* biases =
      reinterpret_cast<const float2*>(dynamic_shared_memory() + Tile::biases_start) +
      first_position / 2 + lane % 4;

  Leaders leaders[thread_rows];
#pragma unroll
  for (Leaders& top : leaders) top = {INFINITY, INFINITY, 0};

  const int chunks = task.padded_features / chunk_features;
  for (int tile = 0; tile < segment.count; tile += Tile::positions) {
    // A warp past the last row or position only helps with the copies.
    const bool busy = first_row < range.count && tile + first_position < segment.count;
    Scores scores;
    const auto multiply_chunk = [&](int chunk, auto is_first) {
      const unsigned stage = pipeline.advance();
      if (!busy) return;
      const unsigned rows = row_line + (RowsStay ? chunk : stage) * Tile::row_stage_bytes;
      const unsigned centroids = centroid_line + stage * Tile::centroid_stage_bytes;
      multiply<decltype(is_first)::value>(scores, rows, centroids,
                                          biases + stage * Tile::positions / 2);
      multiply<false>(scores, rows ^ 32, centroids ^ 32, nullptr);
    };
    multiply_chunk(0, std::true_type{});
#pragma unroll 1
    for (int chunk = 1; chunk < chunks; ++chunk) multiply_chunk(chunk, std::false_type{});
    if (busy) fold(leaders, scores, segment.first + tile + first_position + lane % 4 * 2);
  }
  write_leaders<Tile>(leaders, first_row + lane / 4, warp % Tile::warps_across * 4 + lane % 4,
                      range, task.leaders + std::int64_t{segment.group} * task.work.row_count);
}

/// An item is a tile of rows and a segment. Only the device knows how many the lists hold, so for
/// those the grid fills the card, and strides over them.
template <bool RowsStay>
__global__ void __launch_bounds__(block_threads, 2) fused_screen_kernel(ScreenTask task) {
  using Tile = Shape<RowsStay>;
  const SegmentWork& work = task.work;
  const bool listed = work.lists != nullptr;
  // Without lists, neighbouring blocks take the same rows to different segments, so L2 has them.
  int index = listed ? 0 : static_cast<int>(blockIdx.x) % work.segment_count;
  int tile = static_cast<int>(blockIdx.x) / (listed ? 1 : work.segment_count);
  bool idle = true;
  while (index < work.segment_count) {
    const int rows = listed ? work.list_sizes[index] : work.row_count;
    const Segment segment = work.segments[index];
    if (const int tiles = segment.count > 0 ? ceil_div(rows, Tile::rows) : 0; tile >= tiles) {
      if (!listed) break;
      tile -= tiles;
      ++index;
      continue;
    }
    screen_rows<RowsStay>(task, segment,
                          {listed ? work.lists + std::int64_t{index} * work.row_count : nullptr,
                           tile * Tile::rows, min(rows - tile * Tile::rows, Tile::rows)});
    idle = false;
    tile += static_cast<int>(gridDim.x);
    __syncthreads();  // The next item's copies overwrite the leaders.
  }
  if (idle) note_idle_block();
}

template <bool RowsStay>
cudaError_t launch(const ScreenTask& task, cudaStream_t stream) {
  using Tile = Shape<RowsStay>;
  // Code built for an older card also loads on a newer one, where it would trap.
  cudaFuncAttributes built{};
  cudaError_t status = cudaFuncGetAttributes(&built, fused_screen_kernel<RowsStay>);
  if (status != cudaSuccess) return status;
  if (built.ptxVersion < 80) return cudaErrorInvalidDeviceFunction;
  status = cudaFuncSetAttribute(fused_screen_kernel<RowsStay>,
                                cudaFuncAttributeMaxDynamicSharedMemorySize, Tile::shared_bytes);
  if (status != cudaSuccess) return status;
  cudaLaunchConfig_t config{};
  const int most_items = ceil_div(task.work.row_count, Tile::rows) * task.work.segment_count;
  config.gridDim =
      task.work.lists != nullptr ? lesser(most_items, 2 * task.multiprocessors) : most_items;
  config.blockDim = block_threads;
  config.dynamicSmemBytes = Tile::shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, fused_screen_kernel<RowsStay>, task);
}

}  // namespace

cudaError_t launch_fused_screen(const ScreenTask& task, cudaStream_t stream) {
  static_assert(most_resident_features == stages * chunk_features);
  return task.padded_features <= most_resident_features ? launch<true>(task, stream)
                                                        : launch<false>(task, stream);
}

}  // namespace tilemeans::detail
