#include "kernels/cpu/screen_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/screen_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/load-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {
namespace {

using Scores = hn::ScalableTag<std::int32_t>;
using Floats = hn::ScalableTag<float>;
using Bounds = hn::ScalableTag<Bound>;
using ScoreVector = hn::Vec<Scores>;
constexpr int lanes = hn::MaxLanes(Scores());

// A tile's sums fill three quarters of the vector registers.
constexpr int tile_strips = lanes == 16 ? 4 : 1;
constexpr int tile_rows = HWY_ARCH_X86 && lanes == 4 ? 3 : 6;

template <class Row, class Coordinate>
GridPoint quantize(const void* point, const Grid& grid, Word* out) {
  const Floats floats;
  const Scores integers;
  const hn::Rebind<Coordinate, Scores> narrow;
  const Row* values = static_cast<const Row*>(point);
  auto* const coordinates = reinterpret_cast<Coordinate*>(out);
  const std::int64_t features = grid.features;
  const double* const offsets = grid.offsets;
  const auto scale = hn::Set(Doubles(), grid.scale);
  const auto low = hn::Set(floats, -0.25F - static_cast<float>(grid.half));
  const auto high = hn::Set(floats, static_cast<float>(grid.half) - 0.75F);

  auto squares = hn::Zero(integers);
  auto sums = hn::Zero(integers);
  auto residuals = hn::Zero(floats);
  auto clipped = hn::MaskFalse(floats);
  const auto round = [&](hn::Vec<Doubles> first, hn::Vec<Doubles> second) HWY_ATTR {
    const hn::Half<Floats> half;
    const auto exact = hn::Combine(floats, hn::DemoteTo(half, hn::Mul(second, scale)),
                                   hn::DemoteTo(half, hn::Mul(first, scale)));
    const auto inside = hn::Clamp(exact, low, high);
    const auto whole = hn::NearestInt(inside);
    const auto residual = hn::Sub(inside, hn::ConvertTo(floats, whole));
    clipped = hn::Or(clipped, hn::Ne(inside, exact));
    residuals = hn::MulAdd(residual, residual, residuals);
    squares = hn::Add(squares, hn::Mul(whole, whole));
    sums = hn::Add(sums, whole);
    return hn::DemoteTo(narrow, whole);
  };

  std::int64_t f = 0;
  for (; f + lanes <= features; f += lanes) {
    const std::int64_t g = f + double_lanes;
    hn::StoreU(round(hn::Sub(load_wide(values + f), load_wide(offsets + f)),
                     hn::Sub(load_wide(values + g), load_wide(offsets + g))),
               narrow, coordinates + f);
  }
  if (f < features) {
    const std::int64_t g = std::min(f + double_lanes, features);
    hn::StoreN(
        round(hn::Sub(load_wide(values + f, features - f), load_wide(offsets + f, features - f)),
              hn::Sub(load_wide(values + g, features - g), load_wide(offsets + g, features - g))),
        narrow, coordinates + f, grid.words * (sizeof(Word) / sizeof(Coordinate)) - f);
  }
  return {hn::ReduceSum(integers, squares), hn::ReduceSum(integers, sums),
          std::sqrt(hn::ReduceSum(floats, residuals)), !hn::AllFalse(floats, clipped)};
}

/// Adds the dot product of each pair of words to its lane.
template <int bits>
HWY_INLINE ScoreVector multiply_add(ScoreVector sum, ScoreVector centroids, ScoreVector row) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
  // With the intrinsics, GCC 12 copies every sum to another register and back.
  if constexpr (bits == 8) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(centroids.raw), "v"(row.raw));
  } else {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(centroids.raw), "v"(row.raw));
  }
  return sum;
#else
  if constexpr (bits == 8) {
    return hn::SumOfMulQuadAccumulate(Scores(),
                                      hn::BitCast(hn::ScalableTag<std::uint8_t>(), centroids),
                                      hn::BitCast(hn::ScalableTag<std::int8_t>(), row), sum);
  } else {
    const hn::ScalableTag<std::int16_t> pairs;
    sum = hn::Add(sum, hn::WidenMulPairwiseAdd(Scores(), hn::BitCast(pairs, centroids),
                                               hn::BitCast(pairs, row)));
#if HWY_ARCH_X86
    asm("" : "+v"(sum.raw));  // Keeps each product next to its sum, so that none is spilled.
#endif
    return sum;
  }
#endif
}

HWY_INLINE const std::int32_t* as_lanes(const Word* words) {
  return reinterpret_cast<const std::int32_t*>(words);
}

template <int bits>
std::int32_t dot(const Word* row, const Word* centroid, std::int64_t words) {
  const Scores tag;
  auto sum = hn::Zero(tag);
  std::int64_t w = 0;
  for (; w + lanes <= words; w += lanes) {
    sum = multiply_add<bits>(sum, hn::LoadU(tag, as_lanes(centroid + w)),
                             hn::LoadU(tag, as_lanes(row + w)));
  }
  if (w < words) {
    sum = multiply_add<bits>(sum, hn::LoadN(tag, as_lanes(centroid + w), words - w),
                             hn::LoadN(tag, as_lanes(row + w), words - w));
  }
  return hn::ReduceSum(tag, sum);
}

struct alignas(64) Tile {
  std::int32_t scores[tile_rows][panel_centroids];
  std::int32_t tops[tile_rows][lanes];
};

/// Scores `tile_rows` rows against `strips` strips in registers. Per word it loads one vector per
/// `lanes` centroids and one broadcast per row.
template <int bits, int strips>
HWY_INLINE void score_tile(const Panel& panel, int first_strip, const Word* const* rows,
                           Tile& tile) {
  constexpr int vectors = strips * strip_centroids / lanes;
  const Scores tag;
  const std::int64_t words = panel.word_count;
  const int first = first_strip * strip_centroids;
  const std::int32_t* const base = as_lanes(panel.words) + first * words;

  ScoreVector sums[tile_rows][vectors];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) {
    const auto bias = hn::Load(tag, panel.biases + first + v * lanes);
#pragma GCC unroll 6
    for (int r = 0; r < tile_rows; ++r) sums[r][v] = bias;
  }
  std::int64_t w = 0;
  do {
    ScoreVector centroids[vectors];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      const int strip = v * lanes / strip_centroids;
      centroids[v] =
          hn::Load(tag, base + (strip * words + w) * strip_centroids + v * lanes % strip_centroids);
    }
#pragma GCC unroll 6
    for (int r = 0; r < tile_rows; ++r) {
      const auto row = hn::Set(tag, as_lanes(rows[r])[w]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v)
        sums[r][v] = multiply_add<bits>(sums[r][v], centroids[v], row);
    }
  } while (++w < words);

#pragma GCC unroll 6
  for (int r = 0; r < tile_rows; ++r) {
    auto top = first_strip == 0 ? sums[r][0] : hn::Max(sums[r][0], hn::Load(tag, tile.tops[r]));
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      if (v > 0) top = hn::Max(top, sums[r][v]);
      hn::Store(sums[r][v], tag, tile.scores[r] + first + v * lanes);
    }
    hn::Store(top, tag, tile.tops[r]);
  }
}

/// Fills a tile for the listed rows from `first` on; the last one is repeated to fill it.
template <int bits, int strips>
HWY_INLINE void score_listed(const Panel& panel, const Word* rows, const std::uint16_t* list,
                             int first, int count, Tile& tile) {
  const Word* row_words[tile_rows];
#pragma GCC unroll 6
  for (int r = 0; r < tile_rows; ++r) {
    row_words[r] = rows + list[std::min(first + r, count - 1)] * panel.word_count;
  }
  score_tile<bits, strips>(panel, 0, row_words, tile);
  if constexpr (tile_strips == 1) {
    for (int strip = 1; strip < panel.strips; ++strip)
      score_tile<bits, 1>(panel, strip, row_words, tile);
  }
}

template <int bits, int strips>
int score_tiles(const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                const std::int32_t* thresholds, std::int32_t* best, Hit* hits) {
  const Scores tag;
  Tile tile;
  int found = 0;
  for (int first = 0; first < count; first += tile_rows) {
    score_listed<bits, strips>(panel, rows, list, first, count, tile);
    for (int r = 0; r < std::min(tile_rows, count - first); ++r) {
      const int row = list[first + r];
      const std::int32_t top = hn::ReduceMax(tag, hn::Load(tag, tile.tops[r]));
      if (HWY_LIKELY(top < thresholds[row])) {
        best[row] = std::max(best[row], top);
        continue;
      }
      Hit& hit = hits[found++];
      hit.row = row;
      hit.top = top;
#pragma GCC unroll 16
      for (int at = 0; at < panel_centroids; at += lanes) {
        if (at < panel.strips * strip_centroids)
          hn::Store(hn::Load(tag, tile.scores[r] + at), tag, hit.scores + at);
      }
    }
  }
  return found;
}

template <int bits, int strips = tile_strips>
int score_panel(const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                const std::int32_t* thresholds, std::int32_t* best, Hit* hits) {
  if constexpr (strips > 1) {
    if (panel.strips < strips)
      return score_panel<bits, strips - 1>(panel, rows, list, count, thresholds, best, hits);
  }
  return score_tiles<bits, strips>(panel, rows, list, count, thresholds, best, hits);
}

template <int bits, int strips = tile_strips>
void lead_panel(const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                Leaders* leaders) {
  if constexpr (strips > 1) {
    if (panel.strips < strips)
      return lead_panel<bits, strips - 1>(panel, rows, list, count, leaders);
  }
  const Scores tag;
  Tile tile;
  for (int first = 0; first < count; first += tile_rows) {
    score_listed<bits, strips>(panel, rows, list, first, count, tile);
    for (int r = 0; r < std::min(tile_rows, count - first); ++r) {
      const auto top = hn::MaxOfLanes(tag, hn::Load(tag, tile.tops[r]));
      auto rest = hn::Set(tag, no_score);
      std::uint64_t at_top = 0;
      for (int at = 0; at < panel.strips * strip_centroids; at += lanes) {
        const auto scores = hn::Load(tag, tile.scores[r] + at);
        const auto leads = hn::Eq(scores, top);
        at_top |= mask_bits(tag, leads) << at;
        rest = hn::IfThenElse(leads, rest, hn::Max(rest, scores));
      }
      const bool tied = (at_top & (at_top - 1)) != 0;
      leaders[first + r] = {std::countr_zero(at_top), hn::GetLane(top),
                            tied ? hn::GetLane(top) : hn::ReduceMax(tag, rest)};
    }
  }
}

Sifted sift(const Hit& hit, int strips, std::int32_t threshold) {
  const Scores tag;
  auto rest = hn::Set(tag, no_score);
  std::uint64_t kept = 0;
  for (int at = 0; at < strips * strip_centroids; at += lanes) {
    const auto scores = hn::Load(tag, hit.scores + at);
    const auto reaches = hn::Ge(scores, hn::Set(tag, threshold));
    kept |= mask_bits(tag, reaches) << at;
    rest = hn::IfThenElse(reaches, rest, hn::Max(rest, scores));
  }
  return {kept, hn::ReduceMax(tag, rest)};
}

void take_least(const Bound* bounds, Bound drift, int rows, Bound* least) {
  const Bounds tag;
  for (int i = 0; i < rows; i += 2 * lanes) {
    const auto decayed = hn::SaturatedSub(hn::LoadU(tag, bounds + i), hn::Set(tag, drift));
    hn::StoreU(hn::Min(hn::LoadU(tag, least + i), decayed), tag, least + i);
  }
}

// A member that stood still can only win if the row's own centroid moved, and its bound has not
// decayed. A mover can win if the decayed bound is within reach.
RowLists list_rows(const GroupCheck& check, std::uint16_t* whole_group,
                   std::uint16_t* movers_only) {
  const Bounds tag;
  RowLists counts{0, 0};
  for (int i = 0; i < check.rows; i += 2 * lanes) {
    const auto real = hn::FirstN(tag, check.rows - i);
    const auto bound = hn::LoadU(tag, check.bounds + i);
    const auto reach = hn::LoadU(tag, check.reach + i);
    const auto decayed = hn::SaturatedSub(bound, hn::Set(tag, check.drift));
    const auto own_moved = hn::Ne(hn::LoadU(tag, check.own_moved + i), hn::Zero(tag));
    const auto near_movers =
        check.drift > 0 ? hn::And(real, hn::Le(decayed, reach)) : hn::MaskFalse(tag);
    const auto whole =
        check.all_moved ? near_movers : hn::And(real, hn::And(own_moved, hn::Le(bound, reach)));
    const auto movers = hn::AndNot(whole, near_movers);
    hn::StoreU(
        hn::IfThenElse(whole, hn::Set(tag, no_bound), hn::IfThenElse(movers, bound, decayed)), tag,
        check.bounds + i);
    if (hn::AllFalse(tag, hn::Or(whole, movers))) continue;

    const auto rows = hn::Iota(tag, i);
    hn::StoreU(hn::Compress(rows, whole), tag, whole_group + counts.whole_group);
    hn::StoreU(hn::Compress(rows, movers), tag, movers_only + counts.movers_only);
    counts.whole_group += static_cast<int>(hn::CountTrue(tag, whole));
    counts.movers_only += static_cast<int>(hn::CountTrue(tag, movers));
  }
  return counts;
}

void lower_bounds(std::int32_t* best, const std::int32_t* norms, const float* margins,
                  float extra_margin, float unit, int rows, Bound* bounds) {
  const Scores tag;
  const Floats floats;
  const hn::Rebind<Bound, Scores> narrow;
  for (int i = 0; i < rows; i += lanes) {
    const auto score = hn::LoadU(tag, best + i);
    const auto scored = hn::Ne(score, hn::Set(tag, no_score));
    if (hn::AllFalse(tag, scored)) continue;
    const auto squared =
        hn::Max(hn::Sub(hn::LoadU(tag, norms + i), hn::Add(score, score)), hn::Zero(tag));
    const auto margin = hn::Add(hn::LoadU(floats, margins + i), hn::Set(floats, extra_margin));
    const auto lower =
        hn::Mul(hn::Sub(hn::Sqrt(hn::ConvertTo(floats, squared)), margin), hn::Set(floats, unit));
    const auto bound = hn::ConvertInRangeTo(
        tag, hn::IfThenElse(hn::RebindMask(floats, scored), lower, hn::Set(floats, no_bound)));
    hn::StoreU(hn::Min(hn::LoadU(narrow, bounds + i), hn::DemoteTo(narrow, bound)), narrow,
               bounds + i);
    hn::StoreU(hn::Set(tag, no_score), tag, best + i);
  }
}

template <int bits, class Coordinate>
ScreenKernels kernels_for(DataType type) {
  return {type == DataType::float64 ? quantize<double, Coordinate> : quantize<float, Coordinate>,
          dot<bits>,
          score_panel<bits>,
          lead_panel<bits>,
          sift,
          take_least,
          list_rows,
          lower_bounds};
}

}  // namespace

ScreenKernels make_screen_kernels(DataType type, int bits) {
  return bits == 8 ? kernels_for<8, std::int8_t>(type) : kernels_for<16, std::int16_t>(type);
}

bool byte_dot_product() {
  return HWY_ARCH_X86 ? HWY_TARGET <= HWY_AVX3_DL : HWY_TARGET == HWY_NEON_BF16;
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilemeans::detail {

HWY_EXPORT(make_screen_kernels);
HWY_EXPORT(byte_dot_product);

ScreenKernels screen_kernels(DataType type, int bits) {
  return HWY_DYNAMIC_DISPATCH(make_screen_kernels)(type, bits);
}
bool has_byte_dot_product() { return HWY_DYNAMIC_DISPATCH(byte_dot_product)(); }

}  // namespace tilemeans::detail
#endif
