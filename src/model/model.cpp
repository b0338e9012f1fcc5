#include <cmath>

#include <tilemeans/error.hpp>

#include "src/model/model_data.hpp"

namespace tilemeans {

std::int64_t Model::k() const noexcept { return data_->k; }
std::int64_t Model::features() const noexcept { return data_->features; }
DataType Model::data_type() const noexcept { return data_->type; }
Metric Model::metric() const noexcept { return data_->metric; }
std::span<const double> Model::centroids() const noexcept { return data_->centroids; }
const std::vector<std::string>& Model::columns() const noexcept { return data_->columns; }
std::span<const double> Model::column_means() const noexcept { return data_->means; }
std::span<const double> Model::column_scales() const noexcept { return data_->scales; }
std::span<const double> Model::cluster_weights() const noexcept { return data_->weights; }

Model Model::with_cluster_weights(std::vector<double> weights) const {
  if (!weights.empty() && std::ssize(weights) != k()) {
    throw InvalidArgument("there are " + std::to_string(weights.size()) + " weights for " +
                          std::to_string(k()) + " clusters");
  }
  for (std::size_t cluster = 0; cluster < weights.size(); ++cluster) {
    if (weights[cluster] >= 0 && std::isfinite(weights[cluster])) continue;
    throw InvalidArgument("the weight of cluster " + std::to_string(cluster) + " is " +
                          std::to_string(weights[cluster]) + "; it must be finite, and 0 or more");
  }
  detail::ModelData data = *data_;
  data.weights = std::move(weights);
  return detail::ModelAccess::make(std::move(data));
}

}  // namespace tilemeans
