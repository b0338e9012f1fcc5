#include "src/backend/cpu/centroid_groups.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/common/portable.hpp"
#include "kernels/cpu/row_kernels.hpp"

namespace tilemeans::detail {
namespace {

/// Halves a set of centroids again and again by 2-means, at a whole number of groups.
class Bisector {
 public:
  Bisector(Centroids centroids, std::int64_t group_size, HostMemory& memory,
           const std::function<void(std::int64_t)>& poll)
      : centroids_(centroids),
        group_size_(group_size),
        keys_(memory, centroids.count),
        poles_(memory, 2 * centroids.features),
        poll_(poll) {}

  void split(std::span<std::int32_t> members) {
    const std::int64_t groups = ceil_div<std::int64_t>(std::ssize(members), group_size_);
    if (groups < 2) return;
    const std::int64_t middle = groups / 2 * group_size_;
    double* const left = poles_.data();
    double* const right = left + centroids_.features;
    for (int round = 0; round < 4; ++round) {
      if (poll_) poll_(0);
      set_to_mean(left, members.first(middle));
      set_to_mean(right, members.subspan(middle));
      for (const std::int32_t member : members) {
        keys_[member] = distance_(centroids_[member], left, centroids_.features) -
                        distance_(centroids_[member], right, centroids_.features);
      }
      std::ranges::nth_element(members, members.begin() + middle, {},
                               [&](std::int32_t member) { return keys_[member]; });
    }
    split(members.first(middle));
    split(members.subspan(middle));
  }

 private:
  void set_to_mean(double* pole, std::span<const std::int32_t> members) const {
    const std::int64_t count = std::min<std::int64_t>(std::ssize(members), 256);
    std::fill_n(pole, centroids_.features, 0.0);
    for (std::int64_t i = 0; i < count; ++i) {
      const double* centroid = centroids_[members[i * std::ssize(members) / count]];
      for (std::int64_t f = 0; f < centroids_.features; ++f) pole[f] += centroid[f];
    }
    for (std::int64_t f = 0; f < centroids_.features; ++f) pole[f] /= static_cast<double>(count);
  }

  Centroids centroids_;
  std::int64_t group_size_;
  HostArray<double> keys_;
  HostArray<double> poles_;
  const std::function<void(std::int64_t)>& poll_;
  decltype(RowKernels::distance) distance_ = row_kernels(DataType::float64).distance;
};

}  // namespace

void order_into_groups(Centroids centroids, std::int64_t group_size, std::span<std::int32_t> order,
                       HostMemory& memory, const std::function<void(std::int64_t)>& poll) {
  std::iota(order.begin(), order.end(), 0);
  Bisector(centroids, group_size, memory, poll).split(order);
}

std::int64_t grouping_bytes(std::int64_t centroids, std::int64_t features) {
  return (centroids + 2 * features) * std::int64_t{sizeof(double)};
}

}  // namespace tilemeans::detail
