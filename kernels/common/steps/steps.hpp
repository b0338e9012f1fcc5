#pragma once

// A *step* is work on a fit's arrays that is written once, and compiled for the host and the GPU.
// It is a struct of handles and numbers with these members:
//
//   items()           how many items it has. They run in any order, and none reads what another
//                     writes.
//   width()           about how many values an item handles. Without it, one thread takes an item.
//   run<Lanes>(item)  the work.
//
// On a GPU the 16 threads of half a warp take a wide item together, and on the host one thread
// does. `Lanes` hides which, and gives the same bits on both:
//
//   each(count, visit)        calls visit(i) for this thread's share of the indices below count. An
//                             index is of a type that converts to an integer, so take it as `auto`.
//   each_mean(sums, cluster, type, wanted, visit)
//                             likewise visit(feature, mean rounded to type, mean in float64).
//   Sum                       add(i, term) within `each`, then total(), in the canonical order.
//   distance(a, b, features)  the canonical distance.
//   maximum(value)            over the threads.
//   meet()                    waits for the item's other threads.
//   leads()                   is true for one of them.
//   add(counter, amount)      atomically.
//
// All of an item's threads must reach total(), distance(), maximum() and meet() together.

#include <cstdint>
#include <variant>

#include "kernels/common/steps/lloyd.hpp"
#include "kernels/common/steps/minibatch.hpp"
#include "kernels/common/steps/seeding.hpp"
#include "kernels/common/steps/shared.hpp"

namespace tilemeans::detail {

using Step = std::variant<
    // Of several algorithms.
    AddUp<MoveTerms>, SlideCentroids, FindNeighbours,
    // Of Lloyd's.
    FindEmpty, MoveToMeans, MoveOntoRows,
    // Of seeding.
    CountDrawn, SeatJury, KeyByGain, KeepFinalists, FindOverlaps, AppendSeeds, RepeatSeed,
    // Of mini-batches.
    AddUp<Recall>, StartMemory, PullCentroids, TakeBatch, KeyForRevival, JudgeRevivals, Revive,
    ClosePass, CountWeightless>;

template <class Kind>
concept WideStep = requires(const Kind& step) { step.width(); };

struct StepShape {
  std::int64_t items;
  std::int64_t width;
};

inline StepShape shape_of(const Step& step) {
  return std::visit(
      []<class Kind>(const Kind& kind) -> StepShape {
        if constexpr (WideStep<Kind>) {
          return {kind.items(), greater<std::int64_t>(kind.width(), 1)};
        } else {
          return {kind.items(), 1};
        }
      },
      step);
}

}  // namespace tilemeans::detail
