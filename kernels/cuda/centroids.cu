// Prepares a page of centroids for a search: puts neighbours in the same group, and finds out
// which moved. None of this can change a label.

#include "kernels/cuda/launch.cuh"

namespace tilemeans::detail {
namespace {

__global__ void start_order_kernel(GroupLayout layout, std::int32_t* order, Segment* segments,
                                   Segment* whole) {
  const auto position = static_cast<std::int32_t>(grid_thread());
  if (position < layout.groups()) segments[position] = layout.segment(position);
  if (position == 0 && whole != nullptr) *whole = {0, layout.positions(), 0};
  if (position < layout.positions()) order[position] = position < layout.centroids ? position : -1;
}

__global__ void narrow_kernel(const double* values, std::int64_t count, float* narrowed) {
  for (std::int64_t item = grid_thread(); item < count; item += grid_threads())
    narrowed[item] = static_cast<float>(values[item]);
}

/// A pole is the mean of a sample of one half of a span.
__global__ void poles_kernel(Bisection task) {
  const std::int64_t features = task.centroids.features;
  const std::int64_t first = grid_thread() / features * task.half_span;
  if (first >= task.centroids.count) return;
  const std::int64_t members = lesser<std::int64_t>(task.half_span, task.centroids.count - first);
  const std::int64_t sampled = lesser<std::int64_t>(members, 256);
  double sum = 0;
  for (std::int64_t i = 0; i < sampled; ++i)
    sum += task.centroids[task.order[first + i * members / sampled]][grid_thread() % features];
  task.poles[grid_thread()] = sum / static_cast<double>(sampled);
}

/// Keys keep each span apart, and within it say which pole is the nearer.
__global__ void pole_keys_kernel(Bisection task) {
  const std::int64_t position = grid_thread() / canonical_lanes;
  if (position >= task.centroids.count) return;
  const std::int64_t features = task.centroids.features;
  const std::int64_t span = position / (2 * task.half_span);
  double lean = 0;
  if ((2 * span + 1) * task.half_span < task.centroids.count) {
    const double* const centroid = task.centroids[task.order[position]];
    const double* const left = task.poles + 2 * span * features;
    lean = half_warp_distance(centroid, left, features) -
           half_warp_distance(centroid, left + features, features);
  }
  if (half_warp_lane() == 0)
    task.sort.keys[0][position] = static_cast<std::uint64_t>(span) << 32 | ordered_bits(lean) >> 32;
}

__global__ void motion_kernel(Centroids now, double* last, BoundModel bounds,
                              CentroidMotion* motions) {
  const std::int64_t index = grid_thread() / canonical_lanes;
  if (index >= now.count) return;
  double* const kept = last + index * now.features;
  double sum = 0;
  bool moved = false;
  for (std::int64_t f = half_warp_lane(); f < now.features; f += canonical_lanes) {
    if (now[index][f] == kept[f]) continue;
    moved = true;
    sum += square(now[index][f] - kept[f]);
    kept[f] = now[index][f];
  }
  const double distance = add_canonical_lanes(sum);
  moved = (__ballot_sync(half_warp_mask(), moved) & half_warp_mask()) != 0;
  if (half_warp_lane() == 0) motions[index].drift = moved ? bounds.upper_bound(distance) : 0;
}

/// A block takes a group.
__global__ void movers_kernel(GroupLayout layout, std::int32_t* order, Segment* segments,
                              CentroidMotion* motions, GroupMotion* group_motions) {
  __shared__ int moved;
  __shared__ int drift_bits;  // Floats that are not negative are ordered as their bits are.
  const auto thread = static_cast<int>(threadIdx.x);
  const auto group = static_cast<int>(blockIdx.x);
  if (thread == 0) moved = drift_bits = 0;
  __syncthreads();
  const Segment whole = layout.segment(group);
  const std::int32_t members = lesser(whole.count, layout.centroids - whole.first);
  std::int32_t* const movers = order + layout.positions() + whole.first;
  for (int i = thread; i < members; i += block_threads) {
    const std::int32_t index = order[whole.first + i];
    motions[index].group = group;
    if (motions[index].drift == 0) continue;
    movers[atomicAdd(&moved, 1)] = index;
    atomicMax(&drift_bits, __float_as_int(motions[index].drift));
  }
  __syncthreads();
  for (int i = moved + thread; i < whole.count; i += block_threads) movers[i] = -1;
  if (thread != 0) return;
  segments[layout.groups() + group] = {layout.positions() + whole.first,
                                       round_up(moved, screen_position_multiple), group};
  group_motions[group] = {__int_as_float(drift_bits), members, moved};
}

}  // namespace

cudaError_t start_order(const GroupLayout& layout, std::int32_t* order, Segment* segments,
                        Segment* whole, cudaStream_t stream) {
  return launch(start_order_kernel, blocks_for(layout.positions()), block_threads, stream, layout,
                order, segments, whole);
}

cudaError_t narrow_values(const double* values, std::int64_t count, float* narrowed,
                          cudaStream_t stream) {
  return launch(narrow_kernel, striding_blocks(count), block_threads, stream, values, count,
                narrowed);
}

cudaError_t bisect_spans(const Bisection& task, cudaStream_t stream) {
  const std::int64_t count = task.centroids.count;
  const std::int64_t poles = ceil_div(count, task.half_span);
  cudaError_t status = launch(poles_kernel, blocks_for(poles * task.centroids.features),
                              block_threads, stream, task);
  if (status != cudaSuccess) return status;
  status = launch(pole_keys_kernel, blocks_for(count, block_threads / canonical_lanes),
                  block_threads, stream, task);
  if (status != cudaSuccess) return status;
  int bits = 32;
  while (std::int64_t{2} << (bits - 32) < poles) ++bits;
  return sort_by_key(task.sort, task.order, static_cast<std::int32_t>(count), bits, stream);
}

cudaError_t track_motion(Centroids now, double* last, const BoundModel& bounds,
                         CentroidMotion* motions, cudaStream_t stream) {
  return launch(motion_kernel, blocks_for(now.count, block_threads / canonical_lanes),
                block_threads, stream, now, last, bounds, motions);
}

cudaError_t list_movers(const GroupLayout& layout, std::int32_t* order, Segment* segments,
                        CentroidMotion* motions, GroupMotion* group_motions, cudaStream_t stream) {
  return launch(movers_kernel, blocks_for(layout.groups(), 1), block_threads, stream, layout, order,
                segments, motions, group_motions);
}

}  // namespace tilemeans::detail
