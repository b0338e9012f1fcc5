// Totals over rows: sizes, exact sums, and the survey of a call's first passes. They are integers,
// minimums and maximums, so the order of the atomics cannot matter.

#include "kernels/cuda/launch.cuh"

namespace tilemeans::detail {
namespace {

/// Few clusters are counted in shared memory first, or all threads would queue for the same words.
constexpr int shared_sizes = 2048;

__global__ void sizes_kernel(const std::int32_t* labels, std::int64_t count, std::int64_t clusters,
                             Limb* sizes) {
  __shared__ unsigned own[shared_sizes];
  const bool few = clusters <= shared_sizes;
  for (unsigned c = threadIdx.x; few && c < clusters; c += block_threads) own[c] = 0;
  __syncthreads();
  for (std::int64_t row = grid_thread(); row < count; row += grid_threads()) {
    if (few) {
      atomicAdd(&own[labels[row]], 1U);
    } else {
      atomicAdd(&sizes[labels[row]], Limb{1});
    }
  }
  __syncthreads();
  for (unsigned c = threadIdx.x; few && c < clusters; c += block_threads) {
    if (own[c] != 0) atomicAdd(&sizes[c], Limb{own[c]});
  }
}

__global__ void exact_sum_kernel(const double* values, const double* weights, std::int64_t count,
                                 LimbFormat format, Limb* sum) {
  __shared__ Limb own[block_threads];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (std::int64_t row = grid_thread(); row < count; row += grid_threads()) {
    split_product(values[row], weights != nullptr ? weights[row] : 1, format,
                  [&](int limb, Limb piece) { atomicAdd(&own[limb], piece); });
  }
  __syncthreads();
  if (own[threadIdx.x] != 0) atomicAdd(&sum[threadIdx.x], own[threadIdx.x]);
}

/// A thread keeps to one of `columns` columns, and takes every so many rows.
template <class Visit>
__device__ void for_own_rows(std::int64_t rows, std::int64_t columns, Visit visit) {
  const std::int64_t stripes = grid_threads() / columns;
  if (grid_thread() / columns >= stripes) return;
  for (std::int64_t row = grid_thread() / columns; row < rows; row += stripes) visit(row);
}

dim3 column_blocks(std::int64_t rows, std::int64_t columns) {
  return blocks_for(columns * greater<std::int64_t>(1, lesser(rows / 32, (1 << 18) / columns)));
}

/// Most threads have nothing to add, and a read is cheaper than an atomic.
__device__ void raise_to(Limb* greatest, double value) {
  if (const Limb bits = ordered_bits(value); bits > *greatest) atomicMax(greatest, bits);
}

__global__ void extremes_kernel(DeviceRows rows, const double* weights, double largest,
                                Extremes found) {
  const std::int64_t feature = grid_thread() % rows.features;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  double smallest_bit = HUGE_VAL;
  for_own_rows(rows.count, rows.features, [&](std::int64_t row) {
    if (weights != nullptr && weights[row] == 0) return;
    const double value = value_at(rows, row, feature);
    if (!(fabs(value) <= largest)) {
      *found.refused = 1;
      return;
    }
    low = lesser(low, value);
    high = greater(high, value);
    // Clearing the least set bit and subtracting leaves that bit; a power of two is its own.
    const std::uint64_t bits = bits_of(fabs(value));
    const double cleared = bits << 12 == 0 ? 0 : double_from_bits(bits & (bits - 1));
    if (value != 0) smallest_bit = lesser(smallest_bit, fabs(value) - cleared);
  });
  raise_to(&found.negated_minimums[feature], -low);
  raise_to(&found.maximums[feature], high);
  raise_to(found.negated_smallest_bit, -smallest_bit);
}

/// A thread keeps to one limb of one column.
__global__ void column_sums_kernel(ColumnSums task) {
  const std::int64_t features = task.rows.features;
  const std::int64_t place = grid_thread() % (features * task.format.limbs);
  const std::int64_t feature = place % features;
  const auto own_limb = static_cast<int>(place / features);
  Limb sum = 0;
  for_own_rows(task.rows.count, features * task.format.limbs, [&](std::int64_t row) {
    double term = value_at(task.rows, row, feature);
    if (task.means != nullptr)
      term = deviation_share(term, task.means[feature], task.ranges[feature]);
    const auto add = [&](int limb, Limb piece) { sum += limb == own_limb ? piece : 0; };
    if (task.weights == nullptr) return split_value(term, task.format, add);
    split_product(term, task.weights[row], task.format, add);
  });
  if (sum != 0) atomicAdd(&task.sums[place], sum);
}

__global__ void digests_kernel(DeviceRows rows, std::int64_t first_row, const double* weights,
                               Limb* sums) {
  const auto half = static_cast<int>(grid_thread() % 2);
  Limb sum = 0;
  for_own_rows(rows.count, 2, [&](std::int64_t row) {
    const double* const weight = weights != nullptr ? weights + row : nullptr;
    const auto digest = [&](const auto* values) {
      return row_digest(half, first_row + row, values + row * rows.features, rows.features, weight);
    };
    sum += rows.type == DataType::float64 ? digest(static_cast<const double*>(rows.values))
                                          : digest(static_cast<const float*>(rows.values));
  });
  atomicAdd(&sums[half], sum);
}

}  // namespace

cudaError_t count_sizes(const std::int32_t* labels, std::int64_t count, std::int64_t clusters,
                        Limb* sizes, cudaStream_t stream) {
  return launch(sizes_kernel, striding_blocks(count), block_threads, stream, labels, count,
                clusters, sizes);
}

cudaError_t add_exactly(const double* values, const double* weights, std::int64_t count, Limb* sum,
                        cudaStream_t stream) {
  static_assert(widest_format.limbs <= block_threads);
  return launch(exact_sum_kernel, striding_blocks(count), block_threads, stream, values, weights,
                count, widest_format, sum);
}

cudaError_t widen_extremes(const DeviceRows& rows, const double* weights, double largest,
                           const Extremes& found, cudaStream_t stream) {
  return launch(extremes_kernel, column_blocks(rows.count, rows.features), block_threads, stream,
                rows, weights, largest, found);
}

cudaError_t add_to_columns(const ColumnSums& task, cudaStream_t stream) {
  return launch(column_sums_kernel,
                column_blocks(task.rows.count, task.rows.features * task.format.limbs),
                block_threads, stream, task);
}

cudaError_t add_digests(const DeviceRows& rows, std::int64_t first_row, const double* weights,
                        Limb* sums, cudaStream_t stream) {
  return launch(digests_kernel, column_blocks(rows.count, 2), block_threads, stream, rows,
                first_row, weights, sums);
}

}  // namespace tilemeans::detail
