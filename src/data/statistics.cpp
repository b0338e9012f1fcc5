#include "src/data/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/row_kernels.hpp"
#include "src/data/device_survey.hpp"
#include "src/data/sparse_statistics.hpp"

namespace tilemeans::detail {
namespace {

/// Holds the sum of any `deviation_share`s times their weights.
LimbFormat share_format(LimbFormat weights, std::int64_t rows) {
  constexpr int lowest_share_bit = -152;
  return limb_format(
      {lowest_share_bit + weights.lowest, weights.lowest + weights.limbs * weights.bits}, rows);
}

/// Of all ranks' rows, in the format of `facts`.
std::vector<Limb> sum_weights(const HostPassContext& context, const RowFacts& facts) {
  std::vector<Limb> sum(facts.sums.weight.limbs);
  if (context.rows.weighted()) {
    for_each_own_weight(context, [&](std::int64_t /*row*/, double weight) {
      split_value(weight, facts.sums.weight, [&](int limb, Limb piece) { sum[limb] += piece; });
    });
  } else {
    sum[0] = context.rows.count();
  }
  context.team.reduce<Limb>(sum, Reduction::sum);
  return sum;
}

/// A worker's state is its sums, and then room for a row of shares.
void add_block(const Rows& rows, const RowBlock& block, const ColumnTerms& terms, Limb* sums) {
  const std::int64_t features = rows.features();
  const bool plain = terms.means.empty();
  const auto add_row = row_kernels(plain ? rows.type() : DataType::float64).add_row;
  auto* const shares = reinterpret_cast<double*>(sums + features * terms.format.limbs);
  with_compute_type(rows.type(), [&]<class Row>(Row) {
    const Row* row = static_cast<const Row*>(block.values);
    for (std::int64_t i = 0; i < block.count; ++i, row += features) {
      for (std::int64_t f = 0; !plain && f < features; ++f)
        shares[f] = deviation_share(row[f], terms.means[f], terms.ranges[f]);
      if (block.weights == nullptr) {
        add_row(plain ? static_cast<const void*>(row) : shares, features, 1, terms.format, sums);
        continue;
      }
      for (std::int64_t f = 0; f < features; ++f) {
        split_product(plain ? row[f] : shares[f], block.weights[i], terms.format,
                      [&](int limb, Limb piece) { sums[limb * features + f] += piece; });
      }
    }
  });
}

std::vector<double> mean_per_column(const HostPassContext& context, const RowFacts& facts,
                                    const ColumnTerms& terms) {
  const Rows& rows = context.rows;
  const std::vector<Limb> weight = sum_weights(context, facts);
  const auto means_of = [&](std::span<Limb> sums) {
    context.team.reduce(sums, Reduction::sum);
    std::vector<double> means(rows.features());
    for (std::int64_t f = 0; f < rows.features(); ++f) {
      means[f] = exact_quotient({&sums[f], rows.features(), terms.format},
                                {weight.data(), 1, facts.sums.weight}, DataType::float64);
    }
    return means;
  };

  const std::int64_t limbs = rows.features() * terms.format.limbs;
  if (context.device != nullptr) {
    const HostArray<Limb> sums(context.memory, limbs);
    if (context.device->sum_columns(rows, terms, sums.span())) return means_of(sums.span());
  }
  const HostPass pass(context, 8 * (limbs + std::ssize(terms.means)));
  if (rows.is_sparse() && terms.means.empty()) {
    sum_sparse_columns(pass, rows.features(), terms.format);
  } else {
    pass.run([&](const RowBlock& block, std::byte* state) {
      add_block(rows, block, terms, reinterpret_cast<Limb*>(state));
    });
  }
  const std::span total(reinterpret_cast<Limb*>(pass.state(0)), limbs);
  for (int worker = 1; worker < pass.workers(); ++worker) {
    const auto* part = reinterpret_cast<const Limb*>(pass.state(worker));
    for (std::int64_t i = 0; i < limbs; ++i) total[i] += part[i];
  }
  return means_of(total);
}

/// A worker's state is its minimums, and then its maximums.
void find_extremes_with_weight(const HostPassContext& context, ColumnExtremes& found) {
  const Rows& rows = context.rows;
  if (rows.is_sparse())
    return find_sparse_extremes(context, Among::rows_with_weight, found.minimum, found.maximum);
  const std::int64_t features = rows.features();
  const HostPass pass(context, 16 * features);
  const auto minimums = [&](int worker) { return reinterpret_cast<double*>(pass.state(worker)); };
  for (int worker = 0; worker < pass.workers(); ++worker)
    std::fill_n(std::fill_n(minimums(worker), features, HUGE_VAL), features, -HUGE_VAL);
  pass.run([&](const RowBlock& block, std::byte* state) {
    auto* const low = reinterpret_cast<double*>(state);
    with_compute_type(rows.type(), [&]<class Row>(Row) {
      const Row* row = static_cast<const Row*>(block.values);
      for (std::int64_t i = 0; i < block.count; ++i, row += features) {
        for (std::int64_t f = 0; block.weight(i) > 0 && f < features; ++f) {
          low[f] = std::min<double>(low[f], row[f]);
          low[features + f] = std::max<double>(low[features + f], row[f]);
        }
      }
    });
  });
  std::ranges::fill(found.minimum, HUGE_VAL);
  std::ranges::fill(found.maximum, -HUGE_VAL);
  for (int worker = 0; worker < pass.workers(); ++worker) {
    for (std::int64_t f = 0; f < features; ++f) {
      found.minimum[f] = std::min(found.minimum[f], minimums(worker)[f]);
      found.maximum[f] = std::max(found.maximum[f], minimums(worker)[features + f]);
    }
  }
}

void sum_scatter(const HostPassContext& context, std::span<const double> point, ExactSum& total) {
  const Rows& rows = context.rows;
  if (rows.is_sparse()) return sum_sparse_scatter(context, point, total);
  const auto distance = row_kernels(rows.type()).distance;
  const HostPass pass(context, sizeof(ExactSum));
  for (int worker = 0; worker < pass.workers(); ++worker) new (pass.state(worker)) ExactSum;
  pass.run([&](const RowBlock& block, std::byte* state) {
    ExactSum& sum = *reinterpret_cast<ExactSum*>(state);
    for (std::int64_t i = 0; i < block.count; ++i) {
      const double squared =
          distance(block.row(i, rows.row_bytes()), point.data(), rows.features());
      if (block.weights == nullptr) {
        sum.add(squared);
      } else {
        sum.add_product(squared, block.weights[i]);
      }
    }
  });
  for (int worker = 0; worker < pass.workers(); ++worker)
    total.merge(*reinterpret_cast<ExactSum*>(pass.state(worker)));
}

void sum_digests(const HostPassContext& context, std::array<std::uint64_t, 2>& total) {
  const Rows& rows = context.rows;
  if (rows.is_sparse()) return sum_sparse_digests(context, total);
  const HostPass pass(context, sizeof total);
  pass.run([&](const RowBlock& block, std::byte* state) {
    auto* halves = reinterpret_cast<std::uint64_t*>(state);
    with_compute_type(rows.type(), [&]<class Row>(Row) {
      const Row* row = static_cast<const Row*>(block.values);
      for (std::int64_t i = 0; i < block.count; ++i, row += rows.features()) {
        for (int half = 0; half < 2; ++half) {
          halves[half] += row_digest(half, rows.first() + block.first + i, row, rows.features(),
                                     block.weight_pointer(i));
        }
      }
    });
  });
  for (int worker = 0; worker < pass.workers(); ++worker) {
    for (int half = 0; half < 2; ++half)
      total[half] += reinterpret_cast<const std::uint64_t*>(pass.state(worker))[half];
  }
}

}  // namespace

std::int64_t statistics_state_bytes(const SumLayout& sums) {
  const int limbs = std::max(sums.values.limbs, share_format(sums.weight, most_rows).limbs + 1);
  return std::max<std::int64_t>(8 * sums.features * limbs, sizeof(ExactSum));
}

WeightTotals total_weights(const HostPassContext& context, const RowFacts& facts) {
  Team& team = context.team;
  const std::int64_t rows = context.rows.total();
  if (!team.any(context.rows.weighted())) return {static_cast<double>(rows), 1, rows, rows};
  ExactSum total;
  ExactSum shares;  // Of the largest weight, so that they cannot overflow.
  ExactSum squares;
  std::int64_t weighty = 0;
  for_each_own_weight(context, [&](std::int64_t /*row*/, double weight) {
    total.add(weight);
    shares.add(weight / facts.largest_weight);
    squares.add(square(weight / facts.largest_weight));
    weighty += weight > 0 ? 1 : 0;
  });
  for (ExactSum* sum : {&total, &shares, &squares}) sum->merge(team);
  weighty = team.sum(weighty);
  const double mean_share = shares.value() / static_cast<double>(weighty);
  return {total.value(), std::max(mean_share * facts.largest_weight, DBL_TRUE_MIN), weighty,
          std::llround(square(shares.value()) / std::max(squares.value(), DBL_MIN))};
}

ColumnExtremes column_extremes(const HostPassContext& context, const RowFacts& facts) {
  const Rows& rows = context.rows;
  ColumnExtremes found{facts.minimum, facts.maximum};
  if (total_weights(context, facts).rows_with_weight == rows.total()) return found;
  double smallest_bit = 0;
  if (context.device == nullptr ||
      !context.device->find_extremes(rows, Among::rows_with_weight, DBL_MAX, found.minimum,
                                     found.maximum, smallest_bit)) {
    find_extremes_with_weight(context, found);
  }
  context.team.take_minimums(found.minimum);
  context.team.take_maximums(found.maximum);
  return found;
}

std::vector<double> column_means(const HostPassContext& context, const RowFacts& facts) {
  return mean_per_column(context, facts, {facts.sums.values});
}

std::vector<double> column_scales(const HostPassContext& context, const RowFacts& facts,
                                  std::span<const double> means) {
  auto [lows, ranges] = column_extremes(context, facts);
  std::ranges::transform(ranges, lows, ranges.begin(), std::minus{});
  std::vector<double> scales = mean_per_column(
      context, facts, {share_format(facts.sums.weight, context.rows.total()), means, ranges});
  for (std::size_t f = 0; f < scales.size(); ++f) {
    const double deviation = std::sqrt(scales[f]) * ranges[f];
    scales[f] = deviation > 0 ? deviation : 1;
  }
  return scales;
}

double scatter_about(const HostPassContext& context, std::span<const double> point) {
  ExactSum total;
  if (context.device == nullptr || !context.device->sum_scatter(context.rows, point, total))
    sum_scatter(context, point, total);
  total.merge(context.team);
  return total.value();
}

std::string content_digest(const HostPassContext& context) {
  std::array<std::uint64_t, 2> sums{};
  if (context.device == nullptr || !context.device->sum_digests(context.rows, sums))
    sum_digests(context, sums);
  context.team.reduce<std::uint64_t>(sums, Reduction::sum);
  std::string digest;
  for (const std::uint64_t sum : sums) {
    for (int shift = 60; shift >= 0; shift -= 4) digest += "0123456789abcdef"[(sum >> shift) & 15];
  }
  return digest;
}

}  // namespace tilemeans::detail
