#include <cmath>
#include <random>
#include <vector>

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "kernels/common/canonical.hpp"
#include "kernels/common/clusters.hpp"
#include "kernels/common/random.hpp"
#include "kernels/cpu/row_kernels.hpp"
#include "kernels/cpu/step_kernels.hpp"
#include "src/backend/smallest_keys.hpp"
#include "src/base/exact_sum.hpp"
#include "src/base/thread_pool.hpp"
#include "tests/support/reference.hpp"

namespace tilemeans::detail {
namespace {

using tilemeans::testing::reference_mean;

/// A value of 1 to 53 bits, all within `range`.
double value_in(BitRange range, std::mt19937_64& random) {
  const int bits = 1 + static_cast<int>(random() % std::min(53, range.highest - range.lowest));
  const int exponent =
      range.lowest + static_cast<int>(random() % (range.highest - range.lowest - bits + 1));
  return std::ldexp(static_cast<double>(random() >> (64 - bits)), exponent) *
         (random() % 2 == 0 ? 1 : -1);
}

TEST(ExactSums, QuotientsAreRoundedOnce) {
  std::mt19937_64 random(1);
  for (const BitRange range : {BitRange{0, 8},
                               {0, 26},
                               {-30, 40},
                               {-149, -120},
                               {-149, 127},
                               {-1074, -1020},
                               {-1074, 500}}) {
    for (int trial = 0; trial < 300; ++trial) {
      const int terms = 1 + trial % 7;
      const BitRange weight_range = trial % 2 == 0 ? BitRange{0, 2} : BitRange{-60, 20};
      const LimbFormat top = limb_format(
          {range.lowest + weight_range.lowest, range.highest + weight_range.highest}, terms);
      const LimbFormat bottom = limb_format(weight_range, terms);
      std::vector<Limb> sum(top.limbs);
      std::vector<Limb> total(bottom.limbs);
      std::vector<double> values;
      std::vector<double> weights;
      for (int i = 0; i < terms; ++i) {
        values.push_back(value_in(range, random));
        weights.push_back(i == 0 ? 1 : std::abs(value_in(weight_range, random)));
        split_product(values[i], weights[i], top,
                      [&](int limb, Limb piece) { sum.at(limb) += piece; });
        split_value(weights[i], bottom, [&](int limb, Limb piece) { total.at(limb) += piece; });
      }
      for (const DataType type : {DataType::float32, DataType::float64}) {
        if (type == DataType::float32 && range.highest > 127) continue;
        ASSERT_EQ(exact_quotient({sum.data(), 1, top}, {total.data(), 1, bottom}, type),
                  reference_mean(values, weights, weights, type))
            << "bits from " << range.lowest << ", trial " << trial;
      }
    }
  }
}

TEST(ExactSums, AFloat32QuotientIsNotRoundedTwice) {
  // 1 + 2^-24 + 2^-60 is a tie once it has been rounded to float64.
  const LimbFormat format = limb_format({-60, 1}, 3);
  std::vector<Limb> sum(format.limbs);
  for (const double term : {1.0, 0x1p-24, 0x1p-60})
    split_value(term, format, [&](int limb, Limb piece) { sum.at(limb) += piece; });
  const Limb one = 1;
  EXPECT_EQ(exact_quotient({sum.data(), 1, format}, {&one}, DataType::float32), 1 + 0x1p-23);
}

TEST(ExactSums, ManyQuotientsEqualSingleOnesOnEveryInstructionSet) {
  constexpr int count = 37;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    std::mt19937_64 random(3);
    for (int trial = 0; trial < 600; ++trial) {
      const int lowest[] = {0, -60, -190, -400, -1074};
      const int limbs[] = {1, 2, 3, 2, 9, 2, 40};
      const LimbFormat format{.lowest = lowest[trial % 5], .bits = 31, .limbs = limbs[trial % 7]};
      const LimbFormat weight_format{.lowest = -20, .bits = 40, .limbs = 1 + trial % 3};
      const bool has_room = format.lowest + 31 * format.limbs < 60;
      std::vector<Limb> sums(static_cast<std::size_t>(count * format.limbs));
      for (Limb& limb : sums)
        limb = static_cast<Limb>(static_cast<std::int64_t>(random()) >> (4 + random() % 60));
      std::vector<Limb> weight(weight_format.limbs);
      for (Limb& limb : weight) limb = 1 + (random() >> (4 + random() % 60));
      // At and around the midpoints of either type.
      if (format.limbs == 2 && trial % 3 == 0) {
        weight[0] = 1 + random() % 12;
        for (int i = 0; i < 18; ++i) {
          const Limb odd = 1 + 2 * (random() % 1000);
          sums[i] = (i < 9 ? 0 : odd * weight[0]) + static_cast<Limb>(i % 3 - 1);
          sums[count + i] = (i < 9 ? (Limb{1} << 24) + odd : Limb{1} << 22) * weight[0];
        }
      }
      for (const DataType type : {DataType::float32, DataType::float64}) {
        if (type == DataType::float32 && format.limbs > 3 && !has_room) continue;
        const LimbView by{weight.data(), 1, weight_format};
        const Divider divider(format, by, type);
        std::vector<double> quotients(count);
        std::vector<double> close(count);
        divide_sums(divider, {sums.data(), count, format}, count, quotients.data(), close.data());
        for (int i = 0; i < count; ++i) {
          const LimbView sum{&sums[i], count, format};
          ASSERT_EQ(bits_of(quotients[i]), bits_of(exact_quotient(sum, by, type)))
              << trial << ", " << i;
          ASSERT_EQ(close[i], divider(sum).close);
          if (!estimate_sum(sum).is_in_range()) continue;
          ASSERT_NEAR(close[i], exact_quotient(sum, by, DataType::float64),
                      0x1p-52 * estimate_sum(sum).magnitude / rounded(by));
        }
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(ExactSums, EstimatesSettleMeansOfAnyNumberOfLimbsAndTiesToo) {
  std::mt19937_64 random(4);
  for (const int lowest : {-60, -149, -1074}) {
    for (const DataType type : {DataType::float32, DataType::float64}) {
      const LimbFormat format = limb_format({lowest, 2}, 1000);
      int in_doubt = 0;
      for (int trial = 0; trial < 500; ++trial) {
        // Means of two or four rows are often ties. Only where limbs are few are those settled.
        const Limb rows = lowest == -60 ? 1 + trial % 6 : 101;
        std::vector<Limb> sum(format.limbs);
        for (Limb row = 0; row < rows; ++row) {
          const double value = 1 + static_cast<double>(random() >> 11) * 0x1p-53;
          split_value(round_to(type, value), format,
                      [&](int limb, Limb piece) { sum[limb] += piece; });
        }
        const Divider divider(format, {&rows}, type);
        const double mean =
            divider.estimate(estimate_sum({sum.data(), 1, format}), divider.goal()).rounded;
        if (mean == Quotient::in_doubt) {
          ++in_doubt;
        } else {
          ASSERT_EQ(mean, exact_quotient({sum.data(), 1, format}, {&rows}, type));
        }
      }
      EXPECT_EQ(in_doubt, 0) << format.limbs << " limbs of " << to_string(type);
    }
  }
}

TEST(ExactSums, LoseNothingToCancellationOrMerging) {
  ExactSum first;
  ExactSum second;
  first.add(1e308);
  first.add(-5e-324);
  second.add_product(1e308, -1);
  second.add_product(5e-324, 4);
  first.merge(second);
  EXPECT_EQ(first.value(), 3 * 5e-324);
}

TEST(RowKernels, MatchThePortableFormulasOnEveryInstructionSet) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    const RowKernels kernels = row_kernels(DataType::float64);
    std::mt19937_64 random(2);
    for (std::int64_t features = 1; features < 70; ++features) {
      const BitRange range = features % 3 == 0 ? BitRange{-1074, 400} : BitRange{-70, 9};
      std::vector<double> row(features);
      std::vector<double> centroid(features);
      for (double& value : row) value = value_in(range, random);
      for (double& value : centroid) value = value_in(range, random);
      const double expected =
          tilemeans::testing::reference_distance(row.data(), centroid.data(), features);
      EXPECT_EQ(kernels.distance(row.data(), centroid.data(), features), expected);
      EXPECT_EQ(canonical_distance(row.data(), centroid.data(), features), expected);

      const LimbFormat format = limb_format(range, 1000);
      std::vector<Limb> sums(features * format.limbs);
      kernels.add_row(row.data(), features, -1, format, sums.data());
      for (std::int64_t f = 0; f < features; ++f) {
        split_value(row[f], format,
                    [&](int limb, Limb piece) { sums.at(limb * features + f) += piece; });
      }
      EXPECT_EQ(sums, std::vector<Limb>(sums.size())) << simd_target_name();
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Random, ExponentialsMatchTheLogarithm) {
  const RandomStream stream(3);
  double sum = 0;
  for (int i = 0; i < 20000; ++i) {
    const double u = i == 0 ? 0x1p-53 : i == 1 ? 1 - 0x1p-53 : stream.uniform(i);
    ASSERT_NEAR(exponential_from_uniform(u) / -std::log1p(-u), 1, 1e-12) << u;
    sum += u;
  }
  EXPECT_NEAR(sum / 20000, 0.5, 0.01);
}

TEST(SmallestKeys, BreaksTiesByRowInAnyOrder) {
  std::vector<Ranked> ranking(3, Ranked::nobody());
  SmallestKeys smallest(ranking);
  for (const Ranked entry : {Ranked{2, 9}, {2, 7}, {5, 0}, {1, 8}, {2, 3}, {2, 8}})
    smallest.offer(entry);
  smallest.sort();
  std::vector<std::int64_t> rows(ranking.size());
  std::ranges::transform(ranking, rows.begin(), &Ranked::index);
  EXPECT_EQ(rows, (std::vector<std::int64_t>{8, 3, 7}));
}

TEST(ThreadPool, RethrowsTheEarliestFailureAndStaysUsable) {
  ThreadPool pool(4);
  for (int round = 0; round < 50; ++round) {
    try {
      pool.run(100, 4, [](std::int64_t index, int) {
        if (index >= 40) throw std::runtime_error(std::to_string(index));
      });
      FAIL();
    } catch (const std::runtime_error& error) {
      EXPECT_STREQ(error.what(), "40");
    }
    std::atomic<std::int64_t> sum = 0;
    pool.run(100, 1 + round % 4,
             [&](std::int64_t index, int worker) { sum += worker <= round % 4 ? index : -1000; });
    EXPECT_EQ(sum, 4950);
  }
}

TEST(ThreadPool, EndsEveryRoundWhetherItsHelpersAreUpAsleepOrLate) {
  ThreadPool pool(3);
  for (int round = 0; round < 3000; ++round) {
    if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::vector<int> runs(1 + round % 7);
    pool.run(std::ssize(runs), 1 + round % 3, [&](std::int64_t index, int) {
      if (round % 5 == 0) std::this_thread::yield();
      ++runs[index];
    });
    ASSERT_EQ(runs, std::vector(runs.size(), 1)) << round;
  }
}

}  // namespace
}  // namespace tilemeans::detail
