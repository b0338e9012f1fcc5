// Small helpers that the CPU kernels share, once per instruction set.

#if defined(TILEMEANS_LOAD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEMEANS_LOAD_INL
#undef TILEMEANS_LOAD_INL
#else
#define TILEMEANS_LOAD_INL
#endif

#include <cstdint>
#include <type_traits>

#include <hwy/highway.h>

#include "kernels/common/limbs.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
inline constexpr std::int64_t double_lanes = hn::MaxLanes(Doubles());

template <class Row>
HWY_INLINE hn::Vec<Doubles> load_wide(const Row* values) {
  const hn::Rebind<Row, Doubles> tag;
  if constexpr (std::is_same_v<Row, double>) {
    return hn::LoadU(tag, values);
  } else {
    return hn::PromoteTo(Doubles(), hn::LoadU(tag, values));
  }
}

/// At most `count` values, then zeros.
template <class Row>
HWY_INLINE hn::Vec<Doubles> load_wide(const Row* values, std::int64_t count) {
  const hn::Rebind<Row, Doubles> tag;
  if constexpr (std::is_same_v<Row, double>) {
    return hn::LoadN(tag, values, count);
  } else {
    return hn::PromoteTo(Doubles(), hn::LoadN(tag, values, count));
  }
}

/// Takes a limb's piece off `rest`, which holds nothing above it. Going from the top limb down,
/// every operation is exact and the pieces are those of `split_value`.
HWY_INLINE auto cut_piece(hn::Vec<Doubles>& rest, LimbFormat format, int limb) {
  const Doubles tag;
  const int exponent = format.lowest + limb * format.bits;
  const auto piece = hn::Trunc(hn::Mul(rest, hn::Set(tag, power_of_two(-exponent))));
  rest = hn::Sub(rest, hn::Mul(piece, hn::Set(tag, power_of_two(exponent))));
  // Adding this leaves a piece in the low bits. Before AVX-512 a conversion takes a dozen steps.
  static_assert(most_limb_bits <= 51);
  const auto shifter = hn::Set(tag, 0x1.8p52);
  const hn::RebindToUnsigned<Doubles> words;
  return hn::Sub(hn::BitCast(words, hn::Add(piece, shifter)), hn::BitCast(words, shifter));
}

/// A bit for each of at most 32 lanes.
template <class Tag>
HWY_INLINE std::uint64_t mask_bits(Tag tag, hn::Mask<Tag> mask) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(tag, mask, bytes);
  return bytes[0] | std::uint64_t{bytes[1]} << 8 | std::uint64_t{bytes[2]} << 16 |
         std::uint64_t{bytes[3]} << 24;
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
