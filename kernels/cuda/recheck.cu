// The direct method, which also settles the rows whose pairs no screen could list.
//
// A block estimates 64 x 64 squared distances at a time from differences, in float32 or float64.
// Their error is relative to the distance itself, so no offset, outlier or frame can spoil them:
//
//   estimate <= scale^2 * D^2 * (1 + (d + 8) epsilon) + underflow.
//
// Only pairs whose estimate is within a row's limit get a canonical distance. Each half-warp holds
// four whole rows of the tile, so it does that by itself, for any number of candidates.

#include <cfloat>

#include "kernels/cuda/launch.cuh"

namespace tilemeans::detail {
namespace {

constexpr int tile = screen_position_multiple;
constexpr int depth = 16;  ///< Features in shared memory at once.
constexpr int span = 4;    ///< A thread has span x span estimates.
static_assert(span * canonical_lanes == tile && span * block_threads == tile * canonical_lanes);

/// Values are clamped to `largest`, which keeps estimates finite and never raises them.
template <class Real>
struct Precision;

template <>
struct Precision<float> {
  static constexpr double epsilon = FLT_EPSILON;
  static constexpr double underflow = 0x1p-110;
  static constexpr float largest = 0x1p50F;
};

template <>
struct Precision<double> {
  static constexpr double epsilon = DBL_EPSILON;
  static constexpr double underflow = 0x1p-1000;
  static constexpr double largest = 0x1p480;
};

/// At least the estimate of every pair whose canonical distance is `canonical` or less.
template <class Real>
__device__ Real estimate_limit(const Recheck& task, double canonical) {
  const auto d = static_cast<double>(task.rows.features);
  // Three times the estimate's own error also covers the canonical distance's, and rounding here.
  const double limit = (canonical + d * 0x1p-1070) * task.scale * task.scale *
                           (1 + 3 * (d + 8) * Precision<Real>::epsilon) +
                       Precision<Real>::underflow;
  const double never_exceeded = 4 * d * Precision<Real>::largest * Precision<Real>::largest;
  return limit < never_exceeded ? static_cast<Real>(limit) : static_cast<Real>(INFINITY);
}

/// Stored feature-major, padded so that the transposing stores spread over the banks.
template <class Real>
struct alignas(16) SharedTiles {
  Real rows[depth][tile + span];
  Real centroids[depth][tile + span];
};

/// A thread's share of a tile. Indices are -1 where the tile sticks out.
template <class Real>
struct Fragment {
  const std::int32_t* rows;  ///< `span` of them.
  Real estimates[span][span];
};

__device__ int half_warp_index() { return static_cast<int>(threadIdx.x / canonical_lanes); }

/// Half-warp h loads the rows 4h to 4h + 3 and the same positions, a feature to each lane.
template <class Real>
__device__ void estimate_tile(const Recheck& task, const std::int32_t* order,
                              SharedTiles<Real>& shared, Fragment<Real>& fragment) {
  const int lane = half_warp_lane();
  const int own = span * half_warp_index();
  const std::int64_t features = task.rows.features;
  const auto scaled = [scale = static_cast<Real>(task.scale)](Real value) {
    const Real largest = Precision<Real>::largest;
    value *= scale;
    return value > largest ? largest : value < -largest ? -largest : value;
  };
  for (int i = 0; i < span; ++i) {
    if (fragment.rows[i] >= 0)
      note_pairs(sizeof(Real) == 4 ? PairPrecision::single : PairPrecision::wide, span);
  }
  for (auto& row : fragment.estimates) {
    for (Real& estimate : row) estimate = 0;
  }
  for (std::int64_t first = 0; first < features; first += depth) {
    const int count = features - first < depth ? static_cast<int>(features - first) : depth;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < span && lane < count; ++i) {
      const std::int32_t row = fragment.rows[i];
      const std::int32_t centroid = order[own + i];
      shared.rows[lane][own + i] =
          row < 0 ? 0 : scaled(value_at<Real>(task.rows, row, first + lane));
      shared.centroids[lane][own + i] =
          centroid < 0
              ? 0
              : scaled(static_cast<Real>(task.centroids[centroid * features + first + lane]));
    }
    __syncthreads();
    if (fragment.rows[0] < 0) continue;
#pragma unroll 4
    for (int feature = 0; feature < count; ++feature) {
      Real centroids[span];
      for (int j = 0; j < span; ++j) centroids[j] = shared.centroids[feature][span * lane + j];
      for (int i = 0; i < span; ++i) {
        const Real row = shared.rows[feature][own + i];
        for (int j = 0; j < span; ++j) {
          const Real difference = row - centroids[j];
          fragment.estimates[i][j] = std::fma(difference, difference, fragment.estimates[i][j]);
        }
      }
    }
  }
}

/// Calls visit(column, canonical distance) on a whole half-warp for each of one row's candidates.
/// They come lowest estimate first, so a `visit` that lowers `limit` soon ends the walk.
template <class Real, class Visit>
__device__ void visit_candidates(const Recheck& task, const std::int32_t* order, std::int32_t row,
                                 const Real (&estimates)[span], const Real& limit, Visit visit) {
  const int first_column = span * half_warp_lane();
  unsigned waiting = 0;
  for (int j = 0; j < span; ++j) waiting |= order[first_column + j] >= 0 ? 1U << j : 0;
  while (true) {
    auto lowest = static_cast<Real>(INFINITY);
    int column = tile;
    for (int j = 0; j < span; ++j) {
      if ((waiting >> j & 1U) != 0 && estimates[j] <= limit && estimates[j] < lowest) {
        lowest = estimates[j];
        column = first_column + j;
      }
    }
    if ((__ballot_sync(half_warp_mask(), column < tile) & half_warp_mask()) == 0) return;
    // Any candidate will do, so the column rides in the low bits of a rounded estimate.
    const float capped = lowest < FLT_MAX ? static_cast<float>(lowest) : FLT_MAX;
    int key = column < tile ? (__float_as_int(capped) & -tile) | column : INT32_MAX;
    for (int apart = canonical_lanes / 2; apart > 0; apart /= 2) {
      const int other = __shfl_xor_sync(half_warp_mask(), key, apart);
      key = other < key ? other : key;
    }
    column = key % tile;
    if (column / span == half_warp_lane()) waiting &= ~(1U << (column % span));
    if (half_warp_lane() == 0) note_pairs(PairPrecision::canonical, 1);
    visit(column,
          half_warp_distance(task.rows, row, task.centroids + order[column] * task.rows.features));
  }
}

__device__ std::int32_t listed_rows(const SegmentWork& work) {
  return work.lists != nullptr ? work.list_sizes[blockIdx.y] : work.row_count;
}

/// The places in this block's list that it takes: a tile from `first`, and again a grid further on.
struct Places {
  std::int32_t first;
  std::int32_t end;
};

__device__ Places own_places(const Recheck& task, std::int32_t start) {
  const Places places{start + static_cast<std::int32_t>(blockIdx.x * tile),
                      lesser(listed_rows(task.work), start + task.launches.rows)};
  if (places.first >= places.end) note_idle_block();
  return places;
}

/// A half-warp's rows, from place `first` of this block's list on, and their limits.
template <class Real>
__device__ void take_rows(const Recheck& task, std::int32_t first, std::int32_t (&rows)[span],
                          Real (&limits)[span]) {
  const SegmentWork& work = task.work;
  for (int i = 0; i < span; ++i) {
    std::int32_t row = first + span * half_warp_index() + i;
    if (row >= listed_rows(work)) {
      row = -1;
    } else if (work.lists != nullptr) {
      row = work.lists[std::int64_t{blockIdx.y} * work.row_count + row];
    }
    rows[i] = row;
    limits[i] = row >= 0 && task.limits != nullptr ? estimate_limit<Real>(task, task.limits[row])
                                                   : static_cast<Real>(INFINITY);
  }
}

// On sm_75 two blocks of float64 would spill, and one keeps its few float64 units busy.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 750
constexpr int float64_blocks = 1;
#else
[[maybe_unused]] constexpr int float64_blocks = 2;
#endif

template <class Real>
__global__ void __launch_bounds__(block_threads, sizeof(Real) == 8 ? float64_blocks : 2)
    nearest_kernel(Recheck task, std::int32_t start, Finalist* finalists) {
  __shared__ SharedTiles<Real> shared;
  // They seldom change, and registers are short. A half-warp's first lane writes its own.
  __shared__ Finalist bests[block_threads / canonical_lanes][span];
  __shared__ std::int32_t all_rows[block_threads / canonical_lanes][span];
  __shared__ Real all_limits[block_threads / canonical_lanes][span];
  Finalist* const best = bests[half_warp_index()];
  std::int32_t* const rows = all_rows[half_warp_index()];
  Real* const limits = all_limits[half_warp_index()];
  const Places places = own_places(task, start);
  if (places.first >= places.end) return;
  Segment segment = task.work.segments[blockIdx.y];
  const bool abandoned = is_abandoned(task.launches);
  if (abandoned) segment.count = 0;
  for (std::int32_t first = places.first; first < places.end;
       first += static_cast<std::int32_t>(gridDim.x * tile)) {
    Fragment<Real> fragment{rows, {}};
    std::int32_t taken_rows[span];
    Real taken_limits[span];
    take_rows(task, first, taken_rows, taken_limits);
    for (int i = 0; i < span && half_warp_lane() == 0; ++i) {
      best[i] = abandoned ? Finalist{0, 0} : Finalist{INFINITY, -1};
      rows[i] = taken_rows[i];
      limits[i] = taken_limits[i];
    }
    __syncwarp(half_warp_mask());

    for (int position = segment.first; position < segment.first + segment.count; position += tile) {
      const std::int32_t* order = task.order + position;
      estimate_tile(task, order, shared, fragment);
#pragma unroll
      for (int i = 0; i < span; ++i) {
        if (fragment.rows[i] < 0) continue;
        visit_candidates(task, order, fragment.rows[i], fragment.estimates[i], limits[i],
                         [&](int column, double distance) {
                           if (!is_nearer(distance, order[column], best[i].distance, best[i].index))
                             return;
                           __syncwarp(half_warp_mask());
                           if (half_warp_lane() == 0) {
                             best[i] = {distance, order[column]};
                             limits[i] = estimate_limit<Real>(task, distance);
                           }
                           __syncwarp(half_warp_mask());
                         });
      }
    }
#pragma unroll
    for (int i = 0; i < span; ++i) {
      if (fragment.rows[i] < 0 || half_warp_lane() != 0) continue;
      finalists[std::int64_t{segment.group} * task.work.row_count + fragment.rows[i]] = best[i];
    }
    __syncwarp(half_warp_mask());
  }
}

/// A block keeps to one tile of candidates for all its rows, so it adds to each gain only once.
template <class Real>
__global__ void __launch_bounds__(block_threads, 2)
    gains_kernel(Recheck task, std::int32_t start, const double* weights, const Jury* jury,
                 Limb* gains) {
  __shared__ SharedTiles<Real> shared;
  __shared__ Limb tile_gains[tile];
  const Places places = own_places(task, start);
  if (places.first >= places.end || is_abandoned(task.launches)) return;
  const Segment segment = task.work.segments[blockIdx.y];
  for (int position = segment.first; position < segment.first + segment.count; position += tile) {
    const std::int32_t* order = task.order + position;
    if (threadIdx.x < tile) tile_gains[threadIdx.x] = 0;
    for (std::int32_t first = places.first; first < places.end;
         first += static_cast<std::int32_t>(gridDim.x * tile)) {
      std::int32_t rows[span];
      Real limits[span];
      take_rows(task, first, rows, limits);
      Fragment<Real> fragment{rows, {}};
      estimate_tile(task, order, shared, fragment);
#pragma unroll
      for (int i = 0; i < span; ++i) {
        const std::int32_t row = fragment.rows[i];
        if (row < 0 || task.limits[row] == 0) continue;
        visit_candidates(
            task, order, row, fragment.estimates[i], limits[i], [&](int column, double distance) {
              if (half_warp_lane() != 0) return;
              const double say = jury->say(task.limits[row], weights != nullptr ? weights[row] : 1);
              atomicAdd(&tile_gains[column], seeding_gain(task.limits[row], distance, say));
            });
      }
    }
    __syncthreads();
    if (threadIdx.x < tile && tile_gains[threadIdx.x] != 0) {
      atomicAdd(&gains[order[threadIdx.x]], tile_gains[threadIdx.x]);
    }
  }
}

/// List sizes are known only on the device, so a grid that fills the card strides over them.
template <class Kernel, class... Arguments>
cudaError_t launch_slices(Kernel kernel, const Recheck& task, cudaStream_t stream,
                          const Arguments&... arguments) {
  const int tiles = ceil_div(lesser(task.work.row_count, task.launches.rows), tile);
  const int most = task.launches.multiprocessors * ceil_div(8, task.work.segment_count);
  const dim3 grid(static_cast<unsigned>(lesser(tiles, most)),
                  static_cast<unsigned>(task.work.segment_count));
  return for_each_slice(task.work.row_count, task.launches, [&](std::int32_t start) {
    return launch(kernel, grid, block_threads, stream, task, start, arguments...);
  });
}

}  // namespace

cudaError_t recheck_nearest(const Recheck& task, Finalist* finalists, cudaStream_t stream) {
  const auto kernel = task.single_precision ? nearest_kernel<float> : nearest_kernel<double>;
  return launch_slices(kernel, task, stream, finalists);
}

cudaError_t recheck_gains(const Recheck& task, const double* weights, const Jury* jury, Limb* gains,
                          cudaStream_t stream) {
  const auto kernel = task.single_precision ? gains_kernel<float> : gains_kernel<double>;
  return launch_slices(kernel, task, stream, weights, jury, gains);
}

}  // namespace tilemeans::detail
