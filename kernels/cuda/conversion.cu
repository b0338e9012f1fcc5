// Picks, widens and scales rows that the other kernels cannot read in place.

#include "kernels/common/unit_length.hpp"
#include "kernels/cuda/launch.cuh"

namespace tilemeans::detail {
namespace {

__device__ double stored_value(const AnyView& view, std::int64_t index) {
  return with_values(view.data, view.type,
                     [&](const auto* values) { return static_cast<double>(values[index]); });
}

__device__ std::int64_t row_start(const Conversion& task, std::int64_t row) {
  return (task.picked != nullptr ? task.picked[row] : row) * task.view.row_stride;
}

__global__ void pick_kernel(PickFormula formula, std::int64_t first, std::int32_t count,
                            std::int64_t* picked) {
  if (const std::int64_t row = grid_thread(); row < count) picked[row] = formula(first + row);
}

template <class Row>
__global__ void convert_kernel(Conversion task) {
  const AnyView& view = task.view;
  for (std::int64_t item = grid_thread(); item < view.rows * view.features;
       item += grid_threads()) {
    const std::int64_t row = item / view.features;
    const std::int64_t feature = item - row * view.features;
    const double stored = stored_value(view, row_start(task, row) + feature * view.feature_stride);
    Row value = task.means != nullptr
                    ? standardized<Row>(stored, task.means[feature], task.scales[feature])
                    : static_cast<Row>(stored);
    if (task.refused != nullptr && !(fabs(static_cast<double>(value)) <= task.largest)) {
      *task.refused = 1;
      value = 0;
    }
    static_cast<Row*>(task.rows)[item] = value;
  }
}

/// By half a warp together.
template <class Row, class Stored>
__device__ void scale_row(const Conversion& task, std::int64_t row, const Stored* values) {
  const AnyView& view = task.view;
  const auto value_of = [&](std::int64_t feature) {
    return static_cast<double>(values[feature * view.feature_stride]);
  };
  const UnitScale scale = unit_scale_from([&](double prescale) {
    double sum = 0;
    for (std::int64_t f = half_warp_lane(); f < view.features; f += canonical_lanes) {
      const double term = value_of(f) * prescale;
      sum += term * term;
    }
    return add_canonical_lanes(sum);
  });

  const bool usable = scale.has_direction();
  if (!usable && task.refused != nullptr) *task.refused = 1;
  const bool settled = scale.is_settled<Row>(view.features);
  for (std::int64_t f = half_warp_lane(); f < view.features; f += canonical_lanes) {
    const double value = !usable ? 0 : settled ? value_of(f) : scale(value_of(f));
    static_cast<Row*>(task.rows)[row * view.features + f] = static_cast<Row>(value);
  }
}

template <class Row>
__global__ void unit_length_kernel(Conversion task) {
  const std::int64_t row = grid_thread() / canonical_lanes;
  if (row >= task.view.rows) return;
  with_values(task.view.data, task.view.type, [&](const auto* values) {
    scale_row<Row>(task, row, values + row_start(task, row));
  });
}

}  // namespace

cudaError_t list_picked(const PickFormula& formula, std::int64_t first, std::int32_t count,
                        std::int64_t* picked, cudaStream_t stream) {
  return launch(pick_kernel, blocks_for(count), block_threads, stream, formula, first, count,
                picked);
}

cudaError_t convert_rows(const Conversion& task, cudaStream_t stream) {
  const bool is_double = task.in_float64 || task.view.type == DataType::float64;
  if (task.to_unit_length) {
    return launch(is_double ? unit_length_kernel<double> : unit_length_kernel<float>,
                  blocks_for(task.view.rows, block_threads / canonical_lanes), block_threads,
                  stream, task);
  }
  return launch(is_double ? convert_kernel<double> : convert_kernel<float>,
                striding_blocks(task.view.rows * task.view.features), block_threads, stream, task);
}

}  // namespace tilemeans::detail
