// The register tile of integer products that all screens share, once per instruction set.

#if defined(TILEMEANS_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEMEANS_TILE_INL
#undef TILEMEANS_TILE_INL
#else
#define TILEMEANS_TILE_INL
#endif

#include <algorithm>
#include <cstdint>

#include <hwy/highway.h>

#include "kernels/cpu/instruction_sets.hpp"
#include "kernels/cpu/screen_kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Scores = hn::ScalableTag<std::int32_t>;
using ScoreVector = hn::Vec<Scores>;
inline constexpr int lanes = hn::MaxLanes(Scores());

// A tile's sums fill three quarters of the vector registers.
inline constexpr int tile_strips = lanes == 16 ? 4 : 1;
inline constexpr int tile_rows = HWY_ARCH_X86 && lanes == 4 ? 3 : 6;

/// How two words are multiplied and added to a sum. Of bytes, the centroid's are unsigned.
enum class Product {
  pairs,
  fused_pairs,  ///< In one VNNI instruction.
  bytes,
  fused_bytes,
  wrapping_bytes,  ///< Into two 16-bit sums, which wrap around.
};

inline constexpr bool may_fuse = HWY_ARCH_X86 && lanes >= 8;

inline bool can_fuse() {
  return lanes == 16 ? dot_products().avx512_vnni : dot_products().avx_vnni;
}

#undef TILEMEANS_VNNI
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define TILEMEANS_VNNI(name) name " %2, %1, %0"
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
#define TILEMEANS_VNNI(name) "%{vex%} " name " %2, %1, %0"
#endif

// With intrinsics, GCC 12 copies the sums to other registers and back.
template <Product product>
HWY_INLINE ScoreVector multiply_add(ScoreVector sum, ScoreVector centroids, ScoreVector row) {
  const hn::ScalableTag<std::int16_t> pairs;
  const auto unsigned_bytes = hn::BitCast(hn::ScalableTag<std::uint8_t>(), centroids);
  const auto signed_bytes = hn::BitCast(hn::ScalableTag<std::int8_t>(), row);
  if constexpr (product == Product::pairs) {
    const auto products =
        hn::WidenMulPairwiseAdd(Scores(), hn::BitCast(pairs, centroids), hn::BitCast(pairs, row));
#ifdef TILEMEANS_VNNI
    asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(products.raw));
#else
    sum = hn::Add(sum, products);
#endif
  } else if constexpr (product == Product::wrapping_bytes) {
    const auto products = hn::SatWidenMulPairwiseAdd(pairs, unsigned_bytes, signed_bytes);
#ifdef TILEMEANS_VNNI
    asm("vpaddw %1, %0, %0" : "+v"(sum.raw) : "v"(products.raw));
#else
    sum = hn::BitCast(Scores(), hn::Add(hn::BitCast(pairs, sum), products));
#endif
  } else if constexpr (product == Product::bytes) {
    sum = hn::SumOfMulQuadAccumulate(Scores(), unsigned_bytes, signed_bytes, sum);
  }
#ifdef TILEMEANS_VNNI
  if constexpr (product == Product::fused_pairs) {
    asm(TILEMEANS_VNNI("vpdpwssd") : "+v"(sum.raw) : "v"(centroids.raw), "v"(row.raw));
  } else if constexpr (product == Product::fused_bytes) {
    asm(TILEMEANS_VNNI("vpdpbusd") : "+v"(sum.raw) : "v"(centroids.raw), "v"(row.raw));
  }
#elif HWY_ARCH_X86
  asm("" : "+v"(sum.raw));  // Keeps each product next to its sum, so that none is spilled.
#endif
  return sum;
}

HWY_INLINE const std::int32_t* as_lanes(const Word* words) {
  return reinterpret_cast<const std::int32_t*>(words);
}

/// The listed rows from `first` on; the last one is repeated to fill the tile.
HWY_INLINE void point_at_listed(const Word* rows, std::int64_t words, const std::uint16_t* list,
                                int first, int count, const Word** out) {
#pragma GCC unroll 6
  for (int r = 0; r < tile_rows; ++r) out[r] = rows + list[std::min(first + r, count - 1)] * words;
}

/// Calls visit(row, vector), unrolled so that the sums stay in registers.
template <int vectors, class Visit>
HWY_INLINE void for_each_sum(ScoreVector (& /*sums*/)[tile_rows][vectors], Visit visit) {
#pragma GCC unroll 6
  for (int r = 0; r < tile_rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) visit(r, v);
  }
}

/// Word `w` of a vector of the panel's centroids, from centroid `at` on.
HWY_INLINE ScoreVector load_centroids(const Panel& panel, int first, int at, std::int64_t w) {
  const std::int32_t* const base = as_lanes(panel.words) + first * panel.word_count;
  return hn::Load(Scores(), base + (at / strip_centroids * panel.word_count + w) * strip_centroids +
                                at % strip_centroids);
}

template <int vectors>
HWY_INLINE void start_from_biases(const Panel& panel, int first,
                                  ScoreVector (&sums)[tile_rows][vectors]) {
  for_each_sum(sums, [&](int r, int v) HWY_ATTR {
    sums[r][v] = hn::Load(Scores(), panel.biases + first + v * lanes);
  });
}

/// Adds words [w, end) for the centroids from `first` on. Per word it loads one vector per `lanes`
/// centroids and one broadcast per row.
template <Product product, int vectors>
HWY_INLINE void add_products(const Panel panel, int first, const Word* const* rows, std::int64_t w,
                             std::int64_t end, ScoreVector (&sums)[tile_rows][vectors]) {
  if (w >= end) __builtin_unreachable();
#pragma GCC unroll 2
  for (; w < end; ++w) {
    ScoreVector centroids[vectors];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) centroids[v] = load_centroids(panel, first, v * lanes, w);
#pragma GCC unroll 6
    for (int r = 0; r < tile_rows; ++r) {
      const auto row = hn::Set(Scores(), as_lanes(rows[r])[w]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v)
        sums[r][v] = multiply_add<product>(sums[r][v], centroids[v], row);
    }
  }
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
