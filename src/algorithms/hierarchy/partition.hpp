#pragma once

#include <cstdint>
#include <optional>

#include "src/algorithms/stage.hpp"
#include "src/base/arena.hpp"

namespace tilemeans::detail {

struct PartitionBuffers {
  PartitionBuffers(Arena& arena, std::int64_t parts, LimbFormat weight);

  LimbFormat weight_format;
  std::int64_t* starts;  ///< Of each part among this rank's rows, and their end.
  std::int64_t* filled;
  std::int64_t* rows;  ///< On all ranks, as are the weights.
  Limb* weight_limbs;
  double* weights;
};

/// The training rows, sorted by their nearest coarse centroid. It lists their numbers or, where
/// reading rows one by one would be slow, holds their values: in memory, or else on disk.
class Partition {
 public:
  Partition(Call& call, Ladder& ladder, Stage& stage, const PartitionBuffers& buffers,
            const Recipe& recipe, Centroids coarse);
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  ~Partition() {
    stage_.clear();
    stage_.set_aside(0);
  }

  /// What it takes of one or the other.
  static std::int64_t bytes(const Rows& rows, const Recipe& recipe);

  std::int64_t rows_of(std::int64_t part) const { return at_.rows[part]; }
  double weight_of(std::int64_t part) const { return at_.weights[part]; }

  /// Puts a part's rows on the stage.
  void use(std::int64_t part, const Use& use);

 private:
  void measure(Centroids coarse);
  void sort(Centroids coarse);
  void store_values(std::int64_t first, std::span<const std::int32_t> labels);

  Call& call_;
  Ladder& ladder_;
  Stage& stage_;
  const PartitionBuffers& at_;
  const Rows& rows_;
  bool holds_values_;
  RowStore store_;
};

}  // namespace tilemeans::detail
