// What is decided for each row, by one thread: which groups to screen, whether the screen settled
// it, and which finalist wins. Each costs a few words of traffic per row and group.
//
// A history holds, for each row, its label, an upper bound on the distance to that centroid, and
// for each group a lower bound on the distance to every member other than that centroid.

#include "kernels/cuda/launch.cuh"

namespace tilemeans::detail {
namespace {

__device__ std::uint32_t bit(int group) { return 1U << group; }

__device__ OpenGroups every_group(int groups) { return {whole_warp >> (max_groups - groups), 0}; }

__device__ float& lower_bound_at(const Decisions& task, int group, std::int64_t row) {
  return task.lower_bounds[group * task.lower_bound_stride + row];
}

/// Appends the row of each of a block's threads to its open groups' lists, with one global atomic
/// for each list. Thread s gets the number of rows that the block added to list s.
__device__ int append_to_lists(const Decisions& task, std::int64_t row, OpenGroups open,
                               std::int32_t* list_sizes) {
  __shared__ int places[max_segments];
  const int first_segment = open.stayed != 0 ? task.groups : 0;
  const bool owns_list = threadIdx.x < max_segments;
  if (owns_list) places[threadIdx.x] = 0;
  __syncthreads();
  for (int group = 0; group < task.groups; ++group) {
    if ((open.mask & bit(group)) != 0) atomicAdd(&places[first_segment + group], 1);
  }
  __syncthreads();
  const int added = owns_list ? places[threadIdx.x] : 0;
  if (added > 0) places[threadIdx.x] = atomicAdd(&list_sizes[threadIdx.x], added);
  __syncthreads();
  for (int group = 0; group < task.groups; ++group) {
    if ((open.mask & bit(group)) == 0) continue;
    const std::int64_t segment = first_segment + group;
    task.lists[segment * task.rows.count + atomicAdd(&places[segment], 1)] =
        static_cast<std::int32_t>(row);
  }
  return added;
}

__device__ OpenGroups select_for_row(const Decisions& task, std::int64_t row) {
  const CentroidMotion own = task.centroid_motions[task.labels[row]];
  const bool stayed = own.drift == 0;
  float upper = task.upper_bounds[row];
  if (!stayed) task.upper_bounds[row] = upper = (upper + own.drift) * rounded_up;
  const float reach = task.bounds.reach(upper);

  std::uint32_t mask = 0;
  for (int group = 0; group < task.groups; ++group) {
    const float drift = task.group_motions[group].drift;
    if (stayed && drift == 0) continue;
    if (task.lower_bounds != nullptr) {
      // An open group keeps its old bound, which still holds for the members that stood still.
      float& lower = lower_bound_at(task, group, row);
      const float moved_lower = drift == 0 ? lower : (lower - drift) * rounded_down;
      if (moved_lower > reach) {
        lower = moved_lower;
        continue;
      }
    }
    mask |= bit(group);
  }
  // A centroid that moved competes like any other.
  if (!stayed && mask != 0) mask |= bit(own.group);
  return {mask, stayed ? 1 : 0};
}

__global__ void select_kernel(Decisions task, std::int32_t* list_sizes, PassCounts* counters) {
  const std::int64_t row = grid_thread();
  OpenGroups open{0, 0};
  const bool has_history = task.centroid_motions != nullptr;
  if (row < task.rows.count) {
    if (has_history) {
      open = select_for_row(task, row);
    } else if (task.ceilings[row] > 0) {
      open = every_group(task.groups);
    }
    task.open_groups[row] = open;
  }
  const int added = append_to_lists(task, row, open, list_sizes);
  if (added == 0 || !has_history) return;
  const int segment = static_cast<int>(threadIdx.x);
  const GroupMotion group = task.group_motions[segment % task.groups];
  const auto members = static_cast<unsigned>(segment < task.groups ? group.members : group.moved);
  atomicAdd(&counters->pairs_scored, static_cast<unsigned long long>(added) * members);
}

/// Returns the groups that the re-check has to look at: none if the row is settled.
__device__ std::uint32_t judge_row(const Decisions& task, const ScreenOutcome& outcome,
                                   std::int64_t row, OpenGroups open) {
  const auto leaders_of = [&](int group) {
    return outcome.leaders[std::int64_t{group} * task.rows.count + row];
  };
  const RoundedNorms norms = outcome.row_norms[row];
  const float largest_residual = *outcome.largest_residual;

  // The lowest score gives an upper bound, and so does a centroid that the row already has.
  Leaders front{INFINITY, INFINITY, 0};
  int front_group = 0;
  for (int group = 0; group < task.groups; ++group) {
    if ((open.mask & bit(group)) == 0) continue;
    if (const Leaders leaders = leaders_of(group); leaders.best < front.best) {
      front = leaders;
      front_group = group;
    }
  }
  const float front_upper =
      task.bounds.screen_upper(front.best, norms, outcome.centroid_norms[front.position]);
  float upper = outcome.all_under_ceiling ? INFINITY : front_upper;
  if (open.stayed != 0) upper = fminf(upper, task.upper_bounds[row]);
  if (task.ceilings != nullptr) upper = fminf(upper, task.bounds.upper_bound(task.ceilings[row]));
  const float reach = task.bounds.reach(upper);

  std::uint32_t contested = 0;
  for (int group = 0; group < task.groups; ++group) {
    if ((open.mask & bit(group)) == 0) continue;
    const float lower = task.bounds.screen_lower(leaders_of(group).best, norms, largest_residual);
    if (!(lower > reach)) contested |= bit(group);
    if (task.lower_bounds == nullptr) continue;
    float& kept = lower_bound_at(task, group, row);
    kept = open.stayed != 0 ? fminf(kept, lower) : lower;
  }
  if (outcome.all_under_ceiling) return contested;

  if (open.stayed == 0) {
    const bool none_near = task.ceilings != nullptr && contested == 0;
    task.labels[row] = none_near ? -1 : task.order[front.position];
    if (task.upper_bounds != nullptr) task.upper_bounds[row] = front_upper;
    const float next_lower = task.bounds.screen_lower(front.runner_up, norms, largest_residual);
    if (contested == bit(front_group) && next_lower > reach) {
      if (task.lower_bounds != nullptr) lower_bound_at(task, front_group, row) = next_lower;
      return 0;
    }
  }
  if (contested != 0) outcome.limits[row] = task.bounds.canonical_limit(upper);
  return contested;
}

__global__ void judge_kernel(Decisions task, ScreenOutcome outcome) {
  const std::int64_t row = grid_thread();
  OpenGroups open{0, 0};
  if (row < task.rows.count) {
    open = task.pruned ? task.open_groups[row] : every_group(task.groups);
    if (open.mask != 0) open.mask = judge_row(task, outcome, row, open);
    task.open_groups[row] = open;
  }
  append_to_lists(task, row, open, outcome.list_sizes);
}

__global__ void choose_kernel(Decisions task, const Finalist* finalists) {
  const std::int64_t row = grid_thread();
  if (row >= task.rows.count) return;
  const OpenGroups open =
      task.open_groups != nullptr ? task.open_groups[row] : every_group(task.groups);
  if (open.mask == 0) return;

  Finalist best{INFINITY, -1};
  for (int group = 0; group < task.groups; ++group) {
    if ((open.mask & bit(group)) == 0) continue;
    const Finalist other = finalists[std::int64_t{group} * task.rows.count + row];
    if (other.index >= 0 && is_nearer(other.distance, other.index, best.distance, best.index)) {
      best = other;
    }
  }
  if (best.index < 0) {
    if (task.ceilings != nullptr) task.labels[row] = -1;
    return;
  }
  if (open.stayed != 0) {
    const std::int32_t own = task.labels[row];
    const double distance = distance_to(task.rows, row, task.centroids + own * task.rows.features);
    if (is_nearer(distance, own, best.distance, best.index)) {
      best = {distance, own};
    } else if (task.lower_bounds != nullptr) {
      // No screen has scored the centroid that the row leaves.
      lower_bound_at(task, task.centroid_motions[own].group, row) = 0;
    }
  }
  task.labels[row] = best.index;
  if (task.upper_bounds != nullptr) task.upper_bounds[row] = task.bounds.upper_bound(best.distance);
}

}  // namespace

cudaError_t select_groups(const Decisions& task, std::int32_t* list_sizes, PassCounts* counters,
                          cudaStream_t stream) {
  return launch(select_kernel, blocks_for(task.rows.count), block_threads, stream, task, list_sizes,
                counters);
}

cudaError_t judge_screen(const Decisions& task, const ScreenOutcome& outcome, cudaStream_t stream) {
  return launch(judge_kernel, blocks_for(task.rows.count), block_threads, stream, task, outcome);
}

cudaError_t choose_finalists(const Decisions& task, const Finalist* finalists,
                             cudaStream_t stream) {
  return launch(choose_kernel, blocks_for(task.rows.count), block_threads, stream, task, finalists);
}

}  // namespace tilemeans::detail
