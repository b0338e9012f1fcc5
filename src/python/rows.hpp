#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <tilemeans/input.hpp>

namespace tilemeans::python {

using Matrix = nanobind::ndarray<nanobind::ro, nanobind::ndim<2>>;
using Chunk = nanobind::ndarray<nanobind::ro, nanobind::ndim<1>, nanobind::device::cpu>;

/// Python's arrays, kept alive and read in place.
class Rows {
 public:
  /// A host or GPU matrix. A GPU's must be ready on the legacy default stream.
  explicit Rows(Matrix matrix);
  /// Columns of any numeric types, each in consecutive chunks, converted as they are read.
  Rows(std::vector<std::vector<Chunk>> columns, bool as_float32);

  Input input(std::span<const double> weights = {}) const;

 private:
  Matrix matrix_;
  std::shared_ptr<RowSource> source_;
};

}  // namespace tilemeans::python
