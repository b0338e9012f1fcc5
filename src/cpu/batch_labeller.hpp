#pragma once

#include <cstdint>

#include "kernels/cpu/row_kernels.hpp"
#include "src/core/centroids.hpp"
#include "src/core/host_memory.hpp"
#include "src/core/rows.hpp"

namespace tilemeans::detail {

/// The CPU side of a `Predictor`. All its memory is taken when it is made.
class CpuBatchLabeller {
 public:
  static constexpr std::int64_t block_rows = 64;

  CpuBatchLabeller(Centroids centroids, HostMemory&) : centroids_(centroids) {}

  static std::int64_t bytes(std::int64_t, std::int64_t) { return 0; }

  void label(const RowBlock& block, DataType type, std::int32_t* labels) {
    const auto distance = row_kernels(type).distance;
    for (std::int64_t i = 0; i < block.count; ++i) {
      double least = 0;
      for (std::int32_t c = 0; c < centroids_.count; ++c) {
        const double d = distance(block.row(i, centroids_.features * size_of(type)), centroids_[c],
                                  centroids_.features);
        if (c == 0 || d < least) least = d, labels[i] = c;
      }
    }
  }

 private:
  Centroids centroids_;
};

}  // namespace tilemeans::detail
