#include "src/backend/cpu/screen/centroid_groups.hpp"

#include <algorithm>
#include <array>

namespace tilemeans::detail {
namespace {

/// Halves a set of centroids again and again by 2-means, at a whole number of groups.
struct Bisector {
  const CentroidBuffers& at;
  std::int64_t words;
  std::int64_t group_size;
  const std::function<void(std::int64_t)>& poll;
  ScreenKernels kernels = screen_kernels(DataType::float64);

  const Word* point(std::int32_t centroid) const { return at.grid.words + centroid * words; }

  void split(std::span<std::int32_t> members) const {
    const std::int64_t unit = std::ssize(members) > group_size ? group_size : panel_centroids;
    const std::int64_t units = ceil_div<std::int64_t>(std::ssize(members), unit);
    if (units < 2) return;
    const std::int64_t middle = units / 2 * unit;
    Word* const left = at.poles;
    Word* const right = left + words;
    std::int32_t* const keys = at.by_hash;
    for (int round = 0; round < 4; ++round) {
      poll(0);
      set_to_mean(left, members.first(middle));
      set_to_mean(right, members.subspan(middle));
      for (const std::int32_t member : members)
        keys[member] =
            kernels.dot(point(member), right, words) - kernels.dot(point(member), left, words);
      std::ranges::nth_element(members, members.begin() + middle, {},
                               [&](std::int32_t member) { return keys[member]; });
    }
    split(members.first(middle));
    split(members.subspan(middle));
  }

  void set_to_mean(Word* pole, std::span<const std::int32_t> members) const {
    const std::int64_t size = std::ssize(members);
    const auto count = static_cast<int>(std::min<std::int64_t>(size, 256));
    std::array<const Word*, 256> points{};
    for (int i = 0; i < count; ++i) points[i] = point(members[i * size / count]);
    kernels.mean(points.data(), count, words, pole);
  }
};

}  // namespace

void order_into_groups(const CentroidBuffers& centroids, std::int64_t words,
                       std::int64_t group_size, std::span<std::int32_t> order,
                       const std::function<void(std::int64_t)>& poll) {
  Bisector{centroids, words, group_size, poll}.split(order);
}

}  // namespace tilemeans::detail
