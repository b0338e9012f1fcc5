#pragma once

// How a warp of the fused screen finds the few wanted pairs among its scores.
//
// For each of its 8 rows a thread has 16 scores of a tile. It takes their minimum and compares that
// with the row's threshold, and nearly always that is all. If not, it puts the 16 on the warp's
// queue. When the queue is full each lane looks at one entry, so the careful work is not done by
// one lane while 31 wait. Thresholds lag until then, which only queues more.

#include <type_traits>

#include "kernels/cuda/findings.cuh"
#include "kernels/cuda/tile_pipeline.cuh"

namespace tilemeans::detail {

inline constexpr int row_blocks = FusedLayout::warp_rows / 16;
inline constexpr int position_blocks = screen_position_multiple / 8;

/// A thread's part of its warp's tile, in mma's layout: [i][j][2h + e] is the score of row
/// 16i + 8h + lane / 4 at position 8j + 2(lane % 4) + e.
template <class Score>
using Scores = Score[row_blocks][position_blocks][4];

template <class Score>
struct alignas(8) TwoScores {
  Score values[2];
};

template <class Score>
class PairFinder {
  static constexpr int rows = FusedLayout::warp_rows;
  static constexpr int slots = 2 * row_blocks;  // Slot s is row 8s + lane / 4.
  static constexpr int queued_scores = FusedLayout::queued_scores;
  static constexpr bool is_integer = std::is_same_v<Score, int>;

  struct RowState {
    PairKey front;
    std::int32_t threshold;  ///< An `ordered_score`.
    std::int32_t row;        ///< -1 past the end.
  };

 public:
  /// By the whole warp, as are all methods. `shares_rows` says that other blocks may be screening
  /// the same rows now, so that it pays to exchange upper bounds with them.
  __device__ PairFinder(const Screening& screening, const FusedLayout& layout, RowRange range,
                        int first_row, bool shares_rows)
      : screening_(screening),
        layout_(layout),
        memory_(dynamic_shared_memory() + layout.finders_start() +
                static_cast<std::size_t>(threadIdx.x / 32 * layout.finder_bytes())),
        shares_rows_(shares_rows) {
#pragma unroll 1
    for (int own = lane(); own < rows; own += 32) {
      const int row = first_row + own < range.count ? range.row(first_row + own) : -1;
      const float threshold = row < 0 ? -INFINITY : RowFindings(screening, row).first_threshold();
      states()[own] = {no_pair, ordered_score(threshold), row};
    }
    load_thresholds();
#pragma unroll
    for (Score& floor : floors_) floor = highest();
  }

  /// For the warp's scores from `first_position` on.
  __device__ __forceinline__ void fold(const Scores<Score>& scores, int first_position) {
    Score least[slots];
    bool wants_some = false;
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      least[slot] = score_at(scores, slot, 0);
#pragma unroll
      for (int index = 1; index < queued_scores; ++index)
        least[slot] = min(least[slot], score_at(scores, slot, index));
      wants_some |= least[slot] <= thresholds_[slot];
    }
    if (__any_sync(whole_warp, wants_some) != 0) enqueue(scores, least, first_position);
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) floors_[slot] = min(floors_[slot], least[slot]);
  }

  /// `position` is any of the segment's.
  __device__ __forceinline__ void finish(int position) {
    work_off_queue();
    auto* const floors = reinterpret_cast<Score*>(queue());
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) floors[32 * slot + lane()] = floors_[slot];
    __syncwarp();
#pragma unroll 1
    for (int own = lane(); own < rows && states()[own].row >= 0; own += 32) {
      const RowState state = states()[own];
      const RowFindings findings(screening_, state.row);
      const Score* const four = floors + static_cast<std::ptrdiff_t>(4 * own);
      findings.pass_over(
          {static_cast<float>(min(min(four[0], four[1]), min(four[2], four[3]))), position});
      if (state.front != no_pair) findings.submit(pair_of(state.front));
    }
  }

 private:
  __device__ static int lane() { return static_cast<int>(threadIdx.x % 32); }
  __device__ static Score highest() {
    if constexpr (is_integer) {
      return INT32_MAX;
    } else {
      return INFINITY;
    }
  }
  __device__ __forceinline__ static Score score_at(const Scores<Score>& scores, int slot,
                                                   int index) {
    return scores[slot / 2][index / 2][slot % 2 * 2 + index % 2];
  }

  // Shared memory. Scores 2j and 2j + 1 of all entries are adjacent, so no bank is asked twice.
  __device__ RowState* states() const { return reinterpret_cast<RowState*>(memory_); }
  __device__ TwoScores<Score>* queue() const {
    return reinterpret_cast<TwoScores<Score>*>(memory_ + rows * sizeof(RowState));
  }
  /// An entry's tile times 256, plus its slot times 32, plus the lane that queued it.
  __device__ unsigned* origins() const {
    return reinterpret_cast<unsigned*>(queue() + queued_scores / 2 * layout_.queue);
  }

  __device__ __forceinline__ void load_thresholds() {
    __syncwarp();
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      const float threshold = score_of(states()[8 * slot + lane() / 4].threshold);
      thresholds_[slot] =
          static_cast<Score>(is_integer ? fmaxf(floorf(threshold), -0x1p31F) : threshold);
    }
  }

  /// Queues each slot that has a wanted score, and makes its `least` one that changes no floor.
  __device__ __forceinline__ void enqueue(const Scores<Score>& scores, Score (&least)[slots],
                                          int first_position) {
    const unsigned origin = first_position / screen_position_multiple * 256U + lane();
    while (true) {
#pragma unroll
      for (int slot = 0; slot < slots; ++slot) {
        const bool wants = least[slot] <= thresholds_[slot];
        const unsigned wanting = __ballot_sync(whole_warp, wants);
        const int place = queued_ + __popc(wanting & ((1U << lane()) - 1));
        queued_ += __popc(wanting);
        if (!wants || place >= layout_.queue) continue;
#pragma unroll
        for (int j = 0; j < queued_scores / 2; ++j) {
          queue()[j * layout_.queue + place] = {score_at(scores, slot, 2 * j),
                                                score_at(scores, slot, 2 * j + 1)};
        }
        origins()[place] = origin + 32 * slot;
        least[slot] = highest();
      }
      if (queued_ < layout_.queue) return;
      queued_ = layout_.queue;
      work_off_queue();
      load_thresholds();
    }
  }

  __device__ __forceinline__ void work_off_queue() {
    const int count = queued_;
    queued_ = 0;
    __syncwarp();
    if (lane() < count) look_at_entry(whole_warp >> (32 - count));
    __syncwarp();
  }

  /// By the lanes of `busy`, each for its own entry.
  __device__ __forceinline__ void look_at_entry(unsigned busy) const {
    const unsigned origin = origins()[lane()];
    RowState& state = states()[origin % 256 / 4];
    const RowFindings findings(screening_, state.row);
    const auto pair_at = [&](int index) {
      const Score score = queue()[index / 2 * layout_.queue + lane()].values[index % 2];
      const unsigned first = origin / 256 * screen_position_multiple + origin % 4 * 2;
      return ScoredPair{static_cast<float>(score),
                        static_cast<int>(first) + index / 2 * 8 + index % 2};
    };
    int best = 0;
    float lowest = INFINITY;
#pragma unroll
    for (int index = 0; index < queued_scores; ++index) {
      if (pair_at(index).score < lowest) best = index;
      lowest = fminf(lowest, pair_at(index).score);
    }
    const ScoredPair loser = contest_front(state, findings, pair_at(best));
    if (screening_.sought == Sought::front) return;
    __syncwarp(busy);
    const float threshold = score_of(state.threshold);
    __syncwarp(busy);

    unsigned rivals = 0;
    float floor = INFINITY;
#pragma unroll
    for (int index = 0; index < queued_scores; ++index) {
      const float score = index == best ? loser.score : pair_at(index).score;
      rivals |= score <= threshold ? 1U << index : 0;
      if (score > threshold) floor = fminf(floor, score);
    }
    int place = rivals != 0 ? findings.take_places(__popc(rivals)) : 0;
    for (; rivals != 0; rivals &= rivals - 1, ++place) {
      const int index = __ffs(static_cast<int>(rivals)) - 1;
      const ScoredPair pair = index == best ? loser : pair_at(index);
      if (place < screening_.most_rivals) {
        findings.list()[place] = pair;
      } else {
        floor = fminf(floor, pair.score);
      }
    }
    if (place > screening_.most_rivals) atomicMin(&state.threshold, ordered_score(-INFINITY));
    findings.pass_over({floor, pair_at(0).position});
  }

  /// Returns whichever of `pair` and the row's front is not the front afterwards.
  __device__ __forceinline__ ScoredPair contest_front(RowState& state, const RowFindings& findings,
                                                      ScoredPair pair) const {
    const PairKey key = key_of(pair);
    const PairKey before = atomicMin(&state.front, key);
    if (screening_.sought == Sought::front) atomicMin(&state.threshold, ordered_score(pair.score));
    if (screening_.sought == Sought::nearest && (key < before || shares_rows_)) {
      // The finding learns of every bound that is acted on. Its answer is awaited only if of use.
      float upper = findings.upper_by(pair);
      if (shares_rows_) {
        upper = lower_to(&findings.finding().upper, upper);
      } else {
        lower_to(&findings.finding().upper, upper);
      }
      atomicMin(&state.threshold, ordered_score(findings.threshold(upper)));
    }
    return pair_of(greater(key, before));
  }

  const Screening& screening_;
  const FusedLayout& layout_;
  unsigned char* memory_;
  bool shares_rows_;
  int queued_ = 0;
  Score thresholds_[slots];
  Score floors_[slots];  ///< The lowest scores that were never queued.
};

}  // namespace tilemeans::detail
