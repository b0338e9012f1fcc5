#pragma once

// A look at the data through a sample of its rows, for hints and pictures. Weights play no part.

#include <array>
#include <cstdint>
#include <vector>

#include <tilemeans/execution.hpp>
#include <tilemeans/input.hpp>
#include <tilemeans/model.hpp>

namespace tilemeans::detail {

struct ColumnSpread {
  std::vector<double> means{};
  std::vector<double> deviations{};
};

/// `input` is in host memory or a `RowSource`, as is that of `project`.
ColumnSpread sample_spread(const Input& input);

using Point = std::array<double, 2>;

/// A plane through the space that was clustered: its two leading principal components or, with
/// at most two features, the features themselves in their own units.
class Plane {
 public:
  Plane() = default;
  Plane(const Model& model, const Input& input);

  /// Where a row or a centroid, in the data's own units, lies.
  Point place(const double* point) const;

  bool is_principal() const { return origin_.size() > 2; }
  /// Each axis's share of the variance, if `is_principal()`.
  Point shares() const { return shares_; }

 private:
  std::vector<double> origin_;
  std::array<std::vector<double>, 2> axes_;
  Point shares_{};
};

struct Projection {
  Plane plane{};
  std::vector<Point> rows{};  ///< A sample.
  std::vector<std::int32_t> labels{};
};

/// The most that `project` holds beside what `Model::predict` does.
std::int64_t projection_bytes(const Input& input);

Projection project(const Model& model, const Input& input, const Execution& execution);

}  // namespace tilemeans::detail
