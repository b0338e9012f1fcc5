// The search for few features. Rows that are neighbours along a space-filling curve share a
// bounding box, and so do runs of neighbouring centroids. A block rules out centroids for a whole
// box of rows, and then each thread measures its row against the few that are left.
//
// The bounds need no allowance for error. They are the canonical formula itself, applied to the
// smallest or largest difference in each feature, and every rounding in it is monotonic.

#include "kernels/cuda/launch.cuh"

namespace tilemeans::detail {
namespace {

/// A point is a box whose corners are the same.
struct Box {
  const double* low;
  const double* high;
};

__device__ Box point(const double* values) { return {values, values}; }

__device__ Box box_at(const double* boxes, std::int64_t index, int features) {
  return {boxes + 2 * index * features, boxes + (2 * index + 1) * features};
}

/// The canonical sum of squares for at most `Width` features; the other lanes would hold 0.
template <int Width, class Difference>
__device__ double sum_of_squares(int features, Difference difference) {
  double lanes[Width];
  for (int feature = 0; feature < Width; ++feature) {
    const double value = feature < features ? difference(feature) : 0;
    lanes[feature] = value * value;
  }
  for (int apart = Width / 2; apart > 0; apart /= 2) {
    for (int lane = 0; lane < apart; ++lane) lanes[lane] += lanes[lane + apart];
  }
  return lanes[0];
}

template <int Width>
__device__ double least_distance(Box a, Box b, int features) {
  return sum_of_squares<Width>(
      features, [&](int f) { return fmax(fmax(a.low[f] - b.high[f], b.low[f] - a.high[f]), 0.0); });
}

template <int Width>
__device__ double greatest_distance(Box a, Box b, int features) {
  return sum_of_squares<Width>(
      features, [&](int f) { return fmax(a.high[f] - b.low[f], b.high[f] - a.low[f]); });
}

/// A list in shared memory that remembers having overflowed.
template <int Capacity>
struct Shortlist {
  int count;
  std::int32_t items[Capacity];

  __device__ void add(std::int32_t item) {
    if (const int place = atomicAdd(&count, 1); place < Capacity) items[place] = item;
  }
  __device__ bool complete() const { return count <= Capacity; }
};

/// What a block learns about its box of rows.
struct Neighbourhood {
  unsigned long long reach_bits;  ///< No row is farther than this from its nearest centroid.
  Shortlist<512> runs;
  Shortlist<64> centroids;
  int pairs;

  __device__ double reach() const { return double_from_bits(reach_bits); }

  /// By all threads together. Doubles that are not negative are ordered as their bits are.
  __device__ double lower_reach(double distance) {
    if (distance < INFINITY)
      atomicMin(&reach_bits, static_cast<unsigned long long>(bits_of(distance)));
    __syncthreads();
    return reach();
  }
};

template <int Width>
class BoxSearcher {
 public:
  __device__ BoxSearcher(const BoxSearch& task, Neighbourhood& near)
      : task_(task),
        near_(near),
        features_(static_cast<int>(task.rows.features)),
        all_runs_(ceil_div(task.centroid_count, centroids_per_box)) {}

  /// By all threads together: lists the runs, and then the centroids, that a row could choose.
  __device__ void shortlist(Box rows) const {
    const auto thread = static_cast<int>(threadIdx.x);
    double reach = INFINITY;
    for (int run = thread; run < all_runs_; run += rows_per_box) {
      reach = fmin(reach, greatest_distance<Width>(rows, run_box(run), features_));
    }
    reach = near_.lower_reach(reach);
    for (int run = thread; run < all_runs_; run += rows_per_box) {
      if (least_distance<Width>(rows, run_box(run), features_) <= reach) near_.runs.add(run);
    }
    __syncthreads();
    reach = INFINITY;
    for_each_listed_centroid([&](std::int32_t index) {
      reach = fmin(reach, greatest_distance<Width>(rows, point(centroid(index)), features_));
    });
    reach = near_.lower_reach(reach);
    for_each_listed_centroid([&](std::int32_t index) {
      if (least_distance<Width>(rows, point(centroid(index)), features_) <= reach) {
        near_.centroids.add(index);
      }
    });
    __syncthreads();
  }

  __device__ std::int32_t nearest(const double (&row)[Width], int& pairs) const {
    Finalist best{INFINITY, -1};
    const auto measure = [&](std::int32_t index) {
      const double* values = centroid(index);
      const double distance =
          sum_of_squares<Width>(features_, [&](int f) { return row[f] - values[f]; });
      if (is_nearer(distance, index, best.distance, best.index)) best = {distance, index};
      ++pairs;
    };
    if (near_.centroids.complete()) {
      for (int i = 0; i < near_.centroids.count; ++i) measure(near_.centroids.items[i]);
      return best.index;
    }

    // Centroids are dense here, so each row rules out runs for itself, starting with the closest.
    const auto measure_run = [&](int run) {
      const int first = run * centroids_per_box;
      for (int at = first; at < first + centroids_per_box && at < task_.centroid_count; ++at) {
        measure(task_.centroid_order[at]);
      }
    };
    const auto gap = [&](int run) {
      return least_distance<Width>(point(row), run_box(run), features_);
    };
    Finalist closest{INFINITY, 0};
    for (int i = 0; i < listed_runs(); ++i) {
      const int run = listed_run(i);
      if (const double distance = gap(run); distance < closest.distance) closest = {distance, run};
    }
    measure_run(closest.index);
    for (int i = 0; i < listed_runs(); ++i) {
      const int run = listed_run(i);
      if (run != closest.index && gap(run) <= best.distance) measure_run(run);
    }
    return best.index;
  }

 private:
  __device__ Box run_box(int run) const { return box_at(task_.centroid_boxes, run, features_); }
  __device__ const double* centroid(std::int64_t index) const {
    return task_.centroids + index * features_;
  }
  __device__ int listed_runs() const {
    return near_.runs.complete() ? near_.runs.count : all_runs_;
  }
  __device__ int listed_run(int i) const { return near_.runs.complete() ? near_.runs.items[i] : i; }

  template <class Visit>
  __device__ void for_each_listed_centroid(Visit visit) const {
    const int items = listed_runs() * centroids_per_box;
    for (auto item = static_cast<int>(threadIdx.x); item < items; item += rows_per_box) {
      const int at =
          listed_run(item / centroids_per_box) * centroids_per_box + item % centroids_per_box;
      if (at < task_.centroid_count) visit(task_.centroid_order[at]);
    }
  }

  const BoxSearch& task_;
  Neighbourhood& near_;
  int features_;
  int all_runs_;
};

template <int Width>
__global__ void __launch_bounds__(rows_per_box, 4)
    search_kernel(BoxSearch task, std::int32_t start) {
  __shared__ Neighbourhood near;
  const std::int64_t place = start + grid_thread();
  if (is_abandoned(task.launches)) {
    if (place < task.rows.count) task.labels[task.row_order[place]] = 0;
    return;
  }
  if (threadIdx.x == 0) {
    near.reach_bits = bits_of(INFINITY);
    near.runs.count = near.centroids.count = near.pairs = 0;
  }
  __syncthreads();
  const auto features = static_cast<int>(task.rows.features);
  const BoxSearcher<Width> searcher(task, near);
  searcher.shortlist(box_at(task.row_boxes, place / rows_per_box, features));

  if (place < task.rows.count) {
    const std::int32_t row = task.row_order[place];
    if (near.centroids.count == 1) {
      task.labels[row] = near.centroids.items[0];
    } else {
      double values[Width];
      for (int f = 0; f < Width; ++f) values[f] = f < features ? value_at(task.rows, row, f) : 0;
      int pairs = 0;
      task.labels[row] = searcher.nearest(values, pairs);
      note_pairs(PairPrecision::canonical, pairs);
      atomicAdd(&near.pairs, pairs);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0 && near.pairs != 0) {
    atomicAdd(&task.counters->pairs_scored,
              static_cast<unsigned long long>(static_cast<unsigned>(near.pairs)));
  }
}

/// Interleaves the features' bits, after squeezing each into (0, 1) in a way that no outlier
/// upsets.
__global__ void keys_kernel(DeviceRows rows, const double* centre, double scale,
                            std::uint64_t* keys, std::int32_t* indices) {
  const std::int64_t row = grid_thread();
  if (row >= rows.count) return;
  const auto features = static_cast<int>(rows.features);
  const int bits = features == 1 ? 22 : 32 / features;
  std::uint32_t key = 0;
  for (int feature = 0; feature < features; ++feature) {
    const double offset = (value_at(rows, row, feature) - centre[feature]) * scale;
    const auto value = static_cast<float>(fmin(fmax(offset, -0x1p24), 0x1p24));
    const float fraction = 0.5F + 0.5F * value / (fabsf(value) + typical_radius);
    const auto cell = static_cast<std::uint32_t>(fraction * static_cast<float>(1U << bits));
    for (int bit = 0; bit < bits; ++bit) key |= (cell >> bit & 1U) << (bit * features + feature);
  }
  keys[row] = key;
  indices[row] = static_cast<std::int32_t>(row);
}

__global__ void boxes_kernel(DeviceRows rows, const std::int32_t* order, int run_length,
                             double* boxes) {
  const std::int64_t box = grid_thread() / rows.features;
  const std::int64_t feature = grid_thread() % rows.features;
  const std::int64_t first = box * run_length;
  if (first >= rows.count) return;
  double low = INFINITY;
  double high = -INFINITY;
  for (std::int64_t place = first; place < first + run_length && place < rows.count; ++place) {
    const double value = value_at(rows, order[place], feature);
    low = fmin(low, value);
    high = fmax(high, value);
  }
  boxes[2 * box * rows.features + feature] = low;
  boxes[(2 * box + 1) * rows.features + feature] = high;
}

}  // namespace

cudaError_t make_spatial_keys(const DeviceRows& rows, const double* centre, double scale,
                              std::uint64_t* keys, std::int32_t* indices, cudaStream_t stream) {
  return launch(keys_kernel, blocks_for(rows.count), block_threads, stream, rows, centre, scale,
                keys, indices);
}

cudaError_t make_boxes(const DeviceRows& points, const std::int32_t* order, int run_length,
                       double* boxes, cudaStream_t stream) {
  return launch(boxes_kernel, blocks_for(ceil_div(points.count, run_length) * points.features),
                block_threads, stream, points, order, run_length, boxes);
}

cudaError_t search_boxes(const BoxSearch& task, cudaStream_t stream) {
  const auto kernel = task.rows.features <= 2   ? search_kernel<2>
                      : task.rows.features <= 4 ? search_kernel<4>
                                                : search_kernel<max_box_features>;
  return for_each_slice(task.rows.count, task.launches, [&](std::int32_t start) {
    const std::int32_t rows = lesser(task.launches.rows, task.rows.count - start);
    return launch(kernel, blocks_for(rows, rows_per_box), rows_per_box, stream, task, start);
  });
}

}  // namespace tilemeans::detail
