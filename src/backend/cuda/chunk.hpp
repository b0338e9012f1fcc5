#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/kernels.hpp"

namespace tilemeans::detail {

/// Consecutive rows on the device.
struct Chunk {
  DeviceRows rows;
  const double* weights = nullptr;  ///< Null if every row weighs 1, or the step needs no weights.
  std::int64_t first = 0;

  Chunk slice(std::int32_t offset, std::int32_t count) const {
    const auto* const values = static_cast<const std::byte*>(rows.values);
    return {{values + offset * rows.features * size_of(rows.type), rows.features, count, rows.type},
            weights != nullptr ? weights + offset : nullptr,
            first + offset};
  }
};

/// Knows up to where something that is kept for all rows has been made.
class PreparedRows {
 public:
  void forget() { end_ = 0; }

  /// Whether it is still to be made for the chunk, which the caller then does.
  bool take_on(const Chunk& chunk) {
    const std::int64_t end = chunk.first + chunk.rows.count;
    if (end <= end_) return false;
    if (chunk.first <= end_) end_ = end;
    return true;
  }

 private:
  std::int64_t end_ = 0;
};

}  // namespace tilemeans::detail
