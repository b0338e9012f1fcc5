#include "tests/support/datasets.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "src/api/tuned.hpp"
#include "src/backend/cuda/gpu.hpp"

namespace tilemeans::testing {

Table::Table(std::vector<double> given, std::int64_t width, DataType of_type,
             std::vector<double> row_weights)
    : values(std::move(given)), features(width), type(of_type), weights(std::move(row_weights)) {
  if (type != DataType::float32) return;
  singles_.assign(values.begin(), values.end());
  values.assign(singles_.begin(), singles_.end());
}

Input Table::input() const {
  if (type == DataType::float32)
    return {MatrixView<float>{singles_.data(), rows(), features}, weights};
  return {MatrixView<double>{values.data(), rows(), features}, weights};
}

Table Table::first_rows(std::int64_t count) const {
  return Table({values.begin(), values.begin() + count * features}, features, type);
}

Table blobs(std::int64_t rows, std::int64_t features, int centres, std::uint64_t seed,
            DataType type) {
  std::mt19937_64 random(seed);
  const auto uniform = [&] { return static_cast<double>(random() >> 11) * 0x1p-53 - 0.5; };
  std::vector<double> middles(centres * features);
  for (double& value : middles) value = 4 * uniform();
  std::vector<double> values;
  for (std::int64_t i = 0; i < rows; ++i) {
    const auto centre = static_cast<std::int64_t>(random() % centres);
    for (std::int64_t f = 0; f < features; ++f)
      values.push_back(middles[centre * features + f] + uniform() + uniform());
  }
  return Table(std::move(values), features, type);
}

Table lattice(int m) {
  std::vector<double> values;
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < m; ++j) values.insert(values.end(), {1.0 * i, 1.0 * j});
  }
  return Table(std::move(values), 2);
}

void TableSource::read(std::int64_t first_row, std::int64_t count, void* values) {
  rows_read += count;
  detail::with_compute_type(table_.type, [&]<class Row>(Row) {
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int64_t f = 0; f < features(); ++f) {
        static_cast<Row*>(values)[by_column_ ? f * count + i : i * features() + f] =
            static_cast<Row>(table_.values[(first_row + i) * features() + f]);
      }
    }
  });
}

void TableSource::read_weights(std::int64_t first_row, std::span<double> weights) {
  std::copy_n(table_.weights.begin() + first_row, weights.size(), weights.begin());
}

bool has_gpu() { return detail::gpu_is_present(); }

std::vector<Way> every_way() {
  std::vector<Way> ways;
  const auto add = [&](Device device, int threads, const detail::Tuning& tuning) {
    ways.push_back({to_string(device) + " " + tuning.method + ", threads " +
                        std::to_string(threads) + ", row tile " + std::to_string(tuning.row_tile),
                    {.device = device, .threads = threads},
                    tuning});
  };
  add(Device::cpu(), 1, {.method = "exact"});
  add(Device::cpu(), 1, {.method = "int16"});
  add(Device::cpu(), 3, {.method = "int8", .row_tile = 64});
  add(Device::cpu(), 2, {.method = "prefix", .row_tile = 96});
  add(Device::cpu(), 1, {.method = "folded"});
  add(Device::cpu(), 2,
      {.method = "int16", .row_tile = 32, .centroid_tile = 128, .no_pruning = true});
  add(Device::cpu(), 3, {.method = "boxes", .row_tile = 320, .centroid_tile = 128});
  if (!has_gpu()) return ways;
  add(Device::cuda(), 1, {.method = "fused", .centroid_tile = 64});
  add(Device::cuda(), 1, {.method = "fused-int8", .row_tile = 200, .most_rivals = 2});
  add(Device::cuda(), 1, {.method = "fused-prefix", .centroid_tile = 64, .most_rivals = 4});
  add(Device::cuda(), 1, {.method = "cublas", .row_tile = 128, .centroid_tile = 64});
  add(Device::cuda(), 1, {.method = "cublas-int8"});
  add(Device::cuda(), 2, {.method = "direct", .row_tile = 300});
  add(Device::cuda(), 1, {.method = "boxes"});
  return ways;
}

Result fit_by(const Way& way, const Input& input, Options options) {
  options.execution = way.execution;
  return detail::fit(input, options, way.tuning);
}

}  // namespace tilemeans::testing
