#pragma once

#include <cstdint>

namespace tilemeans::detail {

/// A row-major view of centroids in host memory. They are held as float64 whatever the rows' type:
/// a float32 fit rounds each one to float32, and widening it again is exact.
struct Centroids {
  const double* values = nullptr;
  std::int64_t count = 0;
  std::int64_t features = 0;

  const double* operator[](std::int64_t index) const { return values + index * features; }
  Centroids slice(std::int64_t first, std::int64_t size) const {
    return {(*this)[first], size, features};
  }
};

}  // namespace tilemeans::detail
