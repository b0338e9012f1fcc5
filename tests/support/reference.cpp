#include "tests/support/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <boost/multiprecision/cpp_int.hpp>

namespace tilemeans::testing {
namespace {

using Integer = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>,
                                              boost::multiprecision::et_off>;

/// digits * 2^exponent.
struct Exact {
  Integer digits = 0;
  int exponent = 0;

  void add_product(double a, double b) {
    int a_exponent = 0;
    int b_exponent = 0;
    const Integer term = Integer(std::llround(std::ldexp(std::frexp(a, &a_exponent), 53))) *
                         std::llround(std::ldexp(std::frexp(b, &b_exponent), 53));
    const int at = a_exponent + b_exponent - 106;
    if (at < exponent) {
      digits *= Integer(1) << (exponent - at);
      exponent = at;
    }
    digits += term * (Integer(1) << (at - exponent));
  }
};

double divide(const Exact& top, const Exact& bottom, DataType type) {
  if (top.digits == 0) return 0;
  const int precision = type == DataType::float32 ? 24 : 53;
  const int finest = type == DataType::float32 ? -149 : -1074;
  const Integer magnitude = abs(top.digits);
  const int exponent = top.exponent - bottom.exponent;
  const int size =
      static_cast<int>(msb(magnitude)) - static_cast<int>(msb(bottom.digits)) + exponent;
  for (int unit = std::max(finest, size - precision - 1);; ++unit) {
    const Integer numerator = magnitude << std::max(0, exponent - unit);
    const Integer denominator = bottom.digits << std::max(0, unit - exponent);
    Integer units = numerator / denominator;
    if (units >= Integer(1) << precision) continue;
    const Integer twice_rest = 2 * (numerator % denominator);
    if (twice_rest > denominator || (twice_rest == denominator && units % 2 == 1)) ++units;
    return std::ldexp(static_cast<double>(units.convert_to<std::int64_t>() * top.digits.sign()),
                      unit);
  }
}

bool same_bits(double a, double b) {
  return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b);
}

}  // namespace

double reference_distance(const double* row, const double* centroid, std::int64_t features) {
  double lanes[16] = {};
  for (std::int64_t f = 0; f < features; ++f) {
    lanes[f % 16] += (row[f] - centroid[f]) * (row[f] - centroid[f]);
  }
  for (const int apart : {8, 4, 2, 1}) {
    for (int lane = 0; lane < apart; ++lane) lanes[lane] += lanes[lane + apart];
  }
  return lanes[0];
}

double reference_mean(std::span<const double> values, std::span<const double> weights,
                      std::span<const double> divisor, DataType type) {
  Exact top;
  Exact bottom;
  for (std::size_t i = 0; i < values.size(); ++i) top.add_product(values[i], weights[i]);
  for (const double term : divisor) bottom.add_product(term, 1);
  return divide(top, bottom, type);
}

ReferenceFit reference_fit(std::span<const double> rows, std::int64_t features, DataType type,
                           std::span<const double> weights, std::span<const double> start,
                           int max_iter) {
  const std::int64_t count = std::ssize(rows) / features;
  const std::int64_t k = std::ssize(start) / features;
  std::vector<double> weight(weights.begin(), weights.end());
  weight.resize(count, 1);
  ReferenceFit fit{{start.begin(), start.end()}, std::vector<std::int32_t>(count)};
  std::vector<double> distances(count);

  for (bool moved = true, has_shift = true;;) {
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int32_t c = 0; c < k; ++c) {
        const double distance =
            reference_distance(&rows[i * features], &fit.centroids[c * features], features);
        if (c > 0 && distance >= distances[i]) continue;
        distances[i] = distance;
        fit.labels[i] = c;
      }
    }
    if (!moved || max_iter == 0) break;
    // After the last iteration, only empty clusters move.
    const bool is_over = fit.iterations == max_iter || !has_shift;
    if (!is_over) ++fit.iterations;

    std::vector<std::int64_t> farthest;
    std::vector<std::vector<std::int64_t>> members(k);
    for (std::int64_t i = 0; i < count; ++i) {
      if (weight[i] > 0) members[fit.labels[i]].push_back(i);
      if (weight[i] > 0 && distances[i] > 0) farthest.push_back(i);
    }
    std::ranges::sort(farthest, {}, [&](std::int64_t i) { return std::pair(-distances[i], i); });
    auto target = farthest.begin();
    const std::vector<double> before = fit.centroids;
    for (std::int64_t c = 0; c < k; ++c) {
      if (members[c].empty()) {
        if (target != farthest.end())
          std::copy_n(&rows[*target++ * features], features, &fit.centroids[c * features]);
        continue;
      }
      for (std::int64_t f = 0; !is_over && f < features; ++f) {
        std::vector<double> values;
        std::vector<double> shares;
        for (const std::int64_t i : members[c]) {
          values.push_back(rows[i * features + f]);
          shares.push_back(weight[i]);
        }
        fit.centroids[c * features + f] = reference_mean(values, shares, shares, type);
      }
    }
    // A shift that underflows ends the iterations, though it may have emptied a cluster.
    moved = before != fit.centroids;
    has_shift =
        !is_over && reference_distance(before.data(), fit.centroids.data(), k * features) > 0;
  }
  const double one = 1;
  fit.inertia = reference_mean(distances, weight, {&one, 1}, DataType::float64);
  return fit;
}

::testing::AssertionResult same_bytes(const Result& actual, const ReferenceFit& expected) {
  if (actual.iterations != expected.iterations) {
    return ::testing::AssertionFailure()
           << actual.iterations << " iterations, not " << expected.iterations;
  }
  if (actual.labels != expected.labels) {
    return ::testing::AssertionFailure()
           << "labels differ at row "
           << std::ranges::mismatch(actual.labels, expected.labels).in1 - actual.labels.begin();
  }
  const std::span<const double> centroids = actual.model.centroids();
  if (!std::ranges::equal(centroids, expected.centroids, same_bits)) {
    return ::testing::AssertionFailure()
           << "centroids differ at value "
           << std::ranges::mismatch(centroids, expected.centroids, same_bits).in1 -
                  centroids.begin();
  }
  if (!same_bits(actual.inertia, expected.inertia)) {
    return ::testing::AssertionFailure()
           << "inertia " << actual.inertia << ", not " << expected.inertia;
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult same_bytes(const Result& actual, const Result& expected) {
  const std::span<const double> centroids = expected.model.centroids();
  return same_bytes(actual, ReferenceFit{{centroids.begin(), centroids.end()},
                                         expected.labels,
                                         expected.inertia,
                                         expected.iterations});
}

}  // namespace tilemeans::testing
