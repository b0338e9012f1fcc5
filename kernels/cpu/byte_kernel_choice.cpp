// A kernel is tried on known scores before a result rests on it.

#include <algorithm>
#include <array>

#include "kernels/common/random.hpp"
#include "kernels/cpu/amx_kernel.hpp"
#include "kernels/cpu/byte_kernels.hpp"

namespace tilemeans::detail {

bool gives_right_scores(const ByteKernel& kernel) {
  constexpr int features = 128;
  constexpr int most_words = most_byte_words(features);
  constexpr int strips = 3;
  constexpr int centroids = strips * strip_centroids;
  const std::int64_t words = kernel.words(features);
  // Small enough that nothing wraps, and even so that no half is rounded.
  const auto point = [](int index) {
    std::array<std::int32_t, features> coordinates{};
    for (int f = 0; f < features; ++f)
      coordinates[f] = 2 * static_cast<int>(mix(index * features + f + 1) % 21) - 20;
    return coordinates;
  };

  alignas(64) std::array<Word, std::size_t{centroids} * most_words> panel{};
  alignas(64) std::array<std::int32_t, centroids> biases{};
  std::array<Word, most_words> one{};
  for (int c = 0; c < centroids; ++c) {
    biases[c] =
        round_to_bytes(kernel, Side::centroid, point(c).data(), features, 1, one.data()).offset;
    for (std::int64_t w = 0; w < words; ++w)
      panel[(c / strip_centroids * words + w) * strip_centroids + c % strip_centroids] = one[w];
  }
  std::array<Word, std::size_t{most_byte_rows} * most_words> rows{};
  std::array<std::int32_t, most_byte_rows> norms{};
  std::array<std::uint16_t, most_byte_rows> list{};
  for (int r = 0; r < kernel.rows_at_once; ++r) {
    list[r] = static_cast<std::uint16_t>(r);
    norms[r] = round_to_bytes(kernel, Side::row, point(centroids + r).data(), features, 1,
                              &rows[r * words])
                   .offset;
  }

  std::array<Hit, most_byte_rows> hits{};
  kernel.begin();
  kernel.multiply({panel.data(), biases.data(), strips, words}, rows.data(), list.data(),
                  kernel.rows_at_once, hits.data());
  kernel.end();
  for (int r = 0; r < kernel.rows_at_once; ++r) {
    const auto row = point(centroids + r);
    for (int c = r % 3; c < centroids; c += 3) {
      const auto centroid = point(c);
      std::int32_t squared = 0;
      for (int f = 0; f < features; ++f) squared += (row[f] - centroid[f]) * (row[f] - centroid[f]);
      if (norms[r] - 2 * std::int64_t{hits[r].scores[c]} != squared) return false;
    }
  }
  return true;
}

const ByteKernel& best_byte_kernel() {
  static const ByteKernel& best = []() -> const ByteKernel& {
    if (amx_kernel() != nullptr && gives_right_scores(*amx_kernel())) return *amx_kernel();
    const std::span kernels = vector_byte_kernels();
    return *std::find_if(kernels.begin(), kernels.end() - 1, gives_right_scores);
  }();
  return best;
}

}  // namespace tilemeans::detail
