// Computes every canonical distance, which beats preparing a screen when centroids are very few.

#include <limits>

#include "kernels/common/canonical.hpp"
#include "src/backend/cpu/assigner.hpp"

namespace tilemeans::detail {
namespace {

class ExactAssigner final : public Assigner {
 public:
  explicit ExactAssigner(const CpuContext& context)
      : context_(context),
        row_bytes_(context.rows->row_bytes()),
        distance_(row_kernels(context.rows->type()).distance) {}

  bool begin(Centroids centroids, Pass /*pass*/) override {
    centroids_ = centroids;
    return false;
  }

  PassCounts assign(int /*worker*/, const RowBlock& block, const BlockOutput& output) override {
    for (std::int64_t i = 0; i < block.count; ++i) {
      double least = std::numeric_limits<double>::infinity();
      std::int32_t label = 0;
      for_each_distance(block, i, [&](std::int32_t centroid, double distance) {
        label = distance < least ? centroid : label;
        least = std::min(least, distance);
      });
      if (output.labels != nullptr) output.labels[i] = label;
      if (output.distances != nullptr) output.distances[i] = least;
      if (output.sums != nullptr) {
        output.sums->move(block.row(i, row_bytes_), block.weight_pointer(i), no_cluster, label);
      }
    }
    return {static_cast<Limb>(block.count), static_cast<Limb>(block.count * centroids_.count)};
  }

  void lower_distances(int /*worker*/, const RowBlock& block, double* distances) override {
    for (std::int64_t i = 0; i < block.count; ++i) {
      for_each_distance(block, i, [&](std::int32_t /*centroid*/, double distance) {
        distances[i] = std::min(distances[i], distance);
      });
    }
  }

  void add_gains(int /*worker*/, const RowBlock& block, const double* distances, const Jury& jury,
                 Limb* gains) override {
    for (std::int64_t i = 0; i < block.count; ++i) {
      if (distances[i] == 0) continue;
      const double say = jury.say(distances[i], block.weight(i));
      for_each_distance(block, i, [&](std::int32_t centroid, double distance) {
        gains[centroid] += seeding_gain(distances[i], distance, say);
      });
    }
  }

 private:
  template <class Visit>
  void for_each_distance(const RowBlock& block, std::int64_t i, Visit visit) const {
    if (centroids_.count * centroids_.features > 1 << 16) context_.poll(0);
    for (std::int32_t c = 0; c < centroids_.count; ++c) {
      visit(c, distance_(block.row(i, row_bytes_), centroids_[c], centroids_.features));
    }
  }

  const CpuContext& context_;
  std::int64_t row_bytes_;
  decltype(RowKernels::distance) distance_;
  Centroids centroids_;
};

}  // namespace

std::unique_ptr<Assigner> make_exact_assigner(const CpuContext& context) {
  return std::make_unique<ExactAssigner>(context);
}

}  // namespace tilemeans::detail
