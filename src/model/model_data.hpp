#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tilemeans/model.hpp>

namespace tilemeans::detail {

struct ModelData {
  std::int64_t k = 0;
  std::int64_t features = 0;
  DataType type = DataType::float32;
  std::vector<double> centroids{};  ///< In the data's own units; each is exact in `type`.
  std::vector<std::string> columns{};
  std::vector<double> means{};  ///< With `scales`, empty unless standardized.
  std::vector<double> scales{};
  Metric metric = Metric::euclidean;
  /// Per centroid, the weight of the rows behind it, for `partial_fit`; empty if it is not known.
  std::vector<double> weights{};
};

/// A standardized centroid's value in the data's own units, within the range of `type`.
inline double unscaled(double value, double mean, double scale, DataType type) {
  const double largest = type == DataType::float32 ? std::numeric_limits<float>::max()
                                                   : std::numeric_limits<double>::max();
  return std::clamp(value * scale + mean, -largest, largest);
}

struct ModelAccess {
  static Model make(ModelData data) {
    return Model(std::make_shared<const ModelData>(std::move(data)));
  }
  static const ModelData& data(const Model& model) { return *model.data_; }
};

}  // namespace tilemeans::detail
