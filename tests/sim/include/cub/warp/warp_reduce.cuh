#pragma once

#include <cuda_runtime.h>

namespace cub {

/// Stand-in with CUB's contract: the operator need not commute, all lanes of the logical warp must
/// call, and only its first lane gets the result.
template <class T, int Lanes = 32>
class WarpReduce {
  static_assert(Lanes <= 32 && std::has_single_bit(unsigned{Lanes}));

 public:
  struct TempStorage {};

  explicit WarpReduce(TempStorage&) {}

  template <class Operator>
  T Reduce(T value, Operator combine) {
    const int first = tilemeans::sim::thread_rank() % 32 / Lanes * Lanes;
    Record<Operator> record{value, &combine};
    tilemeans::sim::meet_warp(~0U >> (32 - Lanes) << first, reduce<Operator>, &record);
    return record.value;
  }

  T Sum(T value) { return Reduce(value, std::plus<T>{}); }

 private:
  template <class Operator>
  struct Record {
    T value;
    Operator* combine;
  };

  template <class Operator>
  static void reduce(void* const* records) {
    records += tilemeans::sim::thread_rank() % 32 / Lanes * Lanes;
    for (int step = 1; step < Lanes; step *= 2) {
      for (int lane = 0; lane < Lanes; lane += 2 * step) {
        auto* left = static_cast<Record<Operator>*>(records[lane]);
        auto* right = static_cast<Record<Operator>*>(records[lane + step]);
        if (left == nullptr || right == nullptr) {
          tilemeans::sim::violation("a warp reduction that some lanes have left");
        }
        left->value = (*left->combine)(left->value, right->value);
        right->value = tilemeans::sim::poison<T>();
      }
    }
  }
};

}  // namespace cub
