#include "src/backend/sum_writer.hpp"

#include <algorithm>
#include <bit>

#include "kernels/common/row_terms.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {

SumWriter::SumWriter(const ClusterSums& sums, DataType type, bool incremental, Limb* private_sums,
                     SumLocks* locks)
    : sums_(sums),
      type_(type),
      incremental_(incremental),
      private_sums_(private_sums),
      locks_(locks),
      add_row_(row_kernels(type).add_row) {
  if (private_sums_ != nullptr)
    std::fill_n(private_sums_, sums.count * sums.layout.record_limbs(), 0);
}

template <class Change>
void SumWriter::change_record(std::int32_t cluster, Change change) {
  if (private_sums_ != nullptr)
    return change(private_sums_ + cluster * sums_.layout.record_limbs());
  std::unique_lock<std::mutex> lock;
  if (locks_ != nullptr)
    lock = std::unique_lock(locks_->locks[cluster % locks_->locks.size()].mutex);
  change(sums_.record(cluster));
  sums_.touched[cluster] = 1;
}

void SumWriter::add(std::int32_t cluster, const void* row, const double* weight, double sign) {
  change_record(cluster, [&](Limb* record) { add_to(record, row, weight, sign); });
}

void SumWriter::move(SparseRow row, const double* weight, std::int32_t before, std::int32_t now) {
  const SumLayout& layout = sums_.layout;
  const auto add_all = [&](std::int32_t cluster, Limb sign) {
    change_record(cluster, [&](Limb* record) {
      const auto add_piece = [&](std::int64_t place, Limb piece) { record[place] += sign * piece; };
      for (const SparseEntry& entry : row)
        split_row_term(layout, entry.column, entry.value, weight, add_piece);
      split_row_term(layout, layout.features, 0, weight, add_piece);
    });
  };
  if (incremental_) add_all(before, ~Limb{0});
  add_all(now, 1);
}

void SumWriter::move_leaf_rows(const LeafKernels& kernels, const void* columns, std::uint64_t rows,
                               std::int32_t before, std::int32_t now) {
  const auto add_all = [&](std::int32_t cluster, int sign) {
    change_record(cluster, [&](Limb* record) {
      kernels.add_rows(columns, rows, sign, sums_.layout.values, record);
      record[sums_.layout.weight_offset()] +=
          static_cast<Limb>(std::int64_t{sign} * std::popcount(rows));
    });
  };
  if (incremental_) add_all(before, -1);
  add_all(now, 1);
}

void SumWriter::add_to(Limb* record, const void* row, const double* weight, double sign) const {
  const SumLayout& layout = sums_.layout;
  Limb* const total_weight = record + layout.weight_offset();
  if (weight == nullptr) {
    add_row_(row, layout.features, sign, layout.values, record);
    *total_weight += static_cast<Limb>(static_cast<std::int64_t>(sign));
    return;
  }
  split_value(sign * *weight, layout.weight,
              [&](int limb, Limb piece) { total_weight[limb] += piece; });
  with_compute_type(type_, [&]<class Row>(Row) {
    for (std::int64_t f = 0; f < layout.features; ++f) {
      split_product(static_cast<const Row*>(row)[f], sign * *weight, layout.values,
                    [&](int limb, Limb piece) { record[limb * layout.features + f] += piece; });
    }
  });
}

void SumWriter::flush() {
  if (private_sums_ == nullptr) return;
  const std::int64_t limbs = sums_.layout.record_limbs();
  for (std::int64_t cluster = 0; cluster < sums_.count; ++cluster) {
    const Limb* change = private_sums_ + cluster * limbs;
    if (std::all_of(change, change + limbs, [](Limb limb) { return limb == 0; })) continue;
    Limb* const record = sums_.record(cluster);
    for (std::int64_t i = 0; i < limbs; ++i) record[i] += change[i];
    sums_.touched[cluster] = 1;
  }
}

}  // namespace tilemeans::detail
