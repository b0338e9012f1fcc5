#pragma once

// The byte screen on AMX. A strip of 16 words is a tile in the layout that TDPBSUD wants as it is.
//
// `Tiles` gives the instructions, so that tests can emulate them: configure(config), release(),
// load<tile>(from, stride), store<tile>(to, stride) and multiply<sums, rows, centroids>().

#include <array>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/byte_kernels.hpp"

namespace tilemeans::detail {

/// The operand of LDTILECFG.
struct alignas(64) TileConfig {
  std::uint8_t palette = 1;
  std::uint8_t start_row = 0;
  std::array<std::uint8_t, 14> reserved{};
  std::array<std::uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<std::uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};
static_assert(sizeof(TileConfig) == 64);

/// Tiles 0 to 3 hold the sums of two tiles of rows, 4 and 5, by two strips, 6 and 7.
template <class Tiles>
class AmxKernel {
 public:
  static constexpr ByteKernel kernel() {
    return {.name = "AMX",
            .products_per_cycle = 400,
            .word_multiple = side,
            .rows_at_once = 2 * side,
            .multiply = multiply,
            .begin = begin,
            .end = Tiles::release};
  }

 private:
  static constexpr int side = 16;
  static constexpr std::int64_t tile_row_bytes = 64;
  /// Of the rows that are gathered at once.
  static constexpr std::int64_t gathered_words = 128;

  struct RowTiles {
    const Word* first;
    std::int64_t stride;  ///< In words.
  };

  static void begin() {
    static constexpr TileConfig config;
    Tiles::configure(config);
  }

  static void multiply(const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                       Hit* hits) {
    const std::int64_t words = panel.word_count;
    // A list rises, so these ends make it a run of rows.
    if (count == 2 * side && list[count - 1] - list[0] == count - 1)
      return add_words(panel, {rows + list[0] * words, words}, 0, words, true, hits);

    alignas(64) std::array<Word, 2 * side * gathered_words> gathered;
    for (std::int64_t first = 0; first < words; first += gathered_words) {
      const std::int64_t size = lesser(gathered_words, words - first);
      for (int i = 0; i < round_up(count, side); ++i) {
        std::memcpy(&gathered[i * size], rows + list[lesser(i, count - 1)] * words + first,
                    size * sizeof(Word));
      }
      add_words(panel, {gathered.data(), size}, first, size, count > side, hits);
    }
  }

  static void add_words(const Panel& panel, RowTiles rows, std::int64_t first, std::int64_t size,
                        bool two_row_tiles, Hit* hits) {
    for (int strip = 0; strip < panel.strips; strip += 2) {
      const bool two_strips = strip + 1 < panel.strips;
      const auto add = two_row_tiles ? (two_strips ? add_block<true, true> : add_block<true, false>)
                       : two_strips  ? add_block<false, true>
                                     : add_block<false, false>;
      add(panel, strip, rows, first, size, hits);
    }
  }

  /// Sums start from the biases, which a stride of 0 repeats for each row, or else where they are.
  template <int tile>
  static void start(const Panel& panel, int strip, bool afresh, const Hit* hits) {
    Tiles::template load<tile>((afresh ? panel.biases : hits->scores) + strip * strip_centroids,
                               afresh ? 0 : sizeof(Hit));
  }

  template <int tile>
  static void finish(int strip, Hit* hits) {
    Tiles::template store<tile>(hits->scores + strip * strip_centroids, sizeof(Hit));
  }

  template <bool two_row_tiles, bool two_strips>
  static void add_block(const Panel& panel, int strip, RowTiles rows, std::int64_t first,
                        std::int64_t size, Hit* hits) {
    start<0>(panel, strip, first == 0, hits);
    if constexpr (two_strips) start<1>(panel, strip + 1, first == 0, hits);
    if constexpr (two_row_tiles) start<2>(panel, strip, first == 0, hits + side);
    if constexpr (two_row_tiles && two_strips) start<3>(panel, strip + 1, first == 0, hits + side);

    const std::int64_t strip_words = panel.word_count * strip_centroids;
    const Word* const centroids = panel.words + strip * strip_words + first * strip_centroids;
    const std::int64_t row_bytes = rows.stride * std::int64_t{sizeof(Word)};
    for (std::int64_t w = 0; w < size; w += side) {
      Tiles::template load<4>(rows.first + w, row_bytes);
      Tiles::template load<6>(centroids + w * strip_centroids, tile_row_bytes);
      Tiles::template multiply<0, 4, 6>();
      if constexpr (two_strips) {
        Tiles::template load<7>(centroids + strip_words + w * strip_centroids, tile_row_bytes);
        Tiles::template multiply<1, 4, 7>();
      }
      if constexpr (two_row_tiles) {
        Tiles::template load<5>(rows.first + side * rows.stride + w, row_bytes);
        Tiles::template multiply<2, 5, 6>();
        if constexpr (two_strips) Tiles::template multiply<3, 5, 7>();
      }
    }

    finish<0>(strip, hits);
    if constexpr (two_strips) finish<1>(strip + 1, hits);
    if constexpr (two_row_tiles) finish<2>(strip, hits + side);
    if constexpr (two_row_tiles && two_strips) finish<3>(strip + 1, hits + side);
  }
};

/// On the processor's own tiles; null where it has none, or the system refuses them.
const ByteKernel* amx_kernel();

}  // namespace tilemeans::detail
