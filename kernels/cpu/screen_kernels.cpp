#include "kernels/cpu/screen_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/cpu/instruction_sets.hpp"
#include "kernels/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/screen_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/load-inl.hpp"
#include "kernels/cpu/row_list-inl.hpp"
#include "kernels/cpu/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilemeans::detail::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Pairs = hn::ScalableTag<std::int16_t>;

/// Reflects steps at -wall and wall until they lie between. Whole periods come off exactly.
HWY_INLINE hn::Vec<Doubles> fold(hn::Vec<Doubles> steps, double wall, double farthest) {
  const Doubles tag;
  const auto near = hn::Clamp(steps, hn::Set(tag, -farthest), hn::Set(tag, farthest));
  const auto periods = hn::Round(hn::Mul(near, hn::Set(tag, 1 / (4 * wall))));
  const auto phase = hn::Sub(near, hn::Mul(periods, hn::Set(tag, 4 * wall)));
  return hn::Max(hn::Min(phase, hn::Sub(hn::Set(tag, 2 * wall), phase)),
                 hn::Sub(hn::Set(tag, -2 * wall), phase));
}

template <class Row>
[[gnu::flatten]] GridPoint quantize(const void* point, const Grid& grid, Word* out) {
  const Floats floats;
  const Scores integers;
  const hn::Rebind<std::int16_t, Scores> narrow;
  const Row* values = static_cast<const Row*>(point);
  auto* const coordinates = reinterpret_cast<std::int16_t*>(out);
  const std::int64_t features = grid.features;
  const double* const offsets = grid.offsets;
  const auto scale = hn::Set(Doubles(), grid.scale);
  const auto low = hn::Set(floats, -0.25F - static_cast<float>(grid.half));
  const auto high = hn::Set(floats, static_cast<float>(grid.half) - 0.75F);
  const bool folds = grid.folds;
  const double wall = grid.half - 1;
  // Up to here, centring and scaling move a point by under 2^-9 of a step.
  const double farthest = 0x1p28 * wall;
  const auto in_steps = [&](hn::Vec<Doubles> centred) HWY_ATTR {
    const auto steps = hn::Mul(centred, scale);
    return hn::DemoteTo(hn::Half<Floats>(), folds ? fold(steps, wall, farthest) : steps);
  };

  auto squares = hn::Zero(integers);
  auto hashes = hn::Zero(integers);
  auto residuals = hn::Zero(floats);
  auto clipped = hn::MaskFalse(floats);
  const auto round = [&](hn::Vec<Doubles> first, hn::Vec<Doubles> second) HWY_ATTR {
    const auto exact = hn::Combine(floats, in_steps(second), in_steps(first));
    const auto inside = hn::Clamp(exact, low, high);
    const auto whole = hn::NearestInt(inside);
    const auto residual = hn::Sub(inside, hn::ConvertTo(floats, whole));
    clipped = hn::Or(clipped, hn::Ne(inside, exact));
    residuals = hn::MulAdd(residual, residual, residuals);
    squares = hn::Add(squares, hn::Mul(whole, whole));
    hashes = hn::Add(hn::Add(hashes, hn::ShiftLeft<5>(hashes)), whole);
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
        narrow, coordinates + f, 2 * grid.words - f);
  }
  const auto odd = hn::Iota(integers, 20'001);
  const auto hash = hn::ReduceSum(integers, hn::Mul(hashes, hn::Mul(odd, hn::Mul(odd, odd))));
  return {hn::ReduceSum(integers, squares), static_cast<std::uint32_t>(hash),
          std::sqrt(hn::ReduceSum(floats, residuals)), folds || !hn::AllFalse(floats, clipped)};
}

/// Adds up term(sum, a's lanes, b's lanes) over two points.
template <class Term>
HWY_INLINE std::int32_t sum_over(const Word* a, const Word* b, std::int64_t words, Term term) {
  const Scores tag;
  const auto at = [&](ScoreVector sum, std::int64_t w) HWY_ATTR {
    return term(sum, hn::LoadU(tag, as_lanes(a + w)), hn::LoadU(tag, as_lanes(b + w)));
  };
  auto even = hn::Zero(tag);
  auto odd = hn::Zero(tag);
  std::int64_t w = 0;
  for (; w + 2 * lanes <= words; w += 2 * lanes) {
    even = at(even, w);
    odd = at(odd, w + lanes);
  }
  if (w + lanes <= words) {
    even = at(even, w);
    w += lanes;
  }
  if (w < words) {
    odd = term(odd, hn::LoadN(tag, as_lanes(a + w), words - w),
               hn::LoadN(tag, as_lanes(b + w), words - w));
  }
  return hn::ReduceSum(tag, hn::Add(even, odd));
}

std::int32_t dot(const Word* row, const Word* centroid, std::int64_t words) {
  return sum_over(row, centroid, words, [](ScoreVector sum, ScoreVector a, ScoreVector b) HWY_ATTR {
    return multiply_add<Product::pairs>(sum, a, b);
  });
}

std::int32_t squared_distance(const Word* first, const Word* second, std::int64_t words) {
  return sum_over(first, second, words, [](ScoreVector sum, ScoreVector a, ScoreVector b) HWY_ATTR {
    const auto apart =
        hn::BitCast(Scores(), hn::Sub(hn::BitCast(Pairs(), a), hn::BitCast(Pairs(), b)));
    return multiply_add<Product::pairs>(sum, apart, apart);
  });
}

void mean(const Word* const* points, int count, std::int64_t words, Word* out) {
  const hn::Rebind<std::int16_t, Scores> narrow;
  const auto divisor = hn::Set(Floats(), static_cast<float>(count));
  for (std::int64_t f = 0; f < 2 * words; f += lanes) {
    const std::int64_t left = 2 * words - f;
    auto sum = hn::Zero(Scores());
    for (int i = 0; i < count; ++i) {
      const auto* const from = reinterpret_cast<const std::int16_t*>(points[i]) + f;
      sum = hn::Add(sum, hn::PromoteTo(Scores(), left >= lanes ? hn::LoadU(narrow, from)
                                                               : hn::LoadN(narrow, from, left)));
    }
    const auto whole = hn::ConvertTo(Scores(), hn::Div(hn::ConvertTo(Floats(), sum), divisor));
    hn::StoreN(hn::DemoteTo(narrow, whole), narrow, reinterpret_cast<std::int16_t*>(out) + f, left);
  }
}

void subtract(const Word* first, const Word* second, std::int64_t words, std::int32_t* out) {
  const hn::Rebind<std::int16_t, Scores> narrow;
  const auto* const a = reinterpret_cast<const std::int16_t*>(first);
  const auto* const b = reinterpret_cast<const std::int16_t*>(second);
  std::int64_t f = 0;
  for (; f + lanes <= 2 * words; f += lanes) {
    const auto apart = hn::Sub(hn::LoadU(narrow, a + f), hn::LoadU(narrow, b + f));
    hn::StoreU(hn::PromoteTo(Scores(), apart), Scores(), out + f);
  }
  for (; f < 2 * words; ++f) out[f] = a[f] - b[f];
}

struct alignas(64) Tile {
  std::int32_t scores[tile_rows][panel_centroids];
  std::int32_t tops[tile_rows][lanes];
};

template <Product product, int strips>
HWY_INLINE void score_tile(const Panel& panel, int first_strip, const Word* const* rows,
                           Tile& tile) {
  constexpr int vectors = strips * strip_centroids / lanes;
  const Scores tag;
  const int first = first_strip * strip_centroids;
  ScoreVector sums[tile_rows][vectors];
  start_from_biases(panel, first, sums);
  add_products<product>(panel, first, rows, 0, panel.word_count, sums);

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
template <Product product, int strips>
HWY_INLINE void score_listed(const Panel& panel, const Word* rows, const std::uint16_t* list,
                             int first, int count, Tile& tile) {
  const Word* row_words[tile_rows];
  point_at_listed(rows, panel.word_count, list, first, count, row_words);
  score_tile<product, strips>(panel, 0, row_words, tile);
  if constexpr (tile_strips == 1) {
    for (int strip = 1; strip < panel.strips; ++strip)
      score_tile<product, 1>(panel, strip, row_words, tile);
  }
}

template <Product product, int strips>
int score_tiles(const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                const std::int32_t* thresholds, std::int32_t* best, Hit* hits) {
  const Scores tag;
  Tile tile;
  int found = 0;
  for (int first = 0; first < count; first += tile_rows) {
    score_listed<product, strips>(panel, rows, list, first, count, tile);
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

template <Product product, int strips = tile_strips>
int score_panel(const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                const std::int32_t* thresholds, std::int32_t* best, Hit* hits) {
  if constexpr (strips > 1) {
    if (panel.strips < strips)
      return score_panel<product, strips - 1>(panel, rows, list, count, thresholds, best, hits);
  }
  return score_tiles<product, strips>(panel, rows, list, count, thresholds, best, hits);
}

template <Product product, int strips = tile_strips>
void lead_panel(const Panel& panel, const Word* rows, const std::uint16_t* list, int count,
                Leaders* leaders) {
  if constexpr (strips > 1) {
    if (panel.strips < strips)
      return lead_panel<product, strips - 1>(panel, rows, list, count, leaders);
  }
  const Scores tag;
  Tile tile;
  for (int first = 0; first < count; first += tile_rows) {
    score_listed<product, strips>(panel, rows, list, first, count, tile);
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

// With few words, comparing scores across a vector costs more than computing them. So here each
// lane has a row, and keeps its own two best.
template <Product product, int words = ShortPoints::most_words>
void lead_short(const ShortPoints& centroids, const Word* rows, const std::uint16_t* list,
                int count, Leaders* leaders) {
  if constexpr (words > 1) {
    if (centroids.word_count < words)
      return lead_short<product, words - 1>(centroids, rows, list, count, leaders);
  }
  const Scores tag;
  constexpr int vectors = 2;
  constexpr int at_once = vectors * lanes;
  for (int first = 0; first < count; first += at_once) {
    alignas(64) std::int32_t columns[std::max(words, 3)][at_once];
    for (int r = 0; r < at_once; ++r) {
      const Word* const row = rows + list[std::min(first + r, count - 1)] * std::size_t{words};
#pragma GCC unroll 8
      for (int w = 0; w < words; ++w) columns[w][r] = static_cast<std::int32_t>(row[w]);
    }
    ScoreVector best[vectors]{hn::Set(tag, no_score), hn::Set(tag, no_score)};
    ScoreVector second[vectors]{best[0], best[0]};
    ScoreVector place[vectors]{hn::Zero(tag), hn::Zero(tag)};
    for (int position = 0; position < centroids.count; ++position) {
      if (centroids.biases[position] == no_score) continue;
      const Word* const centroid = centroids.words + centroids.order[position] * std::size_t{words};
      const auto bias = hn::Set(tag, centroids.biases[position]);
      ScoreVector scores[vectors]{bias, bias};
#pragma GCC unroll 8
      for (int w = 0; w < words; ++w) {
        const auto word = hn::Set(tag, static_cast<std::int32_t>(centroid[w]));
#pragma GCC unroll 2
        for (int v = 0; v < vectors; ++v)
          scores[v] = multiply_add<product>(scores[v], word, hn::Load(tag, columns[w] + v * lanes));
      }
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) {
        // Positions only rise, so the greatest is the latest.
        place[v] = hn::Max(place[v],
                           hn::IfThenElseZero(hn::Gt(scores[v], best[v]), hn::Set(tag, position)));
        second[v] = hn::Max(second[v], hn::Min(best[v], scores[v]));
        best[v] = hn::Max(best[v], scores[v]);
      }
    }
#pragma GCC unroll 2
    for (int v = 0; v < vectors; ++v) {
      hn::Store(place[v], tag, columns[0] + v * lanes);
      hn::Store(best[v], tag, columns[1] + v * lanes);
      hn::Store(second[v], tag, columns[2] + v * lanes);
    }
    for (int r = 0; r < std::min(at_once, count - first); ++r)
      leaders[first + r] = {columns[0][r], columns[1][r], columns[2][r]};
  }
}

template <Product product>
void project(const Panel& panel, const Word* const* rows, std::int32_t* out, std::int64_t stride) {
  constexpr int vectors = tile_strips * strip_centroids / lanes;
  static_assert(projected_rows % tile_rows == 0);
  for (int first = 0; first < panel.strips * strip_centroids; first += vectors * lanes) {
    for (int row = 0; row < projected_rows; row += tile_rows) {
      ScoreVector sums[tile_rows][vectors];
      start_from_biases(panel, first, sums);
      add_products<product>(panel, first, rows + row, 0, panel.word_count, sums);
      for_each_sum(sums, [&](int r, int v) HWY_ATTR {
        hn::StoreU(sums[r][v], Scores(), out + (row + r) * stride + first + v * lanes);
      });
    }
  }
}

// Hits come at random, so no branch here depends on one.
int find_hits(Hit* hits, int strips, const std::uint16_t* list, int count,
              const std::int32_t* thresholds, std::int32_t* best, std::uint8_t* found) {
  const Scores tag;
  int size = 0;
  for (int i = 0; i < count; ++i) {
    auto tops = hn::Load(tag, hits[i].scores);
#pragma GCC unroll 16
    for (int at = lanes; at < panel_centroids; at += lanes) {
      if (at < strips * strip_centroids) tops = hn::Max(tops, hn::Load(tag, hits[i].scores + at));
    }
    const std::int32_t top = hits[i].top = hn::ReduceMax(tag, tops);
    const int row = hits[i].row = list[i];
    const std::int32_t reaches = top >= thresholds[row] ? -1 : 0;
    best[row] = std::max(best[row], (top & ~reaches) | (no_score & reaches));
    found[size] = static_cast<std::uint8_t>(i);
    size -= reaches;
  }
  return size;
}

int list_reaching(const std::int32_t* tops, const std::int32_t* thresholds, int rows,
                  std::int32_t* best, std::uint16_t* list) {
  const Scores tag;
  std::uint16_t* end = list;
  for (int i = 0; i < rows; i += lanes) {
    const auto top = hn::LoadU(tag, tops + i);
    const auto so_far = hn::LoadU(tag, best + i);
    const auto reaches =
        hn::And(hn::FirstN(tag, rows - i), hn::Ge(top, hn::LoadU(tag, thresholds + i)));
    hn::StoreU(hn::IfThenElse(reaches, so_far, hn::Max(so_far, top)), tag, best + i);
    append_rows(mask_bits(tag, reaches), i, end);
  }
  return static_cast<int>(end - list);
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

template <Product product>
ScreenKernels kernels_for(DataType type) {
  return {product == Product::fused_pairs ? 4.0 * lanes : std::min(4.0 * lanes, 32.0),
          type == DataType::float64 ? quantize<double> : quantize<float>,
          dot,
          squared_distance,
          mean,
          subtract,
          project<product>,
          score_panel<product>,
          lead_panel<product>,
          lead_short<product>,
          find_hits,
          list_reaching,
          sift,
          bound_kernels()};
}

}  // namespace

ScreenKernels make_screen_kernels(DataType type) {
  if constexpr (may_fuse) {
    if (can_fuse()) return kernels_for<Product::fused_pairs>(type);
  }
  return kernels_for<Product::pairs>(type);
}

}  // namespace tilemeans::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilemeans::detail {

HWY_EXPORT(make_screen_kernels);

ScreenKernels screen_kernels(DataType type) {
  return HWY_DYNAMIC_DISPATCH(make_screen_kernels)(type);
}

}  // namespace tilemeans::detail
#endif
