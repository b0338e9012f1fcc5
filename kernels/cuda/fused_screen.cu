// The screen of screen.hpp, with scores that never leave the multiprocessor.
//
// A block takes some rows of one segment's list through a piece of that segment, a tile at a time.
// Each warp holds 64 x 64 scores, started from the biases. For each step of 32 bytes it issues 32
// mma and 8 ldmatrix. Halves and bytes lie alike in registers, so only the mma differs.

#include "kernels/cuda/pair_finder.cuh"

namespace tilemeans::detail {
namespace {

constexpr int line_bytes = FusedLayout::line_bytes;

/// Of a step's fragments, a[0] and a[1] have its first half, for rows 0 to 7 and 8 to 15.
__device__ __forceinline__ void multiply_add(float (&d)[4], const std::uint32_t (&a)[4],
                                             std::uint32_t b0, std::uint32_t b1) {
  if (is_built_for_sm_80()) return multiply_add_16x8x16(d, a, b0, b1);
  multiply_add_16x8x8(d, a[0], a[1], b0);
  multiply_add_16x8x8(d, a[2], a[3], b1);
}

__device__ __forceinline__ void multiply_add(int (&d)[4], const std::uint32_t (&a)[4],
                                             std::uint32_t b0, std::uint32_t b1) {
  if (is_built_for_sm_80()) return multiply_add_16x8x32(d, a, b0, b1);
  multiply_add_8x8x16(d[0], d[1], a[0], b0);
  multiply_add_8x8x16(d[2], d[3], a[1], b0);
  multiply_add_8x8x16(d[0], d[1], a[2], b1);
  multiply_add_8x8x16(d[2], d[3], a[3], b1);
}

/// Adds a step's products to the scores, or with `Start` to this lane's `biases`.
template <bool Start, class Score>
__device__ __forceinline__ void multiply(Scores<Score>& scores, unsigned rows, unsigned centroids,
                                         const TwoScores<Score>* biases = nullptr) {
  std::uint32_t a[row_blocks][4];
  std::uint32_t b[position_blocks / 2][4];
#pragma unroll
  for (int i = 0; i < row_blocks; ++i) load_matrices(a[i], rows + i * 16 * line_bytes);
#pragma unroll
  for (int j = 0; j < position_blocks / 2; ++j)
    load_matrices(b[j], centroids + j * 16 * line_bytes);
#pragma unroll
  for (int j = 0; j < position_blocks; ++j) {
    const TwoScores<Score> bias = Start ? biases[4 * j] : TwoScores<Score>{};
#pragma unroll
    for (int i = 0; i < row_blocks; ++i) {
      if constexpr (Start) {
#pragma unroll
        for (int e = 0; e < 4; ++e) scores[i][j][e] = bias.values[e % 2];
      }
      multiply_add(scores[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
    }
  }
}

template <class Score, bool RowsStay>
__device__ __forceinline__ void screen_piece(const FusedTask& task, const FusedLayout& layout,
                                             Segment piece, RowRange range, bool shares_rows) {
  using Tile = TileShape<RowsStay>;
  if (threadIdx.x == 0) {
    note_pairs(std::is_same_v<Score, int> ? PairPrecision::byte : PairPrecision::half,
               std::int64_t{range.count} * piece.count);
  }
  TilePipeline<RowsStay> pipeline(task, layout, piece, range);

  const int lane = static_cast<int>(threadIdx.x % 32);
  const int warp = static_cast<int>(threadIdx.x / 32);
  const int first_row = warp / Tile::warps_across * FusedLayout::warp_rows;
  const int first_position = warp % Tile::warps_across * screen_position_multiple;
  PairFinder<Score> finder(task.screening, layout, range, first_row, shares_rows);
  // The lines that this lane names to ldmatrix, for a chunk's first step. For the second the
  // swizzle flips one bit.
  const unsigned shared = shared_address(dynamic_shared_memory());
  const unsigned row_line = shared + swizzled(first_row + lane % 16, lane / 16);
  const unsigned centroid_line = shared + layout.centroids_start() +
                                 swizzled(first_position + lane / 16 * 8 + lane % 8, lane / 8 % 2);
  const auto* biases =
      reinterpret_cast<const TwoScores<Score>*>(dynamic_shared_memory() + layout.biases_start()) +
      first_position / 2 + lane % 4;

  for (int tile = 0; tile < piece.count; tile += Tile::positions) {
    // A warp past the last row or position only helps with the copies.
    const bool busy = first_row < range.count && tile + first_position < piece.count;
    Scores<Score> scores;
    const auto multiply_chunk = [&](int byte, auto is_first) {
      const unsigned stage = pipeline.advance();
      if (!busy) return;
      const unsigned rows =
          row_line + (RowsStay ? byte * Tile::rows : stage * Tile::row_chunk_bytes);
      const unsigned centroids = centroid_line + stage * Tile::centroid_chunk_bytes;
      multiply<decltype(is_first)::value>(scores, rows, centroids,
                                          biases + stage * Tile::positions / 2);
      if (byte + step_bytes < task.width) multiply<false>(scores, rows ^ 32, centroids ^ 32);
    };
    multiply_chunk(0, std::true_type{});
#pragma unroll 1
    for (int byte = line_bytes; byte < task.width; byte += line_bytes)
      multiply_chunk(byte, std::false_type{});
    if (busy) finder.fold(scores, piece.first + tile + first_position);
  }
  finder.finish(piece.first);
}

constexpr int shortest_piece = 256;

/// Segments are cut so that a few rows still fill the card, and so that its blocks end together.
/// Each piece starts with little knowledge of its rows, so the second aim stops at long pieces.
__device__ int piece_length(int positions, int row_tiles, int blocks) {
  const auto filling = [&](int items) { return ceil_div(positions, ceil_div(items, row_tiles)); };
  const int length = max(filling(4 * blocks), min(filling(blocks), 8 * shortest_piece));
  return round_up(max(length, shortest_piece), 128);
}

/// An item is a tile of rows and a piece of a segment. Only the device knows how many the lists
/// hold, so the grid strides over them. Those of one piece are adjacent, so L2 has its centroids,
/// and a row meets later pieces with a good upper bound.
template <class Score, bool RowsStay>
__global__ void __launch_bounds__(fused_threads, FusedRoom::blocks)
    fused_screen_kernel(const FusedTask task, const FusedLayout layout, int card_blocks) {
  using Tile = TileShape<RowsStay>;
  const SegmentWork& work = task.work;
  const auto rows_of = [&](int index) {
    return work.lists != nullptr ? work.list_sizes[index] : work.row_count;
  };
  int all_tiles = 0;
  for (int index = 0; index < work.segment_count; ++index)
    all_tiles += ceil_div(rows_of(index), Tile::rows);

  bool idle = true;
  auto item = static_cast<int>(blockIdx.x);
  for (int index = 0; all_tiles > 0 && index < work.segment_count;) {
    const Segment segment = work.segments[index];
    const int rows = rows_of(index);
    const int tiles = ceil_div(rows, Tile::rows);
    const int length = piece_length(segment.count, all_tiles, card_blocks);
    if (const int items = tiles * ceil_div(segment.count, length); item >= items) {
      item -= items;
      ++index;
      continue;
    }
    const int first_position = item / tiles * length;
    const int first_row = item % tiles * Tile::rows;
    screen_piece<Score, RowsStay>(
        task, layout,
        {segment.first + first_position, min(length, segment.count - first_position), 0},
        {work.lists != nullptr ? work.lists + std::int64_t{index} * work.row_count : nullptr,
         first_row, min(rows - first_row, Tile::rows)},
        !RowsStay || tiles < card_blocks);
    idle = false;
    item += static_cast<int>(gridDim.x);
    __syncthreads();  // Before the next item's copies.
  }
  if (idle) note_idle_block();
}

template <class Score>
cudaError_t launch_with(const FusedTask& task, int multiprocessors, int multiprocessor_bytes,
                        cudaStream_t stream) {
  // Code built for an older card also loads on a newer one.
  cudaFuncAttributes built{};
  cudaError_t status = cudaFuncGetAttributes(&built, fused_screen_kernel<Score, true>);
  if (status != cudaSuccess) return status;
  if (built.ptxVersion < 75) return cudaErrorInvalidDeviceFunction;
  const FusedRoom room{multiprocessor_bytes, built.ptxVersion >= 80};
  const FusedLayout layout = room.layout(task.width);
  const auto kernel =
      layout.rows_stay ? fused_screen_kernel<Score, true> : fused_screen_kernel<Score, false>;
  // The same for every width, as other threads may be launching this kernel too.
  status =
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, room.block_bytes());
  if (status != cudaSuccess) return status;

  const int card_blocks = FusedRoom::blocks * multiprocessors;
  const std::int64_t most_pieces =
      task.work.segment_count + task.screening.layout.positions() / shortest_piece;
  cudaLaunchConfig_t config{};
  config.gridDim = static_cast<unsigned>(lesser<std::int64_t>(
      ceil_div(task.work.row_count, layout.rows()) * most_pieces, card_blocks));
  config.blockDim = fused_threads;
  config.dynamicSmemBytes = layout.bytes();
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, task, layout, card_blocks);
}

}  // namespace

cudaError_t launch_fused_screen(const FusedTask& task, int multiprocessors,
                                int multiprocessor_bytes, cudaStream_t stream) {
  const auto launch_as = task.operand == Operand::byte ? launch_with<int> : launch_with<float>;
  return launch_as(task, multiprocessors, multiprocessor_bytes, stream);
}

}  // namespace tilemeans::detail
