// Fits shared among ranks, with threads standing in for processes.

#include <algorithm>
#include <barrier>
#include <optional>
#include <thread>

#include <tilemeans/transport.hpp>

#include "src/api/tuned.hpp"
#include "tests/sim/control.hpp"
#include "tests/support/compressed.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/methods.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/small_fit.hpp"

namespace tilemeans::testing {
namespace {

struct Meeting {
  explicit Meeting(int ranks) : barrier(ranks), offered(ranks) {}

  std::barrier<> barrier;
  std::vector<std::vector<std::uint64_t>> offered;
};

class ThreadTransport : public Transport {
 public:
  ThreadTransport(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}

  Ranks ranks() const override { return {rank_, static_cast<int>(meeting_.offered.size())}; }

  void all_reduce(std::span<std::uint64_t> words, Reduction reduction) override {
    EXPECT_LE(words.size(), 1 << 17);
    bytes += words.size_bytes();
    meeting_.offered[rank_].assign(words.begin(), words.end());
    meeting_.barrier.arrive_and_wait();
    for (const std::vector<std::uint64_t>& other : meeting_.offered) {
      if (&other == &meeting_.offered[rank_]) continue;
      EXPECT_EQ(other.size(), words.size());
      for (std::size_t i = 0; i < std::min(words.size(), other.size()); ++i) {
        if (reduction == Reduction::sum) words[i] += other[i];
        if (reduction == Reduction::bit_or) words[i] |= other[i];
        if (reduction == Reduction::signed_max)
          words[i] =
              std::max(static_cast<std::int64_t>(words[i]), static_cast<std::int64_t>(other[i]));
      }
    }
    meeting_.barrier.arrive_and_wait();
  }

  std::size_t bytes = 0;

 private:
  Meeting& meeting_;
  int rank_;
};

struct Outcome {
  std::optional<Result> result;
  std::optional<Error> error;
  std::size_t bytes = 0;
};

using Adjust = std::function<void(int rank, Options&)>;

/// Rank r has the rows from cuts[r - 1] to cuts[r], and the last has the rest.
std::vector<Outcome> run_ranks(const Table& table, std::vector<std::int64_t> cuts,
                               const Options& options, const Adjust& adjust = {},
                               bool as_sparse = false) {
  cuts.insert(cuts.begin(), 0);
  cuts.push_back(table.rows());
  const int ranks = static_cast<int>(cuts.size()) - 1;
  Meeting meeting(ranks);
  std::vector<Outcome> outcomes(ranks);
  const auto run = [&](int rank) {
    const auto cut = [&](const std::vector<double>& all, std::int64_t width) {
      return all.empty() ? all
                         : std::vector(all.begin() + cuts[rank] * width,
                                       all.begin() + cuts[rank + 1] * width);
    };
    const Table own(cut(table.values, table.features), table.features, table.type,
                    cut(table.weights, 1));
    Options given = options;
    given.execution.threads = 1;
    if (adjust) adjust(rank, given);
    ThreadTransport transport(meeting, rank);
    const Compressed sparse(own);
    try {
      outcomes[rank].result = detail::fit_together(as_sparse ? sparse.input() : own.input(), given,
                                                   transport, {.gpu_for_small_jobs = true});
    } catch (const Error& error) {
      outcomes[rank].error = error;
    }
    outcomes[rank].bytes = transport.bytes;
  };
  std::vector<std::jthread> others;
  for (int rank = 1; rank < ranks; ++rank) others.emplace_back(run, rank);
  run(0);
  others.clear();
  return outcomes;
}

void expect_bytes_of(const Result& expected, const std::vector<Outcome>& outcomes) {
  std::vector<std::int32_t> labels;
  for (const Outcome& outcome : outcomes) {
    if (outcome.error) FAIL() << outcome.error->what();
    std::ranges::copy(outcome.result.value().labels, std::back_inserter(labels));
  }
  for (const Outcome& outcome : outcomes) {
    Result whole = outcome.result.value();
    whole.labels = labels;
    EXPECT_TRUE(same_fit(whole, expected));
  }
}

void expect_all_fail(const std::vector<Outcome>& outcomes, ErrorKind kind,
                     std::initializer_list<std::string_view> parts) {
  for (const Outcome& outcome : outcomes) {
    EXPECT_EQ(outcome.error.value().kind(), kind);
    EXPECT_TRUE(mentions(outcome.error.value().what(), parts));
  }
}

TEST(Ranks, WithSparseRowsGiveTheBytesOfOneProcess) {
  const Table table = with_weights(texts(200, 4200, 1, DataType::float32, false));
  for (const auto& [name, options] : every_method(4)) {
    SCOPED_TRACE(name);
    expect_bytes_of(fit(Compressed(table).input(), options),
                    run_ranks(table, {37, 37, 150}, options, {}, true));
  }
}

#ifdef TILEMEANS_SIMULATED
TEST(Ranks, OneWhoseGpuFailsAtAnyLaunchKeepsStep) {
  const Table table = blobs(120, 5, 5, 1);
  const Adjust one_on_gpu = [](int rank, Options& options) {
    if (rank == 1) options.execution.device = {};
  };
  for (const Algorithm algorithm : {Algorithm::lloyd, Algorithm::minibatch}) {
    const Options options{.k = 3,
                          .max_iter = 2,
                          .tol = 0,
                          .algorithm = algorithm,
                          .batch_size = algorithm == Algorithm::minibatch ? 40 : 0,
                          .execution = {.device = Device::cpu()}};
    const Result expected = fit(table.input(), options);
    sim::reset();
    run_ranks(table, {50, 100}, options, one_on_gpu);
    const std::int64_t launches = sim::counters().launches;
    ASSERT_GT(launches, 0);
    for (std::int64_t nth = 1; nth <= launches; ++nth) {
      SCOPED_TRACE(nth);
      sim::reset(nth % 2 == 0 ? sim::Machine{.fail_launch = nth}
                              : sim::Machine{.fault_at_launch = nth});
      const std::vector<Outcome> outcomes = run_ranks(table, {50, 100}, options, one_on_gpu);
      expect_bytes_of(expected, outcomes);
      ASSERT_EQ(outcomes[1].result.value().report.fallbacks.size(), 1);
    }
  }
  sim::reset();
}
#endif

TEST(Ranks, UnevenAndEmptyShardsGiveOneProcesssBytes) {
  Table table = blobs(400, 17, 9, 1);
  for (int row = 0; row < 400; ++row) table.weights.push_back(row < 5 ? 1e-9 : row % 3);
  const Adjust mix = [](int rank, Options& options) {
    if (rank == 0 && has_gpu()) options.execution.device = Device::cuda();
  };
  for (auto [name, options] : every_method(8)) {
    SCOPED_TRACE(name);
    options.standardize = name == "lloyd";
    const Result expected = fit(table.input(), options);
    expect_bytes_of(expected, run_ranks(table, {}, options));
    expect_bytes_of(expected, run_ranks(table, {0}, options));
    expect_bytes_of(expected, run_ranks(table, {130, 131}, options, mix));
    expect_bytes_of(expected, run_ranks(table, {3, 3, 390}, options));
  }
}

TEST(Ranks, FindOneOptimumButRefuseSizeLimits) {
  const Table rows = blobs(300, 1, 6, 1);
  Options options{.k = 5, .algorithm = Algorithm::optimal, .execution = {.device = Device::cpu()}};
  expect_bytes_of(fit(rows.input(), options), run_ranks(rows, {70, 70}, options));
  options.algorithm = Algorithm::lloyd;
  options.size_min = 60;
  expect_all_fail(run_ranks(rows, {70}, options), ErrorKind::invalid_argument,
                  {"size limits", "several ranks"});
}

TEST(Ranks, RefineAndRepairAlike) {
  const Table table = blobs(2600, 30, 400, 2);
  const Table far_start(std::vector<double>(std::size_t{5} * 30, 9), 30);
  const Execution cpu{.device = Device::cpu()};
  for (const Options& options :
       {Options{.k = 5, .max_iter = 5, .refine = true, .execution = cpu},
        Options{.k = 5, .initial_centroids = far_start.input(), .max_iter = 5, .execution = cpu},
        Options{.k = 150,
                .init = Init::random,
                .max_iter = 6,
                .algorithm = Algorithm::hierarchical,
                .execution = cpu}}) {
    expect_bytes_of(fit(table.input(), options), run_ranks(table, {700, 2599}, options));
  }
}

TEST(Ranks, SumsTravelInPiecesAndOnlyWhenTheyChange) {
  const Table table = blobs(240, 700, 120, 3);
  const Table start = table.first_rows(120);
  Options options{.k = 120, .initial_centroids = start.input(), .max_iter = 1, .tol = 0};
  options.execution.device = Device::cpu();
  const std::vector<Outcome> once = run_ranks(table, {100}, options);
  expect_bytes_of(fit(table.input(), options), once);
  const std::size_t all_sums = std::size_t{8} * 120 * 700;
  EXPECT_GT(once[0].bytes, all_sums);

  options.max_iter = 100;
  const std::vector<Outcome> settled = run_ranks(table, {100}, options);
  ASSERT_GT(settled[0].result.value().iterations, 1);
  EXPECT_LT(settled[0].bytes - once[0].bytes, all_sums / 2);
}

TEST(Ranks, OneMayRunInItsMinimum) {
  const Table table = blobs(20000, 4, 9, 4);
  const Options options{.k = 9, .max_iter = 3, .execution = {.device = Device::cpu()}};
  std::int64_t budget = 1;
  const Adjust squeeze = [&](int rank, Options& given) {
    if (rank == 1) given.execution.host_memory = budget;
  };
  const std::vector<Outcome> refused = run_ranks(table, {500}, options, squeeze);
  expect_all_fail(refused, ErrorKind::host_out_of_memory, {"needs at least"});
  budget = refused[1].error.value().call().requested_bytes.value();
  const std::vector<Outcome> outcomes = run_ranks(table, {500}, options, squeeze);
  expect_bytes_of(fit(table.input(), options), outcomes);
  EXPECT_LE(outcomes[1].result.value().report.peak_host_bytes, budget);
}

TEST(Ranks, AnEmptyOneNamesAMinimumInWhichItCanRefine) {
  const Table table = blobs(3000, 64, 520, 4);
  const Options options{.k = 520,
                        .init = Init::random,
                        .max_iter = 1,
                        .refine = true,
                        .execution = {.device = Device::cpu()}};
  std::int64_t budget = 1;
  EachIteration stop([](const Iteration& done) {
    if (done.restart > 0) throw Cancelled("the first trial has begun");
  });
  const Adjust squeeze = [&](int rank, Options& given) {
    if (rank == 0) given.execution.host_memory = budget;
    if (rank == 1) given.callbacks = {&stop};
  };
  budget = run_ranks(table, {0}, options, squeeze)[0].error.value().call().requested_bytes.value();
  expect_all_fail(run_ranks(table, {0}, options, squeeze), ErrorKind::cancelled, {"first trial"});
}

TEST(Ranks, AnErrorOnOneEndsAllWithItsMessage) {
  std::vector<double> values = blobs(100, 2, 3, 5).values;
  const Table good(values, 2);
  values[2 * 77 + 1] = NAN;
  const Options options{.k = 3, .execution = {.device = Device::cpu()}};
  const std::vector<Outcome> outcomes = run_ranks(Table(values, 2), {30, 60}, options);
  expect_all_fail(outcomes, ErrorKind::bad_input, {"row 77, column 1", "NaN"});
  EXPECT_TRUE(mentions(outcomes[0].error.value().what(), {"rank 2: "}));

  expect_all_fail(
      run_ranks(good, {30, 60}, options, [](int rank, Options& given) { given.seed = rank / 2; }),
      ErrorKind::invalid_argument, {"seed is 0 on rank 0 but 1 on rank 2"});
  expect_all_fail(run_ranks(good, {30, 60}, options,
                            [](int rank, Options& given) {
                              if (rank == 1)
                                given.label_sink = [](const LabelBatch&) {
                                  throw IoError("disk full");
                                };
                            }),
                  ErrorKind::io, {"disk full"});
}

TEST(Ranks, CheckpointsResumeOnAnyNumber) {
  const Table table = blobs(400, 4, 30, 6);
  for (auto [name, options] : every_method(8)) {
    if (options.algorithm == Algorithm::hierarchical) continue;  // It tells of no iterations.
    SCOPED_TRACE(name);
    const Result expected = fit(table.input(), options);
    const ScratchFolder folder;
    options.checkpoint = {.directory = folder.path(), .resume = true};
    EachIteration interrupt([](const Iteration&) { throw Cancelled("pre-empted"); });
    expect_all_fail(run_ranks(table, {100, 250}, options,
                              [&](int rank, Options& given) {
                                if (rank == 2) given.callbacks = {&interrupt};
                              }),
                    ErrorKind::cancelled, {"pre-empted"});
    int first_iteration = 0;
    EachIteration note([&](const Iteration& next) {
      if (first_iteration == 0) first_iteration = next.iteration;
    });
    expect_bytes_of(expected, run_ranks(table, {33}, options, [&](int rank, Options& given) {
                      if (rank == 1) given.callbacks = {&note};
                    }));
    EXPECT_EQ(first_iteration, 2);
  }
}

}  // namespace
}  // namespace tilemeans::testing
