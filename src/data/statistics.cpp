#include "src/data/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/row_kernels.hpp"
#include "src/data/device_survey.hpp"

namespace tilemeans::detail {
namespace {

/// Of every `deviation_share`.
constexpr BitRange share_bits{-152, 1};

/// Divides the sums of all ranks by the number of rows.
std::vector<double> means_of(std::span<Limb> sums, const HostPassContext& context,
                             LimbFormat format) {
  const Rows& rows = context.rows;
  context.team.reduce(sums, Reduction::sum);
  const auto count = static_cast<Limb>(rows.total());
  std::vector<double> means(rows.features());
  for (std::int64_t f = 0; f < rows.features(); ++f) {
    means[f] = exact_quotient({&sums[f], rows.features(), format}, {&count}, DataType::float64);
  }
  return means;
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
      add_row(plain ? static_cast<const void*>(row) : shares, features, 1, terms.format, sums);
    }
  });
}

std::vector<double> mean_per_column(const HostPassContext& context, const ColumnTerms& terms) {
  const Rows& rows = context.rows;
  const std::int64_t limbs = rows.features() * terms.format.limbs;
  if (context.device != nullptr) {
    const HostArray<Limb> sums(context.memory, limbs);
    const bool summed = context.device->sum_columns(rows, terms, sums.span());
    if (summed) return means_of(sums.span(), context, terms.format);
  }
  const HostPass pass(context, 8 * (limbs + std::ssize(terms.means)));
  pass.run([&](const RowBlock& block, std::byte* state) {
    add_block(rows, block, terms, reinterpret_cast<Limb*>(state));
  });
  const std::span total(reinterpret_cast<Limb*>(pass.state(0)), limbs);
  for (int worker = 1; worker < pass.workers(); ++worker) {
    const auto* part = reinterpret_cast<const Limb*>(pass.state(worker));
    for (std::int64_t i = 0; i < limbs; ++i) total[i] += part[i];
  }
  return means_of(total, context, terms.format);
}

using ScatterSums = std::array<ExactSum, 2>;

void sum_scatter(const HostPassContext& context, std::span<const double> point,
                 ScatterSums& total) {
  const Rows& rows = context.rows;
  const auto distance = row_kernels(rows.type()).distance;
  const HostPass pass(context, sizeof(ScatterSums));
  for (int worker = 0; worker < pass.workers(); ++worker) new (pass.state(worker)) ScatterSums;
  pass.run([&](const RowBlock& block, std::byte* state) {
    ScatterSums& sums = *reinterpret_cast<ScatterSums*>(state);
    for (std::int64_t i = 0; i < block.count; ++i) {
      const double squared =
          distance(block.row(i, rows.row_bytes()), point.data(), rows.features());
      sums[0].add(squared);
      if (block.weights != nullptr) sums[1].add_product(squared, block.weights[i]);
    }
  });
  for (int worker = 0; worker < pass.workers(); ++worker) {
    const ScatterSums& part = *reinterpret_cast<ScatterSums*>(pass.state(worker));
    total[0].merge(part[0]);
    total[1].merge(part[1]);
  }
}

void sum_digests(const HostPassContext& context, std::array<std::uint64_t, 2>& total) {
  const Rows& rows = context.rows;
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

std::int64_t statistics_state_bytes(std::int64_t features, LimbFormat values) {
  const int limbs = std::max(values.limbs, limb_format(share_bits, most_rows).limbs + 1);
  return std::max<std::int64_t>(8 * features * limbs, sizeof(ScatterSums));
}

std::vector<double> column_means(const HostPassContext& context, const RowFacts& facts) {
  return mean_per_column(context, {facts.unweighted_values});
}

std::vector<double> column_scales(const HostPassContext& context, const RowFacts& facts,
                                  std::span<const double> means) {
  std::vector<double> ranges(means.size());
  std::ranges::transform(facts.maximum, facts.minimum, ranges.begin(), std::minus{});
  std::vector<double> scales =
      mean_per_column(context, {limb_format(share_bits, context.rows.total()), means, ranges});
  for (std::size_t f = 0; f < scales.size(); ++f) {
    const double deviation = std::sqrt(scales[f]) * ranges[f];
    scales[f] = deviation > 0 ? deviation : 1;
  }
  return scales;
}

Scatter scatter_about(const HostPassContext& context, std::span<const double> point) {
  ScatterSums total;
  if (context.device == nullptr || !context.device->sum_scatter(context.rows, point, total))
    sum_scatter(context, point, total);
  for (ExactSum& sum : total) sum.merge(context.team);
  return {total[0].value(), total[context.team.any(context.rows.weighted()) ? 1 : 0].value()};
}

double mean_weight(const HostPassContext& context, const RowFacts& facts) {
  if (!context.team.any(context.rows.weighted())) return 1;
  ExactSum shares;  // Of the largest weight, so that their sum cannot overflow.
  std::int64_t weighty = 0;
  for_each_weight(context.rows, 0, context.rows.count(), [&](std::int64_t row, double weight) {
    if (row % 4096 == 0) context.poll(0);
    shares.add(weight / facts.largest_weight);
    weighty += weight > 0 ? 1 : 0;
  });
  shares.merge(context.team);
  const double share = shares.value() / static_cast<double>(context.team.sum(weighty));
  return std::max(share * facts.largest_weight, DBL_TRUE_MIN);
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
