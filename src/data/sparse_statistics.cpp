#include "src/data/sparse_statistics.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/common/row_terms.hpp"

namespace tilemeans::detail {
namespace {

/// Of a column's non-zeros. A worker has one for each column, and one more that counts its rows.
struct Extremes {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  std::int64_t count = 0;

  void merge(const Extremes& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
    count += other.count;
  }
};

/// A few values that add up to exactly the sum of the point's rounded squares.
std::vector<double> squared_length_in_parts(std::span<const double> point) {
  ExactSum rest;
  for (const double value : point) rest.add(square(value));
  std::vector<double> parts;
  while (rest.value() != 0) rest.add(-parts.emplace_back(rest.value()));
  return parts;
}

}  // namespace

std::int64_t sparse_extremes_state_bytes(std::int64_t features) {
  return (features + 1) * std::int64_t{sizeof(Extremes)};
}

void find_sparse_extremes(const HostPassContext& context, Among among, std::span<double> minimum,
                          std::span<double> maximum) {
  const std::int64_t features = context.rows.features();
  const HostPass pass(context, sparse_extremes_state_bytes(features));
  const auto found_by = [&](int worker) { return reinterpret_cast<Extremes*>(pass.state(worker)); };
  for (int worker = 0; worker < pass.workers(); ++worker)
    std::uninitialized_fill_n(found_by(worker), features + 1, Extremes{});
  pass.run_sparse([&](std::int64_t, SparseRow row, const double* weight, std::byte* state) {
    if (among == Among::rows_with_weight && weight != nullptr && *weight == 0) return;
    auto* const found = reinterpret_cast<Extremes*>(state);
    for (const SparseEntry& entry : row) found[entry.column].merge({entry.value, entry.value, 1});
    ++found[features].count;
  });

  Extremes* const all = found_by(0);
  for (int worker = 1; worker < pass.workers(); ++worker) {
    for (std::int64_t f = 0; f <= features; ++f) all[f].merge(found_by(worker)[f]);
  }
  for (std::int64_t f = 0; f < features; ++f) {
    if (all[f].count < all[features].count) all[f].merge({0, 0, 0});
    minimum[f] = all[f].low;
    maximum[f] = all[f].high;
  }
}

void sum_sparse_columns(const HostPass& pass, std::int64_t features, LimbFormat format) {
  const SumLayout layout{features, format};
  pass.run_sparse([&](std::int64_t, SparseRow row, const double* weight, std::byte* state) {
    auto* const sums = reinterpret_cast<Limb*>(state);
    for (const SparseEntry& entry : row) {
      split_row_term(layout, entry.column, entry.value, weight,
                     [&](std::int64_t place, Limb piece) { sums[place] += piece; });
    }
  });
}

// A row starts from the point's own squares, and replaces those of the columns that it has.
void sum_sparse_scatter(const HostPassContext& context, std::span<const double> point,
                        ExactSum& total) {
  const std::vector<double> from_origin = squared_length_in_parts(point);
  const HostPass pass(context, sizeof(ExactSum));
  for (int worker = 0; worker < pass.workers(); ++worker) new (pass.state(worker)) ExactSum;
  pass.run_sparse([&](std::int64_t, SparseRow row, const double* weight, std::byte* state) {
    ExactSum& sum = *reinterpret_cast<ExactSum*>(state);
    const auto add = [&](double term) {
      weight != nullptr ? sum.add_product(term, *weight) : sum.add(term);
    };
    for (const double part : from_origin) add(part);
    for (const SparseEntry& entry : row) {
      add(square(entry.value - point[entry.column]));
      add(-square(point[entry.column]));
    }
  });
  for (int worker = 0; worker < pass.workers(); ++worker)
    total.merge(*reinterpret_cast<ExactSum*>(pass.state(worker)));
}

void sum_sparse_digests(const HostPassContext& context, std::array<std::uint64_t, 2>& total) {
  const HostPass pass(context, sizeof total);
  pass.run_sparse([&](std::int64_t index, SparseRow row, const double* weight, std::byte* state) {
    for (int half = 0; half < 2; ++half) {
      std::uint64_t hash = RandomStream(half).bits(context.rows.first() + index);
      for (const SparseEntry& entry : row)
        hash = mix(mix(hash ^ static_cast<std::uint64_t>(entry.column)) ^ bits_of(entry.value));
      reinterpret_cast<std::uint64_t*>(state)[half] +=
          weight != nullptr ? mix(hash ^ bits_of(*weight)) : hash;
    }
  });
  for (int worker = 0; worker < pass.workers(); ++worker) {
    for (int half = 0; half < 2; ++half)
      total[half] += reinterpret_cast<const std::uint64_t*>(pass.state(worker))[half];
  }
}

}  // namespace tilemeans::detail
