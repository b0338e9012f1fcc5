// What is decided for each row, by one thread: which groups to screen, whether the screen settled
// it, and which finalist wins. Each costs a few words of traffic per row and group.
//
// A history holds, for each row, its label, an upper bound on the distance to that centroid, and
// for each group a lower bound on the distance to every member other than that centroid.

#include "kernels/cuda/findings.cuh"

namespace tilemeans::detail {
namespace {

__device__ std::uint32_t bit(int group) { return 1U << group; }

__device__ OpenGroups every_group(int groups) { return {whole_warp >> (max_groups - groups), 0}; }

/// Before a screen scores every member of the open groups, which lowers the bounds again.
__device__ void forget_lower_bounds(const Decisions& task, std::int64_t row, OpenGroups open) {
  for (int group = 0; task.lower_bounds != nullptr && open.stayed == 0 && group < task.groups;
       ++group) {
    if ((open.mask & bit(group)) != 0) task.lower_bound(group, row) = INFINITY;
  }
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
      float& lower = task.lower_bound(group, row);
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

__device__ void start_finding(const Decisions& task, std::int64_t row, OpenGroups open) {
  task.findings[row] = {no_pair, task.first_upper(row), 0};
  forget_lower_bounds(task, row, open);
}

__global__ void select_kernel(Decisions task, std::int32_t* list_sizes, PassCounts* counters) {
  const std::int64_t row = grid_thread();
  OpenGroups open{0, 0};
  const bool has_history = task.centroid_motions != nullptr;
  if (row < task.rows.count) {
    if (has_history) {
      open = select_for_row(task, row);
    } else if (!task.pruned || task.ceilings[row] > 0) {
      open = every_group(task.groups);
    }
    task.open_groups[row] = open;
    if (task.findings != nullptr && open.mask != 0) start_finding(task, row, open);
  }
  if (!task.pruned) return;
  const int added = append_to_lists(task, row, open, list_sizes);
  if (added == 0 || !has_history) return;
  const int segment = static_cast<int>(threadIdx.x);
  const GroupMotion group = task.group_motions[segment % task.groups];
  const auto members = static_cast<unsigned>(segment < task.groups ? group.members : group.moved);
  atomicAdd(&counters->pairs_scored, static_cast<unsigned long long>(added) * members);
}

/// For a row whose list overflowed. Returns the groups that it has to meet again.
__device__ std::uint32_t hand_on(const Decisions& task, const Judgement& judgement,
                                 std::int64_t row, OpenGroups open) {
  const float upper = task.findings[row].upper;
  const float reach = task.bounds.reach(upper);
  for (int group = 0; task.lower_bounds != nullptr && group < task.groups; ++group) {
    if (task.lower_bound(group, row) > reach) open.mask &= ~bit(group);
  }
  task.findings[row] = {no_pair, upper, 0};
  if (judgement.screens_again) {
    forget_lower_bounds(task, row, open);
  } else {
    judgement.limits[row] = task.bounds.canonical_limit(upper);
  }
  return open.mask;
}

/// Returns the groups that the row has to meet again: none unless its list overflowed.
__device__ std::uint32_t judge_row(const Decisions& task, const Judgement& judgement,
                                   std::int64_t row, OpenGroups open) {
  const RowFindings findings(judgement.screening, row);
  const Finding finding = findings.finding();
  const ScoredPair front = pair_of(finding.front);
  const float threshold = findings.threshold(finding.upper);
  const int rivals = min(finding.rivals, judgement.screening.most_rivals);

  // Many were listed against a threshold that has fallen since.
  ScoredPair* const list = findings.list();
  int contenders = 0;
  for (int place = 0; place < rivals; ++place) {
    const ScoredPair rival = list[place];
    findings.pass_over(rival);
    if (rival.score <= threshold) list[contenders++].position = task.centroid_at(rival.position);
  }
  const bool overflowed = finding.rivals > rivals;
  note_pairs(PairPrecision::listed,
             (overflowed ? rivals : contenders) + (front.score <= threshold ? 1 : 0));
  if (judgement.finds_labels && open.stayed == 0) {
    const bool none_near = task.ceilings != nullptr && front.score > threshold;
    task.relabel(row, none_near ? -1 : task.centroid_at(front.position), finding.upper, false);
    if (contenders == 0 && !overflowed) return 0;
  }
  findings.pass_over(front);
  if (front.score > threshold && !overflowed) return 0;

  if (judgement.unsettled != nullptr) atomicAdd(judgement.unsettled, Limb{1});
  if (overflowed) return hand_on(task, judgement, row, open);
  list[contenders++].position = task.centroid_at(front.position);
  if (open.stayed != 0) list[contenders++].position = task.labels[row];
  findings.finding().rivals = contenders;
  judgement.undecided.rows[atomicAdd(judgement.undecided.count, 1)] =
      static_cast<std::int32_t>(row);
  return 0;
}

__global__ void judge_kernel(const Decisions task, const Judgement judgement) {
  const std::int64_t row = grid_thread();
  OpenGroups open = row < task.rows.count ? task.open_groups[row] : OpenGroups{0, 0};
  if (open.mask != 0)
    task.open_groups[row].mask = open.mask = judge_row(task, judgement, row, open);
  if (__syncthreads_or(open.mask != 0) != 0) append_to_lists(task, row, open, judgement.list_sizes);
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
    if (is_nearer(distance, own, best.distance, best.index)) best = {distance, own};
  }
  task.relabel(row, best.index, task.bounds.upper_bound(best.distance), open.stayed != 0);
}

}  // namespace

cudaError_t select_groups(const Decisions& task, std::int32_t* list_sizes, PassCounts* counters,
                          cudaStream_t stream) {
  return launch(select_kernel, blocks_for(task.rows.count), block_threads, stream, task, list_sizes,
                counters);
}

cudaError_t judge_screen(const Decisions& task, const Judgement& judgement, cudaStream_t stream) {
  return launch(judge_kernel, blocks_for(task.rows.count), block_threads, stream, task, judgement);
}

cudaError_t choose_finalists(const Decisions& task, const Finalist* finalists,
                             cudaStream_t stream) {
  return launch(choose_kernel, blocks_for(task.rows.count), block_threads, stream, task, finalists);
}

}  // namespace tilemeans::detail
