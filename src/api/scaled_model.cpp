#include "src/api/scaled_model.hpp"

#include <string>

#include "src/algorithms/job_setup.hpp"
#include "src/data/scan.hpp"

namespace tilemeans::detail {

ScaledModel::ScaledModel(const ModelData& model, HostMemory& memory, double largest)
    : scaled_(memory, bytes(model) / 8),
      centroids_{model.centroids.data(), model.k, model.features} {
  if (!scaled_.empty()) {
    std::ranges::copy(model.centroids, scaled_.begin());
    scale_centroids(scaled_.span(), model.type, scaling_of(model));
    centroids_.values = scaled_.data();
  }
  check_values({.values = centroids_.values, .count = model.k}, DataType::float64, model.features,
               largest, "centroid", model.columns);
}

std::int64_t ScaledModel::bytes(const ModelData& model) {
  return scaling_of(model).standardizes() ? 8 * std::ssize(model.centroids) : 0;
}

void check_features(const ModelData& model, std::int64_t features) {
  if (features == model.features) return;
  throw InvalidArgument("the input has " + std::to_string(features) +
                        " features, but the model has " + std::to_string(model.features));
}

}  // namespace tilemeans::detail
