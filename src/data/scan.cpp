#include "src/data/scan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include <tilemeans/error.hpp>

#include "kernels/cpu/row_kernels.hpp"
#include "src/base/exact_sum.hpp"
#include "src/data/device_survey.hpp"
#include "src/data/sparse_statistics.hpp"

namespace tilemeans::detail {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

std::string to_text(double value) {
  if (std::isnan(value)) return "NaN";
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

[[noreturn]] void refuse_value(std::string_view noun, std::int64_t row, std::int64_t column,
                               double value, std::span<const std::string> columns) {
  std::string message =
      std::string(noun) + " " + std::to_string(row) + ", column " + std::to_string(column);
  if (!columns.empty()) message += " '" + columns[column] + "'";
  message += " (counted from 0) is " + to_text(value);
  throw BadInput(message + (std::isfinite(value)
                                ? ", whose squared distances would overflow; scale the data down"
                                : "; every value must be finite, so drop or fill it"));
}

[[noreturn]] void refuse_zeros(std::string_view noun, std::int64_t row) {
  throw BadInput(std::string(noun) + " " + std::to_string(row) +
                 " (counted from 0) is all zeros, so it has no direction for the cosine "
                 "metric; drop it, or use the Euclidean metric");
}

/// Narrow rows are surveyed several at a time, to fill the vectors.
std::int64_t survey_width(std::int64_t features) {
  return features < 64 ? 16 * features : features;
}

/// The least set bit and the largest magnitude among some values.
struct Spread {
  double smallest_bit = infinity;
  double largest = 0;

  void merge(const Spread& other) {
    smallest_bit = std::min(smallest_bit, other.smallest_bit);
    largest = std::max(largest, other.largest);
  }
  void merge(Team& team) {
    smallest_bit = -team.maximum(-smallest_bit);
    largest = team.maximum(largest);
  }
  BitRange bits() const {
    if (largest == 0) return {0, 1};
    return {std::ilogb(smallest_bit), std::ilogb(largest) + 1};
  }
};

/// A worker's findings; its column minimums and maximums follow it in memory.
struct Findings {
  Spread values;
  Spread weights;
};

Spread survey_weights(const RowBlock& block) {
  double low = infinity;
  double high = 0;
  const ValueSurvey survey =
      row_kernels(DataType::float64).survey(block.weights, block.count, 1, &low, &high);
  for (std::int64_t i = 0; (!survey.finite || low < 0) && i < block.count; ++i)
    check_weight(block.first + i, block.weights[i]);
  return {survey.smallest_bit, high};
}

std::optional<Findings> survey_on_device(const HostPassContext& context, RowFacts& facts) {
  const Rows& rows = context.rows;
  Findings found;
  if (context.device == nullptr ||
      !context.device->find_extremes(rows, Among::all_rows, largest_safe_value(rows.features()),
                                     facts.minimum, facts.maximum, found.values.smallest_bit)) {
    return std::nullopt;
  }
  found.values.largest =
      std::max({0.0, -std::ranges::min(facts.minimum), std::ranges::max(facts.maximum)});
  if (rows.weighted() && rows.count() > 0) {
    found.weights = survey_weights({.weights = rows.read_weights(0, rows.count(), nullptr),
                                    .first = rows.first(),
                                    .count = rows.count()});
  }
  return found;
}

template <class Row>
Findings survey_rows(const HostPassContext& context, std::span<const std::string> columns,
                     RowFacts& facts) {
  const std::int64_t features = context.rows.features();
  const std::int64_t width = survey_width(features);
  const auto survey = row_kernels(context.rows.type()).survey;
  const auto minimum_of = [](std::byte* state) {
    return reinterpret_cast<Row*>(state + sizeof(Findings));
  };

  const HostPass pass(context, scan_state_bytes(context.rows));
  for (int worker = 0; worker < pass.workers(); ++worker) {
    new (pass.state(worker)) Findings;
    std::fill_n(minimum_of(pass.state(worker)), width, infinity);
    std::fill_n(minimum_of(pass.state(worker)) + width, width, -infinity);
  }
  pass.run([&](RowBlock block, std::byte* state) {
    block.first += context.rows.first();  // Messages count the rows of all ranks.
    Findings& found = *reinterpret_cast<Findings*>(state);
    Row* const low = minimum_of(state);
    const Row* values = static_cast<const Row*>(block.values);
    const std::int64_t whole = block.count * features / width;
    const std::int64_t rest = block.count * features % width;
    const ValueSurvey most = survey(values, whole, width, low, low + width);
    const ValueSurvey last = survey(values + whole * width, 1, rest, low, low + width);
    const double largest = std::max(-*std::min_element(low, low + width),
                                    *std::max_element(low + width, low + 2 * width));
    found.values.merge({std::min(most.smallest_bit, last.smallest_bit), largest});
    if (const double safe = largest_safe_value(features);
        !most.finite || !last.finite || largest > safe) {
      check_values(block, context.rows.type(), features, safe, "row", columns);
    }
    if (context.rows.scaling().to_unit_length)
      check_directions(block, context.rows.type(), features, "row");
    if (block.weights != nullptr) found.weights.merge(survey_weights(block));
  });

  Findings all;
  for (int worker = 0; worker < pass.workers(); ++worker) {
    const Findings& found = *reinterpret_cast<Findings*>(pass.state(worker));
    all.values.merge(found.values);
    all.weights.merge(found.weights);
    const Row* low = minimum_of(pass.state(worker));
    for (std::int64_t i = 0; i < width; ++i) {
      const std::int64_t f = i % features;
      facts.minimum[f] = std::min<double>(facts.minimum[f], low[i]);
      facts.maximum[f] = std::max<double>(facts.maximum[f], low[width + i]);
    }
  }
  return all;
}

Spread spread_of(double value) {
  if (value == 0) return {};
  const Dyadic parts = to_dyadic(value);
  return {std::ldexp(1.0, parts.exponent + std::countr_zero(parts.mantissa)), std::abs(value)};
}

Findings survey_sparse_rows(const HostPassContext& context, std::span<const std::string> columns,
                            RowFacts& facts) {
  const Rows& rows = context.rows;
  const double safe = largest_safe_value(rows.features());
  const bool needs_direction = rows.whole().scaling().to_unit_length;
  Findings all;
  {
    const HostPass pass(context, sizeof(Findings));
    for (int worker = 0; worker < pass.workers(); ++worker) new (pass.state(worker)) Findings;
    pass.run_sparse([&](std::int64_t index, SparseRow row, const double* weight, std::byte* state) {
      index += rows.first();
      Findings& found = *reinterpret_cast<Findings*>(state);
      for (const SparseEntry& entry : row) {
        if (!(std::abs(entry.value) <= safe))
          refuse_value("row", index, entry.column, entry.value, columns);
        found.values.merge(spread_of(entry.value));
      }
      if (needs_direction && row.empty()) refuse_zeros("row", index);
      if (weight == nullptr) return;
      check_weight(index, *weight);
      found.weights.merge(spread_of(*weight));
    });
    for (int worker = 0; worker < pass.workers(); ++worker) {
      all.values.merge(reinterpret_cast<Findings*>(pass.state(worker))->values);
      all.weights.merge(reinterpret_cast<Findings*>(pass.state(worker))->weights);
    }
  }
  find_sparse_extremes(context, Among::all_rows, facts.minimum, facts.maximum);
  return all;
}

}  // namespace

std::int64_t scan_state_bytes(const Rows& rows) {
  return std::int64_t{sizeof(Findings)} + (rows.is_sparse()
                                               ? sparse_extremes_state_bytes(rows.features())
                                               : 16 * survey_width(rows.features()));
}

double largest_safe_value(std::int64_t features, double largest_weight) {
  return std::sqrt(0x1p1002 / static_cast<double>(features) / std::max(1.0, largest_weight));
}

void check_values(const RowBlock& block, DataType type, std::int64_t features, double largest,
                  std::string_view noun, std::span<const std::string> columns) {
  with_compute_type(type, [&]<class Row>(Row) {
    const Row* values = static_cast<const Row*>(block.values);
    const Row* end = values + block.count * features;
    const Row* bad = std::find_if(values, end, [&](Row x) { return !(std::abs(x) <= largest); });
    if (bad == end) return;
    refuse_value(noun, block.first + (bad - values) / features, (bad - values) % features, *bad,
                 columns);
  });
}

void check_directions(const RowBlock& block, DataType type, std::int64_t features,
                      std::string_view noun) {
  with_compute_type(type, [&]<class Row>(Row) {
    const Row* row = static_cast<const Row*>(block.values);
    for (std::int64_t i = 0; i < block.count; ++i, row += features) {
      if (std::all_of(row, row + features, [](Row x) { return x == 0; }))
        refuse_zeros(noun, block.first + i);
    }
  });
}

void check_weight(std::int64_t row, double weight) {
  if (weight >= 0 && weight < infinity) return;
  throw BadInput("the weight of row " + std::to_string(row) + " (counted from 0) is " +
                 to_text(weight) + "; weights must be finite and not negative");
}

RowFacts scan_rows(const HostPassContext& context, std::span<const std::string> columns) {
  const Rows& rows = context.rows;
  RowFacts facts;
  facts.minimum.assign(rows.features(), infinity);
  facts.maximum.assign(rows.features(), -infinity);
  // Where the device finds a bad value, the host finds it again and names it.
  const std::optional<Findings> on_device = survey_on_device(context, facts);
  Findings found = on_device ? *on_device : with_compute_type(rows.type(), [&]<class Row>(Row) {
    return rows.is_sparse() ? survey_sparse_rows(context, columns, facts)
                            : survey_rows<Row>(context, columns, facts);
  });
  found.values.merge(context.team);
  found.weights.merge(context.team);
  context.team.take_minimums(facts.minimum);
  context.team.take_maximums(facts.maximum);

  const BitRange values = found.values.bits();
  const BitRange weights = found.weights.bits();
  facts.sums = {rows.features(), limb_format(values, rows.total()),
                limb_format(weights, rows.total())};
  if (context.team.any(rows.weighted())) {
    if (!rows.weighted() && rows.count() > 0)
      throw InvalidArgument("other ranks' rows have weights, but this rank's have none");
    facts.largest_weight = found.weights.largest;
    facts.sums.values = limb_format(
        {values.lowest + weights.lowest, values.highest + weights.highest}, rows.total());
    if (found.values.largest > largest_safe_value(rows.features(), facts.largest_weight)) {
      throw BadInput("weights up to " + to_text(facts.largest_weight) + " on values up to " +
                     to_text(found.values.largest) + " would overflow; scale either down");
    }
  }
  return facts;
}

}  // namespace tilemeans::detail
