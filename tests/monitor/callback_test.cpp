#include <gtest/gtest.h>

#include <memory_resource>

#include "src/base/system/numbered_files.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/small_fit.hpp"

namespace tilemeans::testing {
namespace {

namespace fs = std::filesystem;

/// Notes each call as a letter, and can stop or throw at a chosen one.
class Recorder : public Callback {
 public:
  void on_start(const FitStart& seen) override {
    start = seen;
    note('s');
  }
  Verdict on_iteration(const Iteration& iteration) override {
    iterations.push_back(iteration);
    models.push_back(iteration.model());
    note('i');
    return std::ssize(iterations) == stop_at ? Verdict::stop : Verdict::proceed;
  }
  void on_end(const Result& /*result*/) override { note('e'); }

  int stop_at = 0;
  char throw_at = 0;
  std::string calls;
  FitStart start;
  std::vector<Iteration> iterations;
  std::vector<Model> models;

 private:
  void note(char call) {
    calls += call;
    if (call == throw_at) throw std::domain_error("the user's own");
  }
};

bool same_centroids(const Model& a, const Model& b) {
  return std::ranges::equal(a.centroids(), b.centroids());
}

class Callbacks : public ::testing::Test, public SmallFit {
 protected:
  Callbacks() { options.callbacks = {&recorder}; }

  Recorder recorder;
};

TEST_F(Callbacks, ComeInOrderOverAllRestartsAndChangeNoByte) {
  options.n_init = 2;
  options.max_iter = 3;
  const Result result = run();
  EXPECT_EQ(recorder.calls, "siiiiiie");
  EXPECT_EQ(recorder.start.rows, x.rows);
  EXPECT_EQ(recorder.start.features, x.features);
  EXPECT_EQ(recorder.start.k, options.k);
  EXPECT_FALSE(recorder.start.resumed);
  for (int i = 0; i < 6; ++i) {
    EXPECT_EQ(recorder.iterations.at(i).restart, i / 3);
    EXPECT_EQ(recorder.iterations.at(i).iteration, i % 3 + 1);
  }
  options.callbacks.clear();
  EXPECT_TRUE(same_bytes(run(), result));
}

TEST_F(Callbacks, FiguresAgreeWithTheModelsTheyDescribe) {
  std::vector<float> start(values.begin(), values.begin() + options.k * x.features);
  start.back() = 1e6;  // Too far out to get a row.
  const MatrixView<float> start_view{start.data(), options.k, x.features};
  options.initial_centroids = start_view;
  std::vector<double> weights(x.rows);
  for (std::int64_t row = 0; row < x.rows; ++row) weights[row] = 1 + static_cast<double>(row % 3);
  const Result result = fit({x, weights}, options);
  ASSERT_EQ(std::ssize(recorder.iterations), result.iterations);

  Model before = Model::from_centroids(start_view);
  std::vector<std::int32_t> earlier(x.rows, -1);
  double seconds = 0;
  for (const Iteration& iteration : recorder.iterations) {
    SCOPED_TRACE(iteration.iteration);
    const Model& after = recorder.models[iteration.iteration - 1];
    const std::vector<std::int32_t> labels = before.predict(x, options.execution);
    std::int64_t changed = 0;
    for (std::int64_t row = 0; row < x.rows; ++row) changed += labels[row] != earlier[row] ? 1 : 0;
    double shift = 0;
    for (std::size_t i = 0; i < start.size(); ++i) {
      const double moved = after.centroids()[i] - before.centroids()[i];
      shift += moved * moved;
    }
    const double inertia = -before.score({x, weights}, options.execution);
    EXPECT_NEAR(iteration.inertia, inertia, 1e-12 * inertia);
    EXPECT_NEAR(iteration.shift, shift, 1e-12 * shift);
    EXPECT_EQ(iteration.rows_changed, iteration.plan.bound_groups > 0 ? changed : x.rows);
    EXPECT_EQ(iteration.empty_clusters, iteration.iteration == 1 ? 1 : 0);
    EXPECT_TRUE(iteration.skipped_share >= 0 && iteration.skipped_share <= 1);
    EXPECT_EQ(iteration.plan, result.report.plan);
    seconds += iteration.seconds;
    EXPECT_TRUE(iteration.seconds > 0 && seconds <= iteration.total_seconds);
    before = after;
    earlier = labels;
  }
  EXPECT_TRUE(same_centroids(before, result.model));
}

TEST_F(Callbacks, StoppingGivesTheModelSoFar) {
  options.n_init = 3;
  recorder.stop_at = 3;
  const Result stopped = run();
  EXPECT_EQ(recorder.calls, "siiie");
  options.callbacks.clear();
  options.n_init = 1;
  options.max_iter = 3;
  EXPECT_TRUE(same_bytes(stopped, run()));
}

class CountingResource : public std::pmr::memory_resource {
 public:
  std::size_t held = 0;
  std::size_t allocations = 0;

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    held += bytes;
    ++allocations;
    return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  }
  void do_deallocate(void* pointer, std::size_t bytes, std::size_t alignment) override {
    held -= bytes;
    std::pmr::new_delete_resource()->deallocate(pointer, bytes, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

TEST_F(Callbacks, OneThatThrowsLeaksNothing) {
  const ScratchFolder folder;
  CountingResource memory;
  options.max_iter = 2;
  options.checkpoint.directory = folder.path();
  options.execution.threads = 3;
  options.execution.host_resource = &memory;
  options.execution.monitor = {MemoryPolicy{}};
  const Result expected = run();
  const std::size_t descriptors = detail::files_in("/proc/self/fd").size();
  for (const char call : {'s', 'i', 'e'}) {
    recorder.throw_at = call;
    memory.allocations = 0;
    EXPECT_THROW(run(), std::domain_error);
    EXPECT_GT(memory.allocations, 0);
    EXPECT_EQ(memory.held, 0);
    EXPECT_EQ(detail::files_in("/proc/self/fd").size(), descriptors);
  }
  recorder.throw_at = 0;
  EXPECT_TRUE(same_bytes(run(), expected));
}

class Reporting : public Callbacks {
 protected:
  /// One letter a report: 'c' with a checkpoint and '-' without.
  std::string reports(ReportCallback::Settings settings) {
    std::string pattern;
    settings.report = [&](const Metrics& metrics, const fs::path& checkpoint) {
      pattern += checkpoint.empty() ? '-' : 'c';
      reported.push_back(metrics);
      if (checkpoint.empty()) return;
      folders.push_back(checkpoint);
      saved.push_back(ReportCallback::load_model(checkpoint, settings.filename));
    };
    ReportCallback callback(settings);
    options.callbacks = {&recorder, &callback};
    final_model = {run().model};
    return pattern;
  }

  std::vector<Metrics> reported;
  std::vector<fs::path> folders;
  std::vector<Model> saved;
  std::vector<Model> final_model;
};

TEST_F(Reporting, CheckpointsEveryNAndOnceAtTheEnd) {
  options.max_iter = 4;
  EXPECT_EQ(reports({}), "----c");
  EXPECT_TRUE(same_centroids(saved.back(), final_model[0]));
  EXPECT_EQ(reports({.frequency = 3}), "--c-c");
  EXPECT_TRUE(same_centroids(saved.at(1), recorder.models[2]));
  EXPECT_EQ(reports({.frequency = 2}), "-c-c");
  EXPECT_EQ(reports({.frequency = 3, .checkpoint_at_end = false}), "--c-");
  for (const fs::path& folder : folders) EXPECT_FALSE(fs::exists(folder.parent_path()));
}

TEST_F(Reporting, OtherRanksReportAsOftenButWriteNothing) {
  const ScratchFolder folder;
  options.max_iter = 4;
  EXPECT_EQ(reports({.frequency = 3, .directory = folder / "out", .rank = 1}), "-----");
  EXPECT_EQ(reports({.frequency = 2, .directory = folder / "out", .rank = 1}), "----");
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(Reporting, LastCheckpointIsTheWinningRestart) {
  options.max_iter = 2;
  options.n_init = 3;
  int earlier_winners = 0;
  for (options.seed = 0; options.seed < 5; ++options.seed) {
    const std::string pattern = reports({.frequency = 3});
    const bool last_won = same_centroids(recorder.models.back(), final_model[0]);
    EXPECT_EQ(pattern, last_won ? "--c--c" : "--c--cc");
    EXPECT_TRUE(same_centroids(saved.back(), final_model[0]));
    if (last_won) continue;
    ++earlier_winners;
    EXPECT_EQ(reported.back().at("inertia"), -final_model[0].score(x, options.execution));
  }
  EXPECT_GT(earlier_winners, 0);
}

TEST_F(Reporting, ChoosesRenamesAndPostprocessesMetrics) {
  options.max_iter = 1;
  reports({.checkpoint_at_end = false});
  const Iteration first = recorder.iterations.at(0);
  EXPECT_EQ(reported.back().size(), 9);
  EXPECT_EQ(reported.back().at("rows_changed"), x.rows);

  reports({.metrics = {"shift", "iteration"}, .checkpoint_at_end = false});
  EXPECT_EQ(reported.back(), (Metrics{{"shift", first.shift}, {"iteration", 1}}));

  const auto negate = [](Metrics metrics) { return Metrics{{"gain", -metrics.at("loss")}}; };
  reports({.metrics = {{"loss", "inertia"}}, .postprocess = negate, .checkpoint_at_end = false});
  EXPECT_EQ(reported.back(), (Metrics{{"gain", -first.inertia}}));
}

TEST_F(Reporting, KeptCheckpointsAreNumberedOnAndNeverOverwritten) {
  const ScratchFolder folder;
  options.max_iter = 2;
  for (int fits = 0; fits < 2; ++fits) {
    reports({.frequency = 1, .filename = "m.st", .directory = folder / "out"});
  }
  EXPECT_EQ(folders.back(), folder / "out/checkpoint_000003");
  EXPECT_EQ(detail::files_in(folder / "out").size(), 4);
  EXPECT_TRUE(same_centroids(ReportCallback::load_model(folders[0], "m.st"), recorder.models[0]));
}

TEST_F(Reporting, BadSettingsAreNamedBeforeAnyWork) {
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { reports({.metrics = {"loss"}}); },
                                          {"'loss'", "inertia, iteration"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { reports({.frequency = -1}); }, {"frequency"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { reports({.filename = "../m"}); }, {"'../m'"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([] { ReportCallback({}); }, {"report"}));
  const ScratchFolder folder;
  const fs::path below_a_file = folder.write("file", "") / "out";
  EXPECT_TRUE(fails_with<IoError>([&] { reports({.directory = below_a_file}); }, {"file/out"}));
  EXPECT_TRUE(recorder.iterations.empty());
}

}  // namespace
}  // namespace tilemeans::testing
