// The prefix: a short vector for each point, such that no two are farther apart than their points.
//
// Let v be a point in the frame, clamped to the halves' box, and B a matrix of m axes whose dot
// products have no eigenvalue above 1. Then I - B'B has a square root T, and |v|^2 = |Bv|^2 +
// |Tv|^2. The prefix is Bv and the length |Tv|. Lengths differ by no more than their vectors do, so
// it lengthens no distance, however poor the axes are.
//
// Float32 moves each coordinate by under (d + 8) 2^-24 |v|, and so all of them by
// w |v|, with w = sqrt(m) (d + 8) 2^-24. The rest is the root of a difference that is known within
// (3w + (d + m + 8) 2^-23) |v|^2, so it lies between two roots. A point's error has both parts.

#include "kernels/common/random.hpp"
#include "kernels/cuda/placing.cuh"

namespace tilemeans::detail {
namespace {

constexpr int rounds_of_iterating = 3;

/// Row-major with `width` columns, of which the first `count` are axes.
struct AxisTable {
  float* values;
  std::int64_t rows;
  int width;
  int count;

  __device__ float& at(std::int64_t row, int axis) const { return values[row * width + axis]; }
};

/// Evenly spaced points.
struct Sample {
  DeviceRows points;
  Placing placing;
  std::int64_t count;

  __device__ float at(std::int64_t index, std::int64_t feature) const {
    const double value = value_at(points, index * points.count / count, feature);
    return static_cast<float>(clamped(placed(placing, value, feature), largest_half));
  }
};

/// Sets out[row][axis] = entry(row, axis), with a thread for each.
template <class Entry>
__device__ void fill_table(const AxisTable& out, Entry entry) {
  const std::int64_t row = grid_thread() / out.width;
  const auto axis = static_cast<int>(grid_thread() % out.width);
  if (row < out.rows) out.at(row, axis) = axis < out.count ? entry(row, axis) : 0;
}

__global__ void random_axes_kernel(AxisTable axes) {
  fill_table(axes, [](std::int64_t feature, int axis) {
    return static_cast<float>(RandomStream(axis).bits(feature) >> 48) - 0x1p15F;
  });
}

/// With `Transposed`, out = sample' in. Without it, out = sample in.
template <bool Transposed>
__global__ void sample_product_kernel(Sample sample, AxisTable in, AxisTable out) {
  fill_table(out, [&](std::int64_t row, int axis) {
    float sum = 0;
    for (std::int64_t i = 0; i < in.rows; ++i)
      sum = fmaf(Transposed ? sample.at(i, row) : sample.at(row, i), in.at(i, axis), sum);
    return sum * 0x1p-24F;  // So that no square overflows.
  });
}

/// The axes' dot products with each other, in float64.
struct Gram {
  double* values;
  int width;

  __device__ double& at(int a, int b) const { return values[a * width + b]; }
};

__global__ void gram_kernel(AxisTable axes, Gram gram) {
  const auto a = static_cast<int>(grid_thread() / gram.width);
  const auto b = static_cast<int>(grid_thread() % gram.width);
  double sum = 0;
  for (std::int64_t f = 0; f < axes.rows; ++f)
    sum += static_cast<double>(axes.at(f, a)) * axes.at(f, b);
  gram.at(a, b) = sum;
}

/// Leaves the Cholesky factor R above the diagonal, and on it the reciprocals of R's. A thread
/// takes a column. An axis that adds little to the earlier ones gets 0, as the remainder is only
/// noise.
__global__ void __launch_bounds__(widest_prefix) cholesky_kernel(Gram gram) {
  const auto own = static_cast<int>(threadIdx.x);
  const double squared = gram.at(own, own);
  for (int done = 0; done < gram.width; ++done) {
    if (own == done) {
      const double left = gram.at(own, own);
      gram.at(own, own) = left > 0x1p-32 * squared + 0x1p-100 ? 1 / sqrt(left) : 0;
    }
    __syncthreads();
    if (own > done) gram.at(done, own) *= gram.at(done, done);
    __syncthreads();
    for (int row = done + 1; row <= own; ++row)
      gram.at(row, own) -= gram.at(done, row) * gram.at(done, own);
  }
}

/// Divides the axes by R, which makes them orthonormal. A thread takes a feature.
__global__ void orthonormal_kernel(Gram factor, AxisTable axes) {
  const std::int64_t feature = grid_thread();
  for (int axis = 0; feature < axes.rows && axis < axes.count; ++axis) {
    double left = axes.at(feature, axis);
    for (int earlier = 0; earlier < axis; ++earlier)
      left -= axes.at(feature, earlier) * factor.at(earlier, axis);
    // No entry of a unit vector is larger, and whatever rounding did, it must be finite.
    axes.at(feature, axis) =
        static_cast<float>(fmin(fmax(left * factor.at(axis, axis), -1.0), 1.0));
  }
}

/// Bytes have one range, and principal axes very unequal ones. A cosine transform mixes them into
/// axes of the same span along which points spread about equally.
__global__ void mix_kernel(AxisTable in, AxisTable out) {
  fill_table(out, [&](std::int64_t feature, int axis) {
    const auto count = static_cast<float>(in.count);
    float sum = 0;
    for (int i = 0; i < in.count; ++i) {
      const auto turns = static_cast<float>(i * (2 * axis + 1) % (4 * in.count)) / count;
      sum += sqrtf((i == 0 ? 1.0F : 2.0F) / count) * cospif(turns / 2) * in.at(feature, i);
    }
    return sum;
  });
}

/// Divides the axes by the root of the largest sum of one's dot products in magnitude, which no
/// eigenvalue exceeds (Gershgorin). 2^-16 covers float64 here and rounding the result.
__global__ void __launch_bounds__(widest_prefix)
    shrink_kernel(Gram gram, AxisTable axes, double bound_scale) {
  __shared__ double sums[widest_prefix];
  const auto own = static_cast<int>(threadIdx.x);
  double sum = 0;
  for (int other = 0; other < axes.count; ++other) sum += fabs(gram.at(other, own));
  sums[own] = sum;
  __syncthreads();
  double stretch = 1;
  for (int other = 0; other < axes.count; ++other) stretch = fmax(stretch, sums[other]);
  const double factor = (1 - 0x1p-16) / sqrt(1 + (stretch - 1) * bound_scale);
  for (std::int64_t f = 0; own < axes.count && f < axes.rows; ++f)
    axes.at(f, own) = static_cast<float>(axes.at(f, own) * factor);
}

constexpr int projected_rows = 16;
constexpr int projected_features = 64;

/// A block takes 16 rows, and a thread one coordinate of each.
template <class Real>
__global__ void __launch_bounds__(widest_prefix) project_kernel(Projection task) {
  constexpr int pitch = projected_rows + 4;
  __shared__ __align__(16) float tile[greater(projected_features, widest_prefix)][pitch];
  const auto own = static_cast<int>(threadIdx.x);
  const int width = task.prefix.width;
  const std::int64_t features = task.source.features;
  const std::int64_t first_row = std::int64_t{blockIdx.x} * projected_rows;
  const auto rows =
      static_cast<int>(lesser<std::int64_t>(projected_rows, task.source.count - first_row));
  if (__syncthreads_or(own < rows && !is_closed(task.only_open, first_row + own)) == 0)
    return note_idle_block();

  float sums[projected_rows] = {};
  float squared = 0;  // Of row `own`.
  for (std::int64_t first = 0; first < features; first += projected_features) {
    const auto count = static_cast<int>(lesser<std::int64_t>(projected_features, features - first));
    for (int item = own; item < projected_rows * projected_features; item += width) {
      const int row = item / projected_features;
      const std::int64_t feature = first + item % projected_features;
      if (feature >= features) continue;
      const Real value = value_at<Real>(task.source, first_row + min(row, rows - 1), feature);
      tile[item % projected_features][row] =
          static_cast<float>(clamped(placed(task.prefix.placing, value, feature), largest_half));
    }
    __syncthreads();
#pragma unroll 4
    for (int f = 0; f < count; ++f) {
      const float along = task.prefix.axes[(first + f) * width + own];
#pragma unroll
      for (int row = 0; row < projected_rows; ++row)
        sums[row] = fmaf(along, tile[f][row], sums[row]);
      squared = fmaf(tile[f][own % projected_rows], tile[f][own % projected_rows], squared);
    }
    __syncthreads();
  }
  const int axes = width - rest_coordinates;
#pragma unroll
  for (int row = 0; row < projected_rows; ++row) {
    tile[own][row] = sums[row];
    if (row < rows && own < axes) task.coordinates[(first_row + row) * width + own] = sums[row];
  }
  __syncthreads();
  if (own >= rows) return;

  float explained = 0;
  for (int axis = 0; axis < axes; ++axis)
    explained = fmaf(tile[axis][own], tile[axis][own], explained);
  const auto d = static_cast<float>(features);
  const auto m = static_cast<float>(width);
  const float wander = sqrtf(m) * (d + 8) * 0x1p-24F;
  const float doubt = (3 * wander + (d + m + 8) * 0x1p-23F) * squared + least_bound * least_bound;
  const float shortest = sqrtf(fmaxf(squared - explained - doubt, 0));
  const float longest = sqrtf(fmaxf(squared - explained + doubt, 0));
  static_assert(rest_coordinates == 4, "four halves of a length have that length");
  for (int part = 0; part < rest_coordinates; ++part) {
    task.coordinates[(first_row + own) * width + axes + part] =
        ((shortest + longest) / 2 - task.usual_rest) / 2;
  }
  task.errors[first_row + own] = (longest - shortest) / 2 + wander * sqrtf(squared) +
                                 0x1p-20F * (sqrtf(squared) + task.usual_rest) + least_bound;
}

}  // namespace

cudaError_t find_axes(const Prefix& prefix, const DeviceRows& points, float* scratch,
                      double bound_scale, cudaStream_t stream) {
  const int count = prefix.width - rest_coordinates;
  const Sample sample{points, prefix.placing,
                      lesser<std::int64_t>(points.count, most_axes_samples)};
  const std::int64_t width = prefix.width;
  const Gram gram{reinterpret_cast<double*>(scratch), prefix.width};
  const AxisTable axes{scratch + 2 * width * width, points.features, prefix.width, count};
  const AxisTable coordinates{axes.values + points.features * width, sample.count, prefix.width,
                              count};
  const AxisTable mixed{prefix.axes, points.features, prefix.width, count};

  cudaError_t status = cudaSuccess;
  const auto run = [&](std::int64_t threads, auto kernel, const auto&... arguments) {
    if (status == cudaSuccess)
      status = launch(kernel, blocks_for(threads, width), prefix.width, stream, arguments...);
  };
  run(axes.rows * width, random_axes_kernel, axes);
  for (int round = 0; round < rounds_of_iterating; ++round) {
    run(sample.count * width, sample_product_kernel<false>, sample, axes, coordinates);
    run(axes.rows * width, sample_product_kernel<true>, sample, coordinates, axes);
    run(width * width, gram_kernel, axes, gram);
    run(width, cholesky_kernel, gram);
    run(axes.rows, orthonormal_kernel, gram, axes);
  }
  run(axes.rows * width, mix_kernel, axes, mixed);
  run(width * width, gram_kernel, mixed, gram);
  run(width, shrink_kernel, gram, mixed, bound_scale);
  return status;
}

cudaError_t project(const Projection& task, cudaStream_t stream) {
  return launch(places_narrowly(task.prefix.placing, task.source) ? project_kernel<float>
                                                                  : project_kernel<double>,
                blocks_for(task.source.count, projected_rows), task.prefix.width, stream, task);
}

}  // namespace tilemeans::detail
