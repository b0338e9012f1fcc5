#include "src/data/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "kernels/common/random.hpp"
#include "kernels/cpu/row_kernels.hpp"
#include "src/base/exact_sum.hpp"

namespace tilemeans::detail {
namespace {

// Squared deviations are summed as shares of the squared range, so none overflows. The largest is
// at least 1/4, so shares under 2^-100 cannot matter; without them every bit is in this range.
constexpr double least_share = 0x1p-100;
constexpr BitRange share_bits{-152, 1};

/// Adds up the limbs that each worker's state starts with, and divides by the number of rows.
std::vector<double> mean_per_column(const HostPass& pass, const HostPassContext& context,
                                    LimbFormat format) {
  const Rows& rows = context.rows;
  auto* total = reinterpret_cast<Limb*>(pass.state(0));
  for (int worker = 1; worker < pass.workers(); ++worker) {
    const auto* part = reinterpret_cast<const Limb*>(pass.state(worker));
    for (std::int64_t i = 0; i < rows.features() * format.limbs; ++i) total[i] += part[i];
  }
  context.team.reduce(std::span(total, rows.features() * format.limbs), Reduction::sum);
  const auto count = static_cast<Limb>(rows.total());
  std::vector<double> means(rows.features());
  for (std::int64_t f = 0; f < rows.features(); ++f) {
    means[f] = rounded_quotient({total + f, rows.features(), format}, {&count}, DataType::float64);
  }
  return means;
}

std::uint64_t hash_bytes(std::uint64_t hash, const void* data, std::int64_t bytes) {
  for (std::int64_t at = 0; at < bytes; at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(data) + at, bytes - at >= 8 ? 8 : 4);
    hash = mix(hash ^ word);
  }
  return hash;
}

}  // namespace

std::int64_t statistics_state_bytes(std::int64_t features, LimbFormat values) {
  const int limbs = std::max(values.limbs, limb_format(share_bits, most_rows).limbs + 1);
  return std::max<std::int64_t>(8 * features * limbs, 2 * sizeof(ExactSum));
}

std::vector<double> column_means(const HostPassContext& context, const RowFacts& facts) {
  const Rows& rows = context.rows;
  const LimbFormat format = facts.unweighted_values;
  const auto add_row = row_kernels(rows.type()).add_row;
  const HostPass pass(context, 8 * rows.features() * format.limbs);
  pass.run([&](const RowBlock& block, std::byte* state) {
    for (std::int64_t i = 0; i < block.count; ++i) {
      add_row(block.row(i, rows.row_bytes()), rows.features(), 1, format,
              reinterpret_cast<Limb*>(state));
    }
  });
  return mean_per_column(pass, context, format);
}

std::vector<double> column_scales(const HostPassContext& context, const RowFacts& facts,
                                  std::span<const double> means) {
  const Rows& rows = context.rows;
  const std::int64_t features = rows.features();
  const LimbFormat format = limb_format(share_bits, rows.total());
  const auto add_row = row_kernels(DataType::float64).add_row;
  const auto range = [&](std::int64_t f) { return facts.maximum[f] - facts.minimum[f]; };

  const HostPass pass(context, 8 * features * (format.limbs + 1));
  pass.run([&](const RowBlock& block, std::byte* state) {
    auto* shares = reinterpret_cast<double*>(state + 8 * features * format.limbs);
    with_compute_type(rows.type(), [&]<class Row>(Row) {
      const Row* row = static_cast<const Row*>(block.values);
      for (std::int64_t i = 0; i < block.count; ++i, row += features) {
        for (std::int64_t f = 0; f < features; ++f) {
          const double deviation = range(f) > 0 ? (row[f] - means[f]) / range(f) : 0;
          shares[f] = deviation * deviation >= least_share ? deviation * deviation : 0;
        }
        add_row(shares, features, 1, format, reinterpret_cast<Limb*>(state));
      }
    });
  });

  std::vector<double> scales = mean_per_column(pass, context, format);
  for (std::int64_t f = 0; f < features; ++f) {
    const double deviation = std::sqrt(scales[f]) * range(f);
    scales[f] = deviation > 0 ? deviation : 1;
  }
  return scales;
}

Scatter scatter_about(const HostPassContext& context, std::span<const double> point) {
  using Sums = std::array<ExactSum, 2>;
  const Rows& rows = context.rows;
  const auto distance = row_kernels(rows.type()).distance;
  const HostPass pass(context, sizeof(Sums));
  for (int worker = 0; worker < pass.workers(); ++worker) new (pass.state(worker)) Sums;
  pass.run([&](const RowBlock& block, std::byte* state) {
    Sums& sums = *reinterpret_cast<Sums*>(state);
    for (std::int64_t i = 0; i < block.count; ++i) {
      const double squared =
          distance(block.row(i, rows.row_bytes()), point.data(), rows.features());
      sums[0].add(squared);
      if (block.weights != nullptr) sums[1].add_product(squared, block.weights[i]);
    }
  });

  Sums total;
  for (int worker = 0; worker < pass.workers(); ++worker) {
    const Sums& part = *reinterpret_cast<Sums*>(pass.state(worker));
    total[0].merge(part[0]);
    total[1].merge(part[1]);
  }
  for (ExactSum& sum : total) sum.merge(context.team);
  return {total[0].value(), total[context.team.any(rows.weighted()) ? 1 : 0].value()};
}

std::string content_digest(const HostPassContext& context) {
  const Rows& rows = context.rows;
  const HostPass pass(context, 2 * sizeof(std::uint64_t));
  pass.run([&](const RowBlock& block, std::byte* state) {
    auto* halves = reinterpret_cast<std::uint64_t*>(state);
    for (std::int64_t i = 0; i < block.count; ++i) {
      for (int half = 0; half < 2; ++half) {
        const std::uint64_t start = RandomStream(half).bits(rows.first() + block.first + i);
        const std::uint64_t hash =
            hash_bytes(start, block.row(i, rows.row_bytes()), rows.row_bytes());
        halves[half] += block.weights != nullptr ? hash_bytes(hash, block.weights + i, 8) : hash;
      }
    }
  });

  std::string digest;
  for (int half = 0; half < 2; ++half) {
    std::uint64_t sum = 0;
    for (int worker = 0; worker < pass.workers(); ++worker) {
      sum += reinterpret_cast<const std::uint64_t*>(pass.state(worker))[half];
    }
    context.team.reduce(std::span(&sum, 1), Reduction::sum);
    for (int shift = 60; shift >= 0; shift -= 4) digest += "0123456789abcdef"[(sum >> shift) & 15];
  }
  return digest;
}

}  // namespace tilemeans::detail
