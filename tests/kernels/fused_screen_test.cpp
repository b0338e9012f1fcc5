#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

#include "kernels/cuda/fused_screen.cuh"
#include "tests/sim/simulated.hpp"

namespace tilemeans::detail {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// A copy in an allocation of just its size, so that a sanitizer sees any overrun.
template <class T>
std::shared_ptr<T> on_device(const std::vector<T>& values) {
  T* pointer = nullptr;
  if (values.empty()) return nullptr;
  check(cudaMalloc(&pointer, values.size() * sizeof(T)));
  std::shared_ptr<T> owner(pointer, cudaFree);
  check(cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return owner;
}

constexpr Leaders untouched{-1, -2, -3};

struct Problem {
  int row_count;
  int features;
  std::vector<Segment> segments;
  std::vector<__half> rows{};
  std::vector<__half> centroids{};
  std::vector<float> biases{};
  std::vector<std::int32_t> lists{};
  std::vector<std::int32_t> list_sizes{};

  /// Fills the operands with `draw(feature)`, and the biases with zeros.
  template <class Draw>
  void fill(Draw draw) {
    int positions = 0;
    for (const Segment& segment : segments)
      positions = std::max(positions, segment.first + segment.count);
    biases.assign(positions, 0);
    for (int i = 0; i < row_count * features; ++i) rows.push_back(__float2half(draw(i % features)));
    for (int i = 0; i < positions * features; ++i)
      centroids.push_back(__float2half(draw(i % features)));
  }

  double score(int row, int position) const {
    double sum = biases[position];
    for (int f = 0; f < features; ++f) {
      sum += double{__half2float(rows[row * features + f])} *
             __half2float(centroids[position * features + f]);
    }
    return sum;
  }

  std::vector<Leaders> screen() const {
    std::vector<Leaders> leaders(segments.size() * row_count, untouched);
    const auto device_rows = on_device(rows);
    const auto device_centroids = on_device(centroids);
    const auto device_biases = on_device(biases);
    const auto device_segments = on_device(segments);
    const auto device_lists = on_device(lists);
    const auto device_sizes = on_device(list_sizes);
    const auto device_leaders = on_device(leaders);
    const SegmentWork work{device_segments.get(), static_cast<std::int32_t>(segments.size()),
                           row_count, device_lists.get(), device_sizes.get()};
    check(launch_fused_screen({device_rows.get(), device_centroids.get(), device_biases.get(),
                               features, work, device_leaders.get()},
                              nullptr));
    check(cudaMemcpy(leaders.data(), device_leaders.get(), leaders.size() * sizeof(Leaders),
                     cudaMemcpyDeviceToHost));
    return leaders;
  }
};

/// Small whole numbers: every score is exact with its spare bits clear, and ties are common.
Problem exact_problem(int rows, int features, std::vector<Segment> segments, std::mt19937& random) {
  Problem problem{rows, features, std::move(segments)};
  problem.fill([&](int) { return static_cast<float>(random() % 7) - 3; });
  for (float& bias : problem.biases) {
    bias = random() % 9 == 0 ? screen_padding_bias : static_cast<float>(random() % 64);
  }
  return problem;
}

float without_spare_bits(float score) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &score, sizeof bits);
  bits = bits >> screen_spare_bits << screen_spare_bits;
  std::memcpy(&score, &bits, sizeof bits);
  return score;
}

void expect_exact_leaders(const Problem& problem) {
  std::vector<Leaders> leaders = problem.screen();
  for (std::size_t s = 0; s < problem.segments.size(); ++s) {
    const auto [first, count, group] = problem.segments[s];
    const bool all = problem.lists.empty();
    for (int i = 0; count > 0 && i < (all ? problem.row_count : problem.list_sizes[s]); ++i) {
      const int row = all ? i : problem.lists[s * problem.row_count + i];
      const Leaders found = std::exchange(leaders[group * problem.row_count + row], untouched);
      std::vector<double> scores(count);
      for (int p = 0; p < count; ++p) scores[p] = problem.score(row, first + p);
      std::partial_sort(scores.begin(), scores.begin() + 2, scores.end());
      ASSERT_EQ(without_spare_bits(found.best), scores[0]) << "segment " << s << ", row " << row;
      ASSERT_EQ(without_spare_bits(found.runner_up), scores[1])
          << "segment " << s << ", row " << row;
      ASSERT_TRUE(found.position >= first && found.position < first + count) << found.position;
      ASSERT_EQ(problem.score(row, found.position), scores[0])
          << "segment " << s << ", row " << row;
    }
  }
  for (const Leaders& unlisted : leaders) ASSERT_EQ(unlisted.position, untouched.position);
}

class FusedScreen : public testing::Test {
 protected:
  void SetUp() override {
    int major = 0;
    if (cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0) != cudaSuccess ||
        major < 8) {
      GTEST_SKIP() << "needs a GPU of sm_80 or later";
    }
  }

  std::mt19937 random{1};
};

TEST_F(FusedScreen, FindsTheLeadersWithFewerAndMoreChunksThanStages) {
  for (const int features : {32, 64, 96, 128, 160, 288}) {
    for (const int rows : {1, simulated ? 70 : 1500}) {
      SCOPED_TRACE(testing::Message() << rows << " x " << features);
      expect_exact_leaders(
          exact_problem(rows, features, {{0, 64, 2}, {64, 0, 1}, {128, 320, 0}}, random));
    }
  }
}

TEST_F(FusedScreen, TakesListedRowsOnlyAndInAnyOrder) {
  for (const int features : {64, 160}) {
    SCOPED_TRACE(features);
    // The first two segments share a group, and so share out its rows.
    Problem problem = exact_problem(
        300, features, {{0, 64, 0}, {64, 128, 0}, {192, 64, 1}, {256, 192, 2}}, random);
    std::vector<std::int32_t> order(300);
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < 300; ++i) std::swap(order[i], order[random() % (i + 1)]);
    problem.list_sizes = {257, 40, 0, 128};
    problem.lists.assign(1200, -1'000'000);
    for (const auto& [segment, from] : {std::pair{0, 0}, {1, 257}, {3, 100}}) {
      std::copy_n(&order[from], problem.list_sizes[segment], &problem.lists[segment * 300UL]);
    }
    expect_exact_leaders(problem);
  }
}

// NVIDIA does not document how tensor cores add. The bound that exactness rests on is
// (features + 16) 2^-22 S, with S the sum of the terms' magnitudes.
TEST_F(FusedScreen, TensorCoresKeepWithinTheAccumulationBound) {
  for (const int features : {32, 128, simulated ? 512 : 16384}) {
    double worst = 0;
    // One large term, then many that fall around the last place it leaves: all are cut downward.
    for (int shift = 9; shift <= 14; ++shift) {
      Problem problem{simulated ? 16 : 256, features, {{0, 64, 0}}};
      problem.fill([&](int feature) {
        const float fraction = 1 + static_cast<float>(random() % 1024) / 1024;
        return feature == 0 ? 1 : std::ldexp(fraction, -shift);
      });
      const std::vector<Leaders> leaders = problem.screen();
      for (int row = 0; row < problem.row_count; ++row) {
        const double exact = problem.score(row, leaders[row].position);
        const double error = std::abs(leaders[row].best - exact);
        const double index_error = 15 * 0x1p-23 * exact;
        worst = std::max(worst, (error - index_error) / ((features + 16) * 0x1p-22 * exact));
      }
    }
    std::printf("accumulation error at %d features: %.3f of the bound\n", features, worst);
    EXPECT_LT(worst, 1);
    if (simulated && features > 32) {
      EXPECT_GT(worst, 0.02) << "these inputs no longer stress it";
    }
  }
}

#ifdef TILEMEANS_SIMULATED
TEST_F(FusedScreen, FitsTheSmallestCardWithoutRacesOrBankConflicts) {
  for (const auto order : {sim::ThreadOrder::forward, sim::ThreadOrder::backward}) {
    for (const int features : {128, 192}) {
      sim::reset({.compute_capability = 86, .thread_order = order});
      expect_exact_leaders(exact_problem(130, features, {{0, 256, 0}}, random));
      EXPECT_EQ(sim::counters().ldmatrix_bank_conflicts, 0);
      // No warp multiplies rows that are all past the end.
      EXPECT_EQ(sim::counters().mma_instructions, 192 / 16 * (256 / 8) * (features / 16));
    }
  }
  sim::reset();
}
#endif

}  // namespace
}  // namespace tilemeans::detail
