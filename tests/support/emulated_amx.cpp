#include "tests/support/emulated_amx.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <stdexcept>

#include "kernels/cpu/amx_kernel.hpp"

namespace tilemeans::testing {
namespace {

/// It reads the configuration from its bytes, so that the struct's layout is tested too.
struct TileState {
  std::array<std::uint8_t, 64> config{};
  std::array<std::array<std::array<std::uint8_t, 64>, 16>, 8> tiles{};

  int row_bytes(int tile) const { return config[16 + 2 * tile] + 256 * config[17 + 2 * tile]; }
  int rows(int tile) const { return config[48 + tile]; }
};

thread_local std::optional<TileState> state;

void require(bool holds, const char* fault) {
  if (!holds) throw std::logic_error(fault);
}

TileState& configured(int tile) {
  require(state.has_value() && state->rows(tile) > 0, "the tile is not configured");
  return state.value();
}

struct EmulatedTiles {
  static void configure(const detail::TileConfig& config) {
    TileState& fresh = state.emplace();
    std::memcpy(fresh.config.data(), &config, fresh.config.size());
    require(fresh.config[0] == 1, "no such palette");
    require(std::count(&fresh.config[1], &fresh.config[16], 0) == 15, "a reserved byte is set");
    for (int tile = 0; tile < 16; ++tile) {
      const int most_rows = tile < 8 ? 16 : 0;
      require(fresh.rows(tile) <= most_rows && fresh.row_bytes(tile) <= 4 * most_rows &&
                  (fresh.rows(tile) == 0) == (fresh.row_bytes(tile) == 0),
              "a tile has an impossible shape");
    }
  }

  static void release() { state.reset(); }

  template <int tile>
  static void load(const void* from, std::int64_t stride) {
    TileState& own = configured(tile);
    for (int r = 0; r < own.rows(tile); ++r) {
      std::memcpy(own.tiles[tile][r].data(), static_cast<const char*>(from) + r * stride,
                  own.row_bytes(tile));
    }
  }

  template <int tile>
  static void store(void* to, std::int64_t stride) {
    const TileState& own = configured(tile);
    for (int r = 0; r < own.rows(tile); ++r) {
      std::memcpy(static_cast<char*>(to) + r * stride, own.tiles[tile][r].data(),
                  own.row_bytes(tile));
    }
  }

  /// TDPBSUD: the first source is signed, and the second unsigned.
  template <int sums, int a, int b>
  static void multiply() {
    static_assert(sums != a && sums != b && a != b);
    TileState& own = configured(sums);
    require(own.rows(sums) == own.rows(a) && own.row_bytes(sums) == own.row_bytes(b) &&
                own.row_bytes(a) == 4 * own.rows(b),
            "the tiles' shapes do not match");
    for (int m = 0; m < own.rows(sums); ++m) {
      std::array<std::uint32_t, 16> row{};
      std::memcpy(row.data(), own.tiles[sums][m].data(), sizeof row);
      for (int k = 0; k < own.rows(b); ++k) {
        for (int at = 0; at < own.row_bytes(sums); ++at) {
          row[at / 4] +=
              static_cast<std::int8_t>(own.tiles[a][m][4 * k + at % 4]) * own.tiles[b][k][at];
        }
      }
      std::memcpy(own.tiles[sums][m].data(), row.data(), sizeof row);
    }
  }
};

}  // namespace

const detail::ByteKernel& emulated_amx_kernel() {
  static constexpr detail::ByteKernel kernel = detail::AmxKernel<EmulatedTiles>::kernel();
  return kernel;
}

}  // namespace tilemeans::testing
