#pragma once

#include <array>
#include <cstdint>
#include <mutex>

#include "kernels/common/clusters.hpp"
#include "kernels/cpu/leaf_kernels.hpp"
#include "kernels/cpu/row_kernels.hpp"
#include "src/data/sparse_rows.hpp"

namespace tilemeans::detail {

inline constexpr std::int32_t no_cluster = -1;

/// Locks for clusters' records; cluster c takes lock c modulo their number.
struct SumLocks {
  struct alignas(64) Lock {
    std::mutex mutex;
  };
  std::array<Lock, 128> locks;
};

/// One worker's way of changing the cluster sums during a pass.
class alignas(64) SumWriter {
 public:
  /// With `private_sums` it collects changes there until `flush`; otherwise it takes `locks`, if
  /// there are any. Unless `incremental`, the sums start from zero and every row must be added.
  SumWriter(const ClusterSums& sums, DataType type, bool incremental, Limb* private_sums,
            SumLocks* locks);

  bool incremental() const { return incremental_; }

  /// Whether the sums are still missing this row's place in cluster `now`.
  bool needs(std::int32_t before, std::int32_t now) const { return !incremental_ || before != now; }

  /// `weight` is null for unweighted rows.
  void move(const void* row, const double* weight, std::int32_t before, std::int32_t now) {
    if (incremental_) add(before, row, weight, -1);
    add(now, row, weight, 1);
  }

  void move(SparseRow row, const double* weight, std::int32_t before, std::int32_t now);

  bool can_move_leaf_rows() const { return in_normal_range(sums_.layout.values); }

  /// `move` for the unweighted rows of a leaf whose bits are set.
  void move_leaf_rows(const LeafKernels& kernels, const void* columns, std::uint64_t rows,
                      std::int32_t before, std::int32_t now);

  /// Called for one worker at a time, after the pass.
  void flush();

 private:
  void add(std::int32_t cluster, const void* row, const double* weight, double sign);
  template <class Change>
  void change_record(std::int32_t cluster, Change change);
  void add_to(Limb* record, const void* row, const double* weight, double sign) const;

  ClusterSums sums_;
  DataType type_;
  bool incremental_;
  Limb* private_sums_;
  SumLocks* locks_;
  decltype(RowKernels::add_row) add_row_;
};

}  // namespace tilemeans::detail
