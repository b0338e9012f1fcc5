// The fused screen alone, against the contract in screen.hpp.

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <set>
#include <stdexcept>
#include <vector>

#include "kernels/cuda/screen.hpp"
#include "tests/sim/simulated.hpp"

namespace tilemeans::detail {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

int attribute(cudaDeviceAttr which) {
  int value = 0;
  return cudaDeviceGetAttribute(&value, which, 0) == cudaSuccess ? value : 0;
}

/// Copies in allocations of just their size, so that a sanitizer sees any overrun.
class DeviceCopies {
 public:
  template <class T>
  T* operator()(const std::vector<T>& values) {
    T* pointer = nullptr;
    if (values.empty()) return nullptr;
    check(cudaMalloc(&pointer, values.size() * sizeof(T)));
    owners_.emplace_back(pointer, cudaFree);
    check(cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return pointer;
  }

 private:
  std::vector<std::shared_ptr<void>> owners_;
};

template <class T>
void download(std::vector<T>& values, const T* from) {
  check(cudaMemcpy(values.data(), from, values.size() * sizeof(T), cudaMemcpyDeviceToHost));
}

template <class T>
std::vector<std::byte> bytes_as(const std::vector<float>& values) {
  std::vector<std::byte> bytes(values.size() * sizeof(T));
  for (std::size_t i = 0; i < values.size(); ++i) {
    T value{};
    if constexpr (std::is_same_v<T, __half>) {
      value = __float2half(values[i]);
    } else {
      value = static_cast<T>(values[i]);
    }
    std::memcpy(&bytes[i * sizeof(T)], &value, sizeof(T));
  }
  return bytes;
}

constexpr int group_size = 384;

struct Found {
  std::vector<Finding> findings;
  std::vector<ScoredPair> pairs;
  std::vector<float> lower_bounds;
};

struct Problem {
  Operand operand;
  int row_count;
  int features;
  std::vector<Segment> segments;
  Sought sought = Sought::nearest;
  int most_rivals = 30;
  float upper = INFINITY;
  float residual = 0.25F;
  std::vector<float> rows{};
  std::vector<float> centroids{};
  std::vector<float> biases{};
  std::vector<std::int32_t> lists{};
  std::vector<std::int32_t> list_sizes{};

  /// Fills the operands with `draw(feature)`, and the biases with zeros.
  template <class Draw>
  void fill(Draw draw) {
    biases.assign(segments.back().first + segments.back().count, 0);
    for (int i = 0; i < row_count * features; ++i) rows.push_back(draw(i % features));
    for (int i = 0; i < std::ssize(biases) * features; ++i) centroids.push_back(draw(i % features));
  }

  double score(int row, int position) const {
    const auto* const x = &rows[std::size_t{1} * row * features];
    return std::inner_product(x, x + features, &centroids[std::size_t{1} * position * features],
                              double{biases[position]}, std::plus<>{}, std::multiplies<double>{});
  }

  RoundedNorms norms(const std::vector<float>& operands, int index) const {
    const auto* const x = &operands[std::size_t{1} * index * features];
    return {std::inner_product(x, x + features, x, 0.0F), residual, residual};
  }

  std::vector<RoundedNorms> all_norms(const std::vector<float>& operands) const {
    std::vector<RoundedNorms> all(operands.size() / features);
    for (int i = 0; i < std::ssize(all); ++i) all[i] = norms(operands, i);
    return all;
  }

  /// The segments that a row meets.
  std::vector<Segment> segments_of(int row) const {
    std::vector<Segment> met;
    for (std::size_t s = 0; s < segments.size(); ++s) {
      if (lists.empty() ||
          std::count(&lists[s * row_count], &lists[s * row_count] + list_sizes[s], row) > 0)
        met.push_back(segments[s]);
    }
    return met;
  }

  BoundModel frame() const { return make_bound_model(features, 1); }
  ScreenBound bound() const { return make_screen_bound(operand, features, true, 1, 1); }

  Found screen() const {
    const GroupLayout layout{static_cast<std::int32_t>(biases.size()), group_size};
    const auto rows_size = static_cast<std::size_t>(row_count);
    Found found{std::vector(rows_size, Finding{no_pair, upper, 0}),
                std::vector<ScoredPair>(rows_size * (most_rivals + pairs_beside_rivals)),
                std::vector(rows_size * layout.groups(), INFINITY)};
    const bool is_half = operand == Operand::half;
    const auto operand_bytes_of = is_half ? bytes_as<__half> : bytes_as<std::int8_t>;
    DeviceCopies copy;
    const FusedTask task{
        operand,
        copy(operand_bytes_of(rows)),
        copy(operand_bytes_of(centroids)),
        copy(is_half ? bytes_as<float>(biases) : bytes_as<std::int32_t>(biases)),
        static_cast<std::int32_t>(operand_bytes(operand, features)),
        {copy(segments), static_cast<std::int32_t>(segments.size()), row_count, copy(lists),
         copy(list_sizes)},
        {sought, frame(), bound(), copy(all_norms(rows)), copy(all_norms(centroids)),
         copy(std::vector{residual}), copy(found.findings), copy(found.pairs), most_rivals, layout,
         copy(found.lower_bounds), row_count}};
    check(launch_fused_screen(task, attribute(cudaDevAttrMultiProcessorCount),
                              attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor), nullptr));
    download(found.findings, task.screening.findings);
    download(found.pairs, task.screening.pairs);
    download(found.lower_bounds, task.screening.lower_bounds);
    return found;
  }
};

/// Small whole numbers: every score is exact, and ties are common. A ninth only pads.
Problem exact_problem(Problem problem, std::mt19937& random) {
  problem.fill([&](int) { return static_cast<float>(random() % 7) - 3; });
  for (int position = 0; position < std::ssize(problem.biases); ++position) {
    problem.biases[position] =
        random() % 9 == 0 ? 2 * problem.bound().largest_score
                          : std::floor(problem.norms(problem.centroids, position).squared / 2);
  }
  return problem;
}

void expect_row_keeps_contract(const Problem& problem, const Found& found, int row) {
  const Finding finding = found.findings[row];
  const ScoredPair front = pair_of(finding.front);
  const RoundedNorms norms = problem.norms(problem.rows, row);
  const ScreenBound bound = problem.bound();
  const float threshold =
      bound.threshold(problem.frame().reach(finding.upper), norms, problem.residual);
  const bool overflowed = finding.rivals > problem.most_rivals;

  std::set<int> kept;
  std::vector<ScoredPair> pairs(
      &found.pairs[std::size_t{1} * row * (problem.most_rivals + pairs_beside_rivals)],
      &found.pairs[std::size_t{1} * row * (problem.most_rivals + pairs_beside_rivals) +
                   std::min(finding.rivals, problem.most_rivals)]);
  if (finding.front != no_pair) pairs.push_back(front);
  for (const ScoredPair pair : pairs) {
    ASSERT_EQ(pair.score, problem.score(row, pair.position));
    ASSERT_TRUE(kept.insert(pair.position).second) << "twice: " << pair.position;
  }
  double lowest = INFINITY;
  for (const Segment segment : problem.segments_of(row)) {
    for (int position = segment.first; position < segment.first + segment.count; ++position) {
      const auto score = static_cast<float>(problem.score(row, position));
      lowest = std::min<double>(lowest, score);
      if (kept.erase(position) > 0 || problem.sought == Sought::front) continue;
      ASSERT_TRUE(overflowed || score > threshold) << "missed " << position;
      ASSERT_LE(found.lower_bounds[position / group_size * problem.row_count + row],
                bound.lower(score, norms, problem.residual) * 1.0001F);
    }
  }
  ASSERT_TRUE(kept.empty()) << "it met a position outside its segments";
  if (overflowed || lowest > threshold) return;
  ASSERT_EQ(front.score, lowest);
  ASSERT_EQ(finding.upper < problem.upper, problem.sought == Sought::nearest);
}

/// Returns how many rows' lists overflowed.
int expect_contract(const Problem& problem) {
  const Found found = problem.screen();
  int overflowed = 0;
  for (int row = 0; row < problem.row_count && !testing::Test::HasFatalFailure(); ++row) {
    SCOPED_TRACE(testing::Message() << "row " << row);
    expect_row_keeps_contract(problem, found, row);
    overflowed += found.findings[row].rivals > problem.most_rivals ? 1 : 0;
  }
  return overflowed;
}

class FusedScreen : public testing::TestWithParam<Operand> {
 protected:
  void SetUp() override {
    if (10 * attribute(cudaDevAttrComputeCapabilityMajor) +
            attribute(cudaDevAttrComputeCapabilityMinor) <
        75) {
      GTEST_SKIP() << "needs a GPU of sm_75 or later";
    }
  }

  Problem problem(int rows, int width, std::vector<Segment> segments) {
    return exact_problem(
        {GetParam(), rows, GetParam() == Operand::half ? width / 2 : width, std::move(segments)},
        random);
  }

  std::mt19937 random{1};
};

TEST_P(FusedScreen, FindsTheWantedPairsWithFewerAndMoreChunksThanStages) {
  for (const int width : {32, 64, 96, 256, 320, 352, 576}) {
    for (const int rows : {1, simulated ? 70 : 1500}) {
      SCOPED_TRACE(testing::Message() << rows << " rows of " << width << " bytes");
      EXPECT_LE(expect_contract(problem(rows, width, {{0, 64, 0}, {64, 0, 0}, {384, 320, 1}})),
                rows / 10);
    }
  }
}

TEST_P(FusedScreen, TakesListedRowsOnlyAndInAnyOrder) {
  for (const int width : {64, 352}) {
    SCOPED_TRACE(width);
    // The first two segments share a group, and so share out its rows.
    Problem listed = problem(300, width, {{0, 64, 0}, {64, 128, 0}, {384, 64, 1}, {768, 192, 2}});
    std::vector<std::int32_t> order(300);
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < 300; ++i) std::swap(order[i], order[random() % (i + 1)]);
    listed.list_sizes = {257, 40, 0, 128};
    listed.lists.assign(1200, -1'000'000);
    for (const auto& [segment, from] : {std::pair{0, 0}, {1, 257}, {3, 100}}) {
      std::copy_n(&order[from], listed.list_sizes[segment], &listed.lists[segment * 300UL]);
    }
    expect_contract(listed);
  }
}

TEST_P(FusedScreen, SeeksOnlyTheFrontOrAllWithinABoundAndSaysWhenAListIsFull) {
  Problem sought = problem(100, 64, {{0, 384, 0}, {384, 384, 1}});
  sought.sought = Sought::front;
  expect_contract(sought);
  sought.sought = Sought::within_upper;
  sought.upper = std::sqrt(5.0F * static_cast<float>(sought.features));
  sought.most_rivals = 700;
  EXPECT_EQ(expect_contract(sought), 0);
  sought.most_rivals = 1;
  EXPECT_GT(expect_contract(sought), 10);
}

#ifdef TILEMEANS_SIMULATED
TEST_P(FusedScreen, FitsEveryCardWithoutRacesOrBankConflicts) {
  for (const auto order : {sim::ThreadOrder::forward, sim::ThreadOrder::backward}) {
    for (const auto& [card, width] : {std::pair{75, 64}, {75, 160}, {86, 128}, {86, 192}}) {
      sim::reset({.compute_capability = card, .thread_order = order, .built_for = card});
      expect_contract(problem(130, width, {{0, 256, 0}}));
      EXPECT_EQ(sim::counters().ldmatrix_bank_conflicts, 0);
      // No warp multiplies rows that are all past the end.
      const int mma_per_step = card > 75 ? 1 : GetParam() == Operand::half ? 2 : 4;
      EXPECT_EQ(sim::counters().mma_instructions,
                192 / 16 * (256 / 8) * (width / 32) * mma_per_step);
    }
  }
  sim::reset();
}

TEST_P(FusedScreen, AFewRowsFillTheCardBySplittingTheCentroids) {
  sim::reset({.multiprocessors = 8});
  Problem few = problem(3, 32, {{0, 8192, 0}});
  few.sought = Sought::front;
  expect_contract(few);
  EXPECT_EQ(sim::counters().blocks - sim::counters().idle_blocks, 8 * FusedRoom::blocks);
  sim::reset();
}
#endif

INSTANTIATE_TEST_SUITE_P(Of, FusedScreen, testing::Values(Operand::half, Operand::byte),
                         [](const auto& test) {
                           return test.param == Operand::half ? "Halves" : "Bytes";
                         });

// NVIDIA does not document how tensor cores add halves. The bound that exactness rests on is
// (features + 32) 2^-22 S, with S the sum of the terms' magnitudes. Sums of bytes are exact.
TEST_P(FusedScreen, TensorCoresKeepWithinTheAccumulationBound) {
  const bool is_half = GetParam() == Operand::half;
  for (const int features : {32, 128, simulated ? 512 : 16384}) {
    double worst = 0;
    // One large term, then many that fall around the last place it leaves: all are cut downward.
    for (int shift = 9; shift <= 14; ++shift) {
      Problem sums{GetParam(), simulated ? 16 : 256, features, {{0, 64, 0}}, Sought::front};
      sums.fill([&](int feature) {
        if (!is_half) return static_cast<float>(127 - random() % 2);
        const float fraction = 1 + static_cast<float>(random() % 1024) / 1024;
        return feature == 0 ? 1 : std::ldexp(fraction, -shift);
      });
      const Found found = sums.screen();
      for (int row = 0; row < sums.row_count; ++row) {
        const ScoredPair front = pair_of(found.findings[row].front);
        const double exact = sums.score(row, front.position);
        const double error = std::abs(front.score - (is_half ? exact : static_cast<float>(exact)));
        worst = std::max(worst, error / ((features + 32) * 0x1p-22 * exact));
      }
    }
    if (!is_half) {
      EXPECT_EQ(worst, 0);
      continue;
    }
    std::printf("accumulation error at %d features: %.3f of the bound\n", features, worst);
    EXPECT_LT(worst, 1);
    EXPECT_TRUE(!simulated || features == 32 || worst > 0.02) << "these inputs no longer stress it";
  }
}

}  // namespace
}  // namespace tilemeans::detail
