// Turns masks into lists of rows, once per instruction set.

#if defined(TILEMEANS_ROW_LIST_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEMEANS_ROW_LIST_INL
#undef TILEMEANS_ROW_LIST_INL
#else
#define TILEMEANS_ROW_LIST_INL
#endif

#include <array>
#include <bit>
#include <cstdint>

#include <hwy/highway.h>

#include "kernels/cpu/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {

/// For each byte, the places of its set bits.
inline constexpr auto places_of_bits = [] {
  std::array<std::array<std::uint16_t, 8>, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (unsigned rest = byte, size = 0; rest != 0; rest &= rest - 1)
      table[byte][size++] = static_cast<std::uint16_t>(std::countr_zero(rest));
  }
  return table;
}();

/// Appends `first` plus the place of each set bit, for a vector of 16-bit lanes.
HWY_INLINE void append_rows(std::uint64_t bits, int first, std::uint16_t*& end) {
  const hn::FixedTag<std::uint16_t, 8> tag;
#pragma GCC unroll 4
  for (int at = 0; at < 2 * lanes; at += 8) {
    const auto byte = static_cast<std::uint8_t>(bits >> at);
    hn::StoreU(hn::Add(hn::LoadU(tag, places_of_bits[byte].data()), hn::Set(tag, first + at)), tag,
               end);
    end += std::popcount(byte);
  }
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
