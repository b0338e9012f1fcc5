// Settles the pairs that the screens left, with half a warp for each row.
//
// Where it can, it first estimates each squared distance from differences in float32. With T the
// true one in the frame's units, and 16 lanes that each add d / 16 terms,
//
//   |estimate - T|  <=  (d / 16 + 8) 2^-23 T + underflow,
//
// which no offset or outlier can spoil. Only pairs that this cannot part get canonical distances.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/screen.hpp"

namespace tilemeans::detail {
namespace {

constexpr int rows_per_block = block_threads / canonical_lanes;
constexpr float underflow = 0x1p-110F;

/// A row's centroids in question. The judge has put their indices where the positions were.
struct Contenders {
  ScoredPair* pairs;
  int count;

  __device__ std::int32_t index(int place) const { return pairs[place].position; }
};

/// Calls visit(row, contenders) on a whole half-warp.
template <class Visit>
__device__ void for_own_undecided(const Decisions& task, const PairCheck& check, Visit visit) {
  const std::int32_t count = *check.undecided.count;
  if (std::int64_t{blockIdx.x} * rows_per_block >= count) note_idle_block();
  for (std::int64_t place = grid_thread() / canonical_lanes; place < count;
       place += grid_threads() / canonical_lanes) {
    const std::int64_t row = check.undecided.rows[place];
    visit(row, Contenders{check.pairs + row * (check.most_rivals + pairs_beside_rivals),
                          task.findings[row].rivals});
  }
}

__device__ double canonical(const Decisions& task, std::int64_t row, std::int64_t index) {
  if (half_warp_lane() == 0) note_pairs(PairPrecision::canonical, 1);
  return half_warp_distance(task.rows, row, task.centroids + index * task.rows.features);
}

/// Negative if it is unknown: a difference may have overflowed before it was scaled.
__device__ float estimate(const Decisions& task, std::int64_t row, const float* centroid) {
  const auto scale = static_cast<float>(task.bounds.scale);
  float sum = with_row(task.rows, row, [&](const auto* values) {
    float own = 0;
    for (std::int64_t f = half_warp_lane(); f < task.rows.features; f += canonical_lanes) {
      const float difference = (static_cast<float>(values[f]) - centroid[f]) * scale;
      own = fmaf(difference, difference, own);
    }
    return own;
  });
  for (int apart = canonical_lanes / 2; apart > 0; apart /= 2)
    sum += __shfl_xor_sync(half_warp_mask(), sum, apart);
  if (half_warp_lane() == 0) note_pairs(PairPrecision::single, 1);
  return sum < 0x1p100F ? sum : -1;
}

/// Three times the error covers two estimates', the canonical distance's, and rounding here.
__device__ float above_estimate(const Decisions& task, float estimated) {
  const std::int64_t roundings = task.rows.features / canonical_lanes + 9;
  const float error = static_cast<float>(roundings) * 0x1p-23F;
  return (estimated + underflow) * (1 + 3 * error) + underflow;
}

__device__ float root_above(float squared) { return sqrtf(squared) * rounded_up + least_bound; }

/// At least the distance to one centroid, and close to it.
__device__ float measured_upper(const Decisions& task, const PairCheck& check, std::int64_t row,
                                std::int64_t index) {
  const float found = check.narrow_centroids != nullptr
                          ? estimate(task, row, check.narrow_centroids + index * task.rows.features)
                          : -1;
  return found >= 0 ? root_above(above_estimate(task, found))
                    : task.bounds.upper_bound(canonical(task, row, index));
}

/// Drops the contenders that estimates rule out. Returns an upper bound on the nearest's distance.
__device__ float thin_out(const Decisions& task, const float* centroids, std::int64_t row,
                          Contenders& contenders) {
  float lowest = INFINITY;
  for (int place = 0; place < contenders.count; ++place) {
    const float found =
        estimate(task, row, centroids + contenders.index(place) * task.rows.features);
    if (half_warp_lane() == 0) contenders.pairs[place].score = found;
    if (found >= 0) lowest = fminf(lowest, found);
  }
  const float limit = above_estimate(task, lowest);
  __syncwarp(half_warp_mask());
  int kept = 0;
  for (int place = 0; half_warp_lane() == 0 && place < contenders.count; ++place) {
    if (contenders.pairs[place].score <= limit) contenders.pairs[kept++] = contenders.pairs[place];
  }
  __syncwarp(half_warp_mask());
  contenders.count = __shfl_sync(half_warp_mask(), kept, 0, canonical_lanes);
  return root_above(limit);
}

__global__ void settle_kernel(const Decisions task, const PairCheck check) {
  for_own_undecided(task, check, [&](std::int64_t row, Contenders contenders) {
    float upper = INFINITY;
    if (check.narrow_centroids != nullptr)
      upper = thin_out(task, check.narrow_centroids, row, contenders);
    Finalist best{INFINITY, contenders.index(0)};
    for (int place = 0; contenders.count > 1 && place < contenders.count; ++place) {
      const std::int32_t index = contenders.index(place);
      const double distance = canonical(task, row, index);
      if (is_nearer(distance, index, best.distance, best.index)) best = {distance, index};
    }
    if (half_warp_lane() != 0) return;
    if (contenders.count > 1) upper = task.bounds.upper_bound(best.distance);
    task.relabel(row, best.index, upper, task.open_groups[row].stayed != 0);
  });
}

__global__ void pair_gains_kernel(const Decisions task, const PairCheck check,
                                  const double* weights, const Jury* jury, Limb* gains) {
  for_own_undecided(task, check, [&](std::int64_t row, Contenders contenders) {
    const double current = task.ceilings[row];
    const double say = jury->say(current, weights != nullptr ? weights[row] : 1);
    for (int place = 0; place < contenders.count; ++place) {
      const std::int32_t index = contenders.index(place);
      const Limb gain = seeding_gain(current, canonical(task, row, index), say);
      if (half_warp_lane() == 0 && gain != 0) atomicAdd(&gains[index], gain);
    }
  });
}

/// Calls visit(row, its finding as it was) on a whole half-warp.
template <class Visit>
__device__ void for_own_open_rows(const Decisions& task, Visit visit) {
  for (std::int64_t row = grid_thread() / canonical_lanes; row < task.rows.count;
       row += grid_threads() / canonical_lanes) {
    if (task.open_groups[row].mask == 0) continue;
    const Finding finding = task.findings[row];
    __syncwarp(half_warp_mask());
    visit(row, finding);
  }
}

__global__ void guesses_kernel(const Decisions task, const PairCheck check) {
  for_own_open_rows(task, [&](std::int64_t row, Finding finding) {
    const std::int32_t guess = task.centroid_motions != nullptr
                                   ? task.labels[row]
                                   : task.centroid_at(pair_of(finding.front).position);
    const float upper = measured_upper(task, check, row, guess);
    if (half_warp_lane() == 0) task.findings[row] = {no_pair, fminf(finding.upper, upper), 0};
  });
}

__global__ void hopes_kernel(const Decisions task, const PairCheck check) {
  for_own_open_rows(task, [&](std::int64_t row, Finding finding) {
    const float known = task.first_upper(row);
    if (finding.upper == known) return;
    const float upper = fminf(
        known, measured_upper(task, check, row, task.centroid_at(pair_of(finding.front).position)));
    if (upper > finding.upper) {
      ScoredPair* const list = check.pairs + row * (check.most_rivals + pairs_beside_rivals);
      for (int place = finding.rivals + half_warp_lane(); place < check.most_rivals;
           place += canonical_lanes)
        list[place] = pair_of(no_pair);
      finding.rivals = check.most_rivals + 1;
    }
    if (half_warp_lane() == 0) task.findings[row] = {finding.front, upper, finding.rivals};
  });
}

dim3 row_blocks(const Decisions& task, int multiprocessors) {
  return filling_blocks(task.rows.count, rows_per_block, multiprocessors);
}

}  // namespace

cudaError_t settle_pairs(const Decisions& task, const PairCheck& check, cudaStream_t stream) {
  return launch(settle_kernel, row_blocks(task, check.multiprocessors), block_threads, stream, task,
                check);
}

cudaError_t add_pair_gains(const Decisions& task, const PairCheck& check, const double* weights,
                           const Jury* jury, Limb* gains, cudaStream_t stream) {
  return launch(pair_gains_kernel, row_blocks(task, check.multiprocessors), block_threads, stream,
                task, check, weights, jury, gains);
}

cudaError_t measure_guesses(const Decisions& task, const PairCheck& check, cudaStream_t stream) {
  return launch(guesses_kernel, row_blocks(task, check.multiprocessors), block_threads, stream,
                task, check);
}

cudaError_t check_hopes(const Decisions& task, const PairCheck& check, cudaStream_t stream) {
  return launch(hopes_kernel, row_blocks(task, check.multiprocessors), block_threads, stream, task,
                check);
}

}  // namespace tilemeans::detail
