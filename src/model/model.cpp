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

}  // namespace tilemeans
