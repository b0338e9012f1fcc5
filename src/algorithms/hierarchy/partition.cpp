#include "src/algorithms/hierarchy/partition.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>

namespace tilemeans::detail {
namespace {

bool holds_values(const FitSchedule& schedule, bool picks_cheaply) {
  return !schedule.sampled && !picks_cheaply;
}

/// Weights come first in a store of values.
std::int64_t values_offset(const Rows& rows) { return rows.weighted() ? 8 * rows.count() : 0; }

/// Consecutive rows of a store of values.
class StoredRows final : public RowSource {
 public:
  StoredRows(const RowStore& store, const Rows& all, std::int64_t first, std::int64_t count)
      : store_(store), all_(all), first_(first), count_(count) {}

  std::int64_t rows() const override { return count_; }
  std::int64_t features() const override { return all_.features(); }
  DataType data_type() const override { return all_.type(); }
  bool has_weights() const override { return all_.weighted(); }

  void read(std::int64_t first_row, std::int64_t count, void* values) override {
    copy_out(values_offset(all_) + (first_ + first_row) * all_.row_bytes(),
             count * all_.row_bytes(), static_cast<std::byte*>(values));
  }
  void read_weights(std::int64_t first_row, std::span<double> weights) override {
    copy_out(first_ + first_row, std::ssize(weights), weights.data());
  }

 private:
  template <class T>
  void copy_out(std::int64_t first, std::int64_t count, T* out) const {
    if (const T* loaded = store_.load(first, count, out); loaded != out)
      std::copy_n(loaded, count, out);
  }

  const RowStore& store_;
  const Rows& all_;
  std::int64_t first_;
  std::int64_t count_;
};

}  // namespace

std::int64_t Partition::bytes(const Rows& rows, const FitSchedule& schedule, bool picks_cheaply) {
  if (schedule.parts == 0) return 0;
  if (!holds_values(schedule, picks_cheaply))
    return 8 * std::min(rows.count(), schedule.training_rows);
  return values_offset(rows) + saturating_product(rows.count(), rows.row_bytes());
}

Partition::Partition(const FitContext& fit)
    : fit_(fit),
      tables_(fit.tables),
      rows_(fit.selector.training_rows()),
      holds_values_(holds_values(fit.schedule, fit.ladder.picks_cheaply())),
      store_(fit.selector.open_store(holds_values_ ? bytes(rows_, fit.schedule, false)
                                                   : 8 * rows_.count())) {
  const Centroids coarse = fit.state.coarse.view();
  fit.selector.select_for_labels(rows_, coarse.count);
  measure(coarse);
  sort(coarse);
}

void Partition::Closer::operator()(Partition* partition) const {
  partition->fit_.selector.deselect();
  partition->fit_.selector.close(partition->store_);
}

void Partition::measure(Centroids coarse) {
  const std::int64_t parts = coarse.count;
  const LimbFormat format = fit_.whole.sums.weight;
  const std::span counts(tables_.part_rows, parts);
  const std::span weight_limbs(tables_.part_weight_limbs, parts * format.limbs);
  const bool by_scatter = fit_.spread.has_far_rows;
  const NearestSink count = [&](std::int64_t first, auto labels, auto distances) {
    for_each_weight(rows_, first, std::ssize(labels), [&](std::int64_t row, double weight) {
      if (weight == 0) return;
      const std::int64_t part = labels[row - first];
      if (by_scatter) tables_.part_scatters[part].add_product(distances[row - first], weight);
      ++counts[part];
      // However heavy a row is, it has no use for more than one centroid.
      split_value(std::min(weight, fit_.spread.heavy_weight), format,
                  [&](int limb, Limb piece) { weight_limbs[part * format.limbs + limb] += piece; });
    });
  };
  fit_.ladder.step([&](Passes& passes) {
    std::ranges::fill(counts, 0);
    std::ranges::fill(weight_limbs, 0);
    std::uninitialized_value_construct_n(tables_.part_scatters, parts);
    passes.label(coarse, {.sink = count, .sink_takes_distances = by_scatter});
  });
  tables_.part_starts[0] = 0;
  std::partial_sum(counts.begin(), counts.end(), tables_.part_starts + 1);

  fit_.call.team.reduce(counts, Reduction::sum);
  fit_.call.team.reduce(weight_limbs, Reduction::sum);
  for (std::int64_t part = 0; part < parts; ++part) {
    tables_.part_claims[part] = std::min(rounded({&weight_limbs[part * format.limbs], 1, format}),
                                         std::numeric_limits<double>::max());
  }
  if (by_scatter) claim_by_scatter();
}

// A part of a few far rows gains far more from a centroid than its weight says.
void Partition::claim_by_scatter() {
  const std::span claims(tables_.part_claims, fit_.schedule.parts);
  const auto eighth_root = [](double x) { return std::sqrt(std::sqrt(std::sqrt(x))); };
  for (std::int64_t part = 0; part < std::ssize(claims); ++part) {
    ExactSum& sum = tables_.part_scatters[part];
    sum.merge(fit_.call.team);
    const double scatter = std::min(sum.value(), DBL_MAX);
    claims[part] = std::sqrt(scatter) * eighth_root(scatter) * eighth_root(claims[part]);
  }
  // Each needs one centroid and has no use for more than it has rows. Finds the rate, by its bits,
  // at which they take k in all.
  const auto share = [&](std::int64_t part, double rate) {
    return std::min(std::max(claims[part] * rate, 1.0), static_cast<double>(rows_of(part)));
  };
  std::uint64_t bits = 0;
  for (std::uint64_t bit = std::uint64_t{1} << 62; bit != 0; bit >>= 1) {
    if ((bits | bit) > bits_of(DBL_MAX)) continue;
    double all = 0;
    for (std::int64_t part = 0; part < std::ssize(claims); ++part)
      all += share(part, double_from_bits(bits | bit));
    if (all <= static_cast<double>(fit_.schedule.k)) bits |= bit;
  }
  for (std::int64_t part = 0; part < std::ssize(claims); ++part)
    claims[part] = share(part, double_from_bits(bits));
}

void Partition::sort(Centroids coarse) {
  const NearestSink file = [&](std::int64_t first, auto labels, auto /*distances*/) {
    if (holds_values_) return store_values(first, labels);
    for_each_weight(rows_, first, std::ssize(labels), [&](std::int64_t row, double weight) {
      if (weight > 0) store_.store(tables_.part_filled[labels[row - first]]++, 1, &row);
    });
  };
  fit_.ladder.step([&](Passes& passes) {
    std::copy_n(tables_.part_starts, coarse.count, tables_.part_filled);
    passes.label(coarse, {.sink = file});
  });
}

void Partition::store_values(std::int64_t first, std::span<const std::int32_t> labels) {
  const std::int64_t window = rows_.window_rows();
  const std::int64_t row_bytes = rows_.row_bytes();
  for (std::int64_t done = 0; done < std::ssize(labels); done += window) {
    const RowBlock block = rows_.read(first + done, std::min(window, std::ssize(labels) - done),
                                      fit_.selector.window());
    for (std::int64_t i = 0; i < block.count; ++i) {
      if (block.weight(i) == 0) continue;
      const std::int64_t place = tables_.part_filled[labels[done + i]]++;
      store_.store(values_offset(rows_) + place * row_bytes, row_bytes,
                   static_cast<const std::byte*>(block.row(i, row_bytes)));
      if (block.weights != nullptr) store_.store(place, 1, block.weights + i);
    }
    fit_.ladder.poll(0);
  }
}

void Partition::select(std::int64_t part, const PassNeeds& needs) {
  const std::int64_t first = tables_.part_starts[part];
  const std::int64_t count = tables_.part_starts[part + 1] - first;
  Team& team = fit_.call.team;
  if (!holds_values_) return fit_.selector.select(listed(store_, first, count, team), needs);
  fit_.selector.select(std::make_unique<StoredRows>(store_, rows_, first, count), team.share(count),
                       needs);
}

}  // namespace tilemeans::detail
