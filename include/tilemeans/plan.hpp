#pragma once

#include <cstdint>
#include <optional>

#include <tilemeans/export.hpp>
#include <tilemeans/fit.hpp>
#include <tilemeans/input.hpp>
#include <tilemeans/report.hpp>

namespace tilemeans {

/// Data that need not exist yet.
struct Shape {
  std::int64_t rows = 0;
  std::int64_t features = 0;
  DataType data_type = DataType::float32;
  bool weighted = false;
  bool in_memory = true;  ///< A row-major host view, as opposed to a `RowSource`.
};

/// The plan that `fit` would start with. Reads the rows once: their range sizes the exact sums.
/// Throws what `fit` would, such as `OutOfMemory` with the minimum.
TILEMEANS_API Plan plan_fit(const Input& input, const Options& options);

/// The same for a shape, assuming that magnitudes span at most 2^32. With `Device::cuda()` and a
/// device budget it needs no GPU, and plans for a recent one of that size.
TILEMEANS_API Plan plan_fit(const Shape& shape, const Options& options);

}  // namespace tilemeans
