#pragma once

// How the fused screen's operands reach shared memory.

#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/screen.hpp"

namespace tilemeans::detail {

inline constexpr int fused_threads = 32 * FusedLayout::warps;

/// The parts of a layout that a kernel knows when it is compiled.
template <bool RowsStay>
struct TileShape {
  static constexpr int rows = FusedLayout{RowsStay, 0, 0, 0}.rows();
  static constexpr int positions = FusedLayout{RowsStay, 0, 0, 0}.positions();
  static constexpr int warps_across = positions / screen_position_multiple;
  static constexpr int row_chunk_bytes = rows * FusedLayout::line_bytes;
  static constexpr int centroid_chunk_bytes = positions * FusedLayout::line_bytes;
};

/// Where a 16-byte quarter of a line lies in its chunk. Quarters are permuted so that the same one
/// of eight consecutive lines, which is what ldmatrix reads at once, covers all banks.
__device__ __forceinline__ unsigned swizzled(unsigned line, unsigned quarter) {
  return line * FusedLayout::line_bytes + (quarter ^ (line / 2 % 4)) * 16;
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
class TilePipeline {
  using Tile = TileShape<RowsStay>;
  static constexpr int line_bytes = FusedLayout::line_bytes;
  static constexpr int lines_per_copy = fused_threads / 4;  // A thread copies a quarter of a line.
  static constexpr int row_copies = Tile::rows / lines_per_copy;

 public:
  __device__ TilePipeline(const FusedTask& task, const FusedLayout& layout, Segment segment,
                          RowRange range)
      : layout_(layout),
        width_(task.width),
        positions_left_(segment.count),
        own_quarter_(swizzled(threadIdx.x / 4, threadIdx.x % 4)),
        biases_(static_cast<const std::byte*>(task.biases) + 4 * std::int64_t{segment.first}) {
    const int line = static_cast<int>(threadIdx.x / 4);
    centroids_ = task.centroids + std::int64_t{segment.first + line} * width_ + own_byte();
#pragma unroll
    for (int i = 0; i < row_copies; ++i) {
      rows_[i] =
          task.rows + std::int64_t{range.row(line + i * lines_per_copy)} * width_ + own_byte();
    }
    if constexpr (RowsStay) {
#pragma unroll 1
      for (int byte = 0; byte + own_byte() < width_; byte += line_bytes)
        copy_rows(byte / line_bytes, byte);
    }
#pragma unroll 1
    for (int stage = 0; stage < layout.stages - 1; ++stage) fill(stage);
    stage_ = layout.stages - 1;
  }

  /// Waits for the next chunk and returns its stage. The stage before it is refilled.
  __device__ __forceinline__ unsigned advance() {
    if (!is_built_for_sm_80()) {
      __syncthreads();
      fill(0);
      __syncthreads();
      return 0;
    }
    if (layout_.stages == 2) {
      wait_for_copies<0>();
    } else {
      wait_for_copies<2>();
    }
    __syncthreads();
    fill(stage_);
    return stage_ = (stage_ + 1) & (layout_.stages - 1);
  }

 private:
  __device__ static int own_byte() { return static_cast<int>(threadIdx.x % 4 * 16); }

  __device__ __forceinline__ static void copy(unsigned offset, const std::byte* from) {
    if (is_built_for_sm_80())
      return copy_16_async(shared_address(dynamic_shared_memory()) + offset, from);
    *reinterpret_cast<uint4*>(dynamic_shared_memory() + offset) =
        __ldg(reinterpret_cast<const uint4*>(from));
  }

  __device__ __forceinline__ void copy_rows(unsigned chunk, int byte) const {
#pragma unroll
    for (int i = 0; i < row_copies; ++i) {
      copy(own_quarter_ + chunk * Tile::row_chunk_bytes + i * lines_per_copy * line_bytes,
           rows_[i] + byte);
    }
  }

  /// A last tile that is half empty repeats its first half, so that copies need no condition.
  __device__ __forceinline__ void copy_centroids(unsigned stage) const {
    const unsigned to =
        own_quarter_ + layout_.centroids_start() + stage * Tile::centroid_chunk_bytes;
#pragma unroll
    for (int line = 0; line < Tile::positions; line += lines_per_copy) {
      const int source = line < positions_left_ ? line : line % screen_position_multiple;
      copy(to + line * line_bytes, centroids_ + (source * width_ + byte_));
    }
  }

  /// Commits a group even when nothing is left, which keeps the count that `advance` waits by.
  __device__ __forceinline__ void fill(unsigned stage) {
    if (positions_left_ > 0) {
      if (byte_ + own_byte() < width_) {
        if constexpr (!RowsStay) copy_rows(stage, byte_);
        copy_centroids(stage);
      }
      const int position = 4 * static_cast<int>(threadIdx.x);
      if (byte_ == 0 && position < min(positions_left_, Tile::positions)) {
        copy(layout_.biases_start() + 4 * (stage * Tile::positions + position),
             biases_ + static_cast<std::ptrdiff_t>(4 * position));
      }
      byte_ += line_bytes;
      if (byte_ >= width_) {
        byte_ = 0;
        positions_left_ -= Tile::positions;
        centroids_ += static_cast<std::ptrdiff_t>(Tile::positions * width_);
        biases_ += static_cast<std::ptrdiff_t>(4 * Tile::positions);
      }
    }
    if (is_built_for_sm_80()) commit_copies();
  }

  const FusedLayout& layout_;
  int width_;
  int positions_left_;
  int byte_ = 0;
  unsigned stage_ = 0;
  unsigned own_quarter_;
  const std::byte* biases_;
  const std::byte* centroids_;
  const std::byte* rows_[row_copies];
};

}  // namespace tilemeans::detail
