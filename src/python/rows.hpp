#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tilemeans/input.hpp>

namespace tilemeans::python {

using Matrix = nanobind::ndarray<nanobind::ro, nanobind::ndim<2>>;
using Chunk = nanobind::ndarray<nanobind::ro, nanobind::ndim<1>, nanobind::device::cpu>;

using Flat =
    nanobind::ndarray<nanobind::ro, nanobind::ndim<1>, nanobind::c_contig, nanobind::device::cpu>;

/// SciPy's CSR. The values are float32 or float64, and both kinds of index are int32 or int64.
struct SparseArrays {
  Flat values;
  Flat columns;
  Flat row_starts;
  std::int64_t features = 0;
};

/// Python's arrays, kept alive and read in place.
class Rows {
 public:
  /// A host or GPU matrix. A GPU's must be ready on the legacy default stream. NumPy cannot export
  /// bfloat16, so it passes the bits as integers.
  explicit Rows(Matrix matrix, bool holds_bfloat16 = false);
  /// Columns of any numeric types, each in consecutive chunks, converted as they are read.
  Rows(std::vector<std::vector<Chunk>> columns, bool as_float32);
  /// `read(first, end)` returns the bytes of those rows. It is called on any thread.
  Rows(nanobind::callable read, std::int64_t rows, std::int64_t features, DataType type);
  explicit Rows(SparseArrays sparse);

  Input input(std::span<const double> weights = {}) const;

  /// The features' names, where X does not show them itself.
  std::vector<std::string> names;

 private:
  Matrix matrix_;
  bool holds_bfloat16_ = false;
  std::shared_ptr<RowSource> source_;
  std::optional<SparseArrays> sparse_;
};

void bind_rows(nanobind::module_& module);

}  // namespace tilemeans::python
