#pragma once

#include <cstdint>
#include <functional>

#include "src/backend/cpu/block_screen.hpp"

namespace tilemeans::detail {

/// The CPU side of a `Predictor`. All its memory is taken when it is made.
class CpuBatchLabeller {
 public:
  static constexpr std::int64_t block_rows = 64;

  CpuBatchLabeller(Centroids centroids, HostMemory& memory);

  /// What the constructor allocates.
  static std::int64_t bytes(std::int64_t k, std::int64_t features);

  /// Labels at most `block_rows` rows of a compute type.
  void label(const RowBlock& block, DataType type, std::int32_t* labels);

 private:
  HostArray<std::byte> workspace_;
  Arena arena_;
  SharedScreenBuffers shared_;
  ScreenBuffers buffers_;
  Screen screen_;
  ScreenedCentroids centroids_;
  std::function<void(std::int64_t)> never_interrupted_ = [](std::int64_t) {};
};

}  // namespace tilemeans::detail
