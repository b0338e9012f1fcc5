#include "kernels/cpu/byte_kernels.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/byte_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {
namespace {

/// A wrapping sum is this less half a squared distance, which rounding down can take to -1.
constexpr std::int32_t wrapping_top = 32766;

template <Product product, int vectors>
HWY_INLINE void multiply_tile(const Panel& panel, int first, const Word* const* rows, Hit* hits) {
  const Scores tag;
  ScoreVector sums[tile_rows][vectors];
  if constexpr (product != Product::wrapping_bytes) {
    start_from_biases(panel, first, sums);
    add_products<product>(panel, first, rows, 0, panel.word_count, sums);
    for_each_sum(sums, [&](int r, int v) HWY_ATTR {
      hn::Store(sums[r][v], tag, hits[r].scores + first + v * lanes);
    });
  } else {
    const hn::ScalableTag<std::int16_t> pairs;
    const std::int64_t words = panel.word_count - ceil_div(panel.word_count, segment_words + 1);
    for (std::int64_t w = 0, start = words; w < words; w += segment_words, ++start) {
      for_each_sum(sums, [&](int r, int v) HWY_ATTR {
        sums[r][v] = hn::BitCast(
            tag, hn::Add(hn::BitCast(pairs, load_centroids(panel, first, v * lanes, start)),
                         hn::BitCast(pairs, hn::Set(tag, as_lanes(rows[r])[start]))));
      });
      add_products<product>(panel, first, rows, w, std::min(w + segment_words, words), sums);
      for_each_sum(sums, [&](int r, int v) HWY_ATTR {
        std::int32_t* const scores = hits[r].scores + first + v * lanes;
        const auto before = hn::Load(tag, w == 0 ? panel.biases + first + v * lanes : scores);
        const auto both =
            hn::WidenMulPairwiseAdd(tag, hn::BitCast(pairs, sums[r][v]), hn::Set(pairs, 1));
        hn::Store(hn::Add(before, both), tag, scores);
      });
    }
  }
}

// Strips go outermost, so that one of many words still stays in the L1 cache.
template <Product product, int strips = tile_strips>
void multiply(const Panel& given, const Word* rows, const std::uint16_t* list, int count,
              Hit* hits) {
  if constexpr (strips > 1) {
    if (given.strips < strips) return multiply<product, strips - 1>(given, rows, list, count, hits);
  }
  const Panel panel = given;  // No store can alias a copy.
  for (int strip = 0; strip < panel.strips; strip += strips) {
    for (int first = 0; first < count; first += tile_rows) {
      const Word* row_words[tile_rows];
      point_at_listed(rows, panel.word_count, list, first, count, row_words);
      if constexpr (lanes == strip_centroids / 2) {
        if (panel.ends_early && strip + 1 == panel.strips) {
          multiply_tile<product, 1>(panel, strip * strip_centroids, row_words, hits + first);
          for (int r = 0; r < tile_rows; ++r) {
            hn::Store(hn::Set(Scores(), unused_byte_bias), Scores(),
                      hits[first + r].scores + strip * strip_centroids + lanes);
          }
          continue;
        }
      }
      multiply_tile<product, strips * strip_centroids / lanes>(panel, strip * strip_centroids,
                                                               row_words, hits + first);
    }
  }
}

}  // namespace

BytePoint round_point(const ByteKernel& kernel, Side side, const std::int32_t* coordinates,
                      std::int64_t count, float scale, Word* out) {
  const Scores tag;
  const hn::ScalableTag<float> floats;
  const hn::Rebind<std::uint8_t, Scores> bytes;
  const int limit = kernel.limit();
  const std::int64_t words = kernel.coordinate_words(count);
  const auto wall = hn::Set(floats, static_cast<float>(limit));
  const auto stored_plus = hn::Set(tag, side == Side::centroid ? limit : 0);
  const auto second_pair = hn::TestBit(hn::Iota(tag, 0), hn::Set(tag, 2));
  const int unbias = side == Side::row ? limit : 0;

  auto residuals = hn::Zero(floats);
  std::int32_t square = 0;
  std::int32_t sum = 0;
  Word* start = out + words;
  for (std::int64_t first = 0; first < words; first += segment_words) {
    auto squares = hn::Zero(tag);
    auto sums = hn::Zero(tag);
    const std::int64_t end = 4 * std::min(first + segment_words, words);
    for (std::int64_t at = 4 * first; at < end; at += lanes) {
      const auto exact =
          hn::Mul(hn::ConvertTo(floats, hn::LoadU(tag, coordinates + at)), hn::Set(floats, scale));
      const auto inside = hn::Clamp(exact, hn::Neg(wall), wall);
      const auto whole = hn::NearestInt(inside);
      const auto residual = hn::Sub(inside, hn::ConvertTo(floats, whole));
      residuals = hn::MulAdd(residual, residual, residuals);
      squares = hn::Add(squares, hn::Mul(whole, whole));
      sums = hn::Add(sums, whole);
      const auto stored =
          hn::BitCast(hn::ScalableTag<std::uint32_t>(), hn::Add(whole, stored_plus));
      auto* const to = reinterpret_cast<std::uint8_t*>(out) + at;
      if (at + lanes <= end) {
        hn::StoreU(hn::TruncateTo(bytes, stored), bytes, to);
      } else {
        hn::StoreN(hn::TruncateTo(bytes, stored), bytes, to, end - at);
      }
    }
    if (!kernel.wraps) {
      square += hn::ReduceSum(tag, squares);
      sum += hn::ReduceSum(tag, sums);
      continue;
    }
    const auto start_of = [&](hn::Mask<Scores> pair) HWY_ATTR {
      const std::int32_t half = hn::ReduceSum(tag, hn::IfThenElseZero(pair, squares)) / 2;
      const std::int32_t excess = unbias * hn::ReduceSum(tag, hn::IfThenElseZero(pair, sums));
      return static_cast<Word>((side == Side::row ? wrapping_top : 0) - half - excess) & 0xffff;
    };
    *start++ = start_of(hn::Not(second_pair)) | start_of(second_pair) << 16;
  }
  const float residual = std::sqrt(hn::ReduceSum(floats, residuals));
  if (side == Side::centroid) return {-(square / 2), residual};
  const auto segments = static_cast<std::int32_t>(start - (out + words));
  // Storing centroids plus the limit adds that times the row's sum to each of its scores.
  return {square + 2 * limit * sum + 4 * wrapping_top * segments, residual};
}

std::span<const ByteKernel> list_kernels() {
  constexpr double rate = 8.0 * lanes;
  constexpr ByteKernel portable{.name = "dot products",
                                .products_per_cycle = HWY_TARGET == HWY_NEON_BF16 ? rate : rate / 8,
                                .multiply = multiply<Product::bytes>};
  constexpr ByteKernel wrapping{.name = "wrapping sums",
                                .products_per_cycle = HWY_ARCH_X86 ? std::min(rate, 56.0) : 0,
                                .wraps = true,
                                .multiply = multiply<Product::wrapping_bytes>};
  if constexpr (may_fuse) {
    static constexpr std::array all{
        ByteKernel{
            .name = "VNNI", .products_per_cycle = rate, .multiply = multiply<Product::fused_bytes>},
        wrapping, portable};
    return std::span(all).subspan(can_fuse() ? 0 : 1);
  }
  static constexpr auto both =
      HWY_ARCH_X86 && lanes >= 8 ? std::array{wrapping, portable} : std::array{portable, wrapping};
  return both;
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilemeans::detail {

HWY_EXPORT(round_point);
HWY_EXPORT(list_kernels);

BytePoint round_to_bytes(const ByteKernel& kernel, Side side, const std::int32_t* coordinates,
                         std::int64_t count, float scale, Word* out) {
  return HWY_DYNAMIC_DISPATCH(round_point)(kernel, side, coordinates, count, scale, out);
}

std::span<const ByteKernel> vector_byte_kernels() { return HWY_DYNAMIC_DISPATCH(list_kernels)(); }

}  // namespace tilemeans::detail
#endif
