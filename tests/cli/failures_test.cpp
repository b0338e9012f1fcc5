// Bad input, short memory, failing devices and signals.

#include <csignal>

#include <tilemeans/error.hpp>

#include "tests/cli/harness/harness.hpp"

namespace tilemeans::testing {
namespace {

class CliFailure : public Cli {
 protected:
  /// Expects a message on stderr and in JSON, and no file made or changed.
  void expect_failure(const std::string& command, int status, ErrorKind kind,
                      std::initializer_list<std::string_view> parts) const {
    SCOPED_TRACE(command);
    const std::string labels = "cluster\n7\n";
    folder.write("old.csv", labels);
    const std::set<std::string> before = files();
    const Exit exit = run(command + " --json");
    EXPECT_EQ(exit.status, status) << exit.err;
    EXPECT_TRUE(mentions(exit.err, parts));
    EXPECT_EQ(exit.json().text("/error/kind"), to_string(kind));
    EXPECT_TRUE(mentions(exit.json().text("/error/message"), parts));
    EXPECT_EQ(files(), before);
    EXPECT_EQ(read("old.csv"), labels);
  }

  /// The minimum that `command` names when `flag` is 1 byte.
  std::int64_t named_minimum(const std::string& command, const std::string& flag) const {
    const Exit exit = run(command + " --json " + flag + " 1");
    EXPECT_EQ(exit.status, 4) << exit.err;
    const std::int64_t minimum = exit.json().integer("/error/minimum_bytes");
    EXPECT_TRUE(mentions(exit.err, {flag + " " + std::to_string(minimum)}));
    return minimum;
  }

  const std::string outputs =
      " --labels old.csv --centroids c.npy --model m.safetensors --representatives r.parquet"
      " --report r.html --metrics m.jsonl";
};

TEST_F(CliFailure, BadInputNamesCauseAndPlace) {
  const auto expect_bad = [this](const std::string& file,
                                 std::initializer_list<std::string_view> parts) {
    expect_failure("fit " + file + " -k 2" + outputs, 3, ErrorKind::bad_input, parts);
  };
  expect_bad("absent.csv", {"absent.csv"});
  folder.write("ragged.csv", "x,y\n1,2\n3,4\n5\n7,8\n");
  expect_bad("ragged.csv", {"ragged.csv", "line 4"});
  folder.write("nan.csv", "x,y\n1,2\n3,4\n5,NaN\n");
  expect_bad("nan.csv", {"nan.csv", "line 4", "'y'", "--missing drop"});
  folder.write("empty.csv", "");
  expect_bad("empty.csv", {"empty.csv"});
}

TEST_F(CliFailure, TruncatedModelIsRefused) {
  succeed("fit towns.csv -k 3 --model whole");
  const std::string model = read("whole");
  folder.write("cut.safetensors", model.substr(0, model.size() - 5));
  expect_failure("predict towns.csv --model cut.safetensors --labels old.csv", 3,
                 ErrorKind::bad_input, {"cut.safetensors"});
}

TEST_F(CliFailure, WrongCommandLinesExitWith2) {
  const auto expect_usage = [this](const std::string& command,
                                   std::initializer_list<std::string_view> parts) {
    expect_failure(command, 2, ErrorKind::invalid_argument, parts);
  };
  expect_usage("fit towns.csv -k 0" + outputs, {"-k", "at least 1", "'0'"});
  expect_usage("fit towns.csv -k 601" + outputs, {"601", "600"});
  expect_usage("sweep towns.csv -k 2,601 --report r.html --metrics m.jsonl", {"601", "600"});
  expect_usage("fit towns.csv", {"-k is required"});
  expect_usage("fot towns.csv", {"'fot'", "fit, predict"});
  expect_usage("fit towns.csv -k 2 --sede 1", {"--sede"});
  expect_usage("fit towns.csv -k 2 --init kmeans", {"--init", "k-means++"});
  expect_usage("fit towns.csv -k 2 --resume", {"--checkpoint"});
  expect_usage("fit towns.csv -k 2 --columns east_km,nort_km", {"nort_km", "north_km"});
  expect_usage("fit towns.csv -k 2 --labels out.xlsx", {"out.xlsx"});
  expect_usage("plan --rows 10 -k 2", {"--features"});
}

TEST_F(CliFailure, OutputsAreCheckedBeforeTheInputIsRead) {
  for (const std::string output :
       {"--labels no/l.csv", "--model no/m", "--report no/r.html", "--metrics no/m.jsonl"}) {
    expect_failure("fit absent.csv -k 2 " + output, 6, ErrorKind::io, {split(output, ' ')[1]});
  }
  expect_failure("fit absent.csv -k 2 --spill-dir nowhere", 6, ErrorKind::io, {"nowhere"});
  for (const std::string command :
       {"fit old.csv -k 2 --metrics ./old.csv", "fit towns.csv --init old.csv --centroids old.csv",
        "predict towns.csv --model old.csv --labels old.csv",
        "fit towns.csv -k 2 --labels old.csv --model old.csv"}) {
    expect_failure(command, 2, ErrorKind::invalid_argument, {"old.csv"});
  }
}

TEST_F(CliFailure, CudaWithNoGpuExitsWith5BeforeTheInputIsRead) {
  const std::string device = SIMULATED_DEVICE ? "cuda:7" : "cuda";
  const std::string why =
      SIMULATED_DEVICE ? "no GPU 7"
                       : succeed("CUDA_VISIBLE_DEVICES=-1 devices").text("/devices/1/problem");
  expect_failure("CUDA_VISIBLE_DEVICES=-1 fit absent.csv -k 2 --device " + device + outputs, 5,
                 ErrorKind::device_unavailable, {why});
}

TEST_F(CliFailure, ExactlyTheNamedHostMinimumSucceedsWithTheSameBytes) {
  succeed("generate wide.parquet --rows 400 --features 400");
  succeed("fit wide.parquet -k 350 --init random --max-iter 1 --model wide");
  for (const std::string command :
       {"fit towns.csv -k 12 --keep name --labels out.csv --representatives r.csv --report r.html",
        "fit wide.parquet -k 350 --init random --max-iter 1 --labels out.csv",
        "predict wide.parquet --model wide --labels out.csv --distances"}) {
    SCOPED_TRACE(command);
    succeed(command);
    const std::string ample = read("out.csv");
    const std::int64_t minimum = named_minimum(command, "--host-memory");
    const std::string budgeted = command + " --host-memory ";
    EXPECT_EQ(run(budgeted + std::to_string(minimum - 1)).status, 4);
    EXPECT_LE(succeed(budgeted + std::to_string(minimum)).integer("/peak_host_bytes"), minimum);
    EXPECT_EQ(read("out.csv"), ample);
  }
}

TEST_F(CliFailure, AFileLargerThanTheBudgetGivesTheSameBytesWithinThePlan) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "covered by the optimised build";
#endif
  for (const std::string file : {"big.csv", "big.parquet"}) {
    succeed("generate " + file + " --rows 200000 --features 32 -k 64");
    const std::string job = file + " -k 64 --max-iter 3";
    const std::string written = " --labels labels.npy --model model.safetensors";
    succeed("fit " + job + written);
    const std::string expected = read("labels.npy") + read("model.safetensors");

    const Json plan = succeed("plan " + job + " --host-memory 8MiB");
    const Json tight = succeed("fit " + job + written + " --host-memory 8MiB");
    EXPECT_TRUE(read("labels.npy") + read("model.safetensors") == expected) << file;
    EXPECT_LE(tight.integer("/peak_host_bytes"), plan.integer("/peak_host_bytes")) << file;
    EXPECT_LE(plan.integer("/peak_host_bytes"), 8 << 20) << file;
  }
}

TEST_F(CliFailure, SweepGivesTheSameScoresAtItsMinimum) {
  const std::string command = "sweep towns.csv -k 3,40 --silhouette-rows 100 --standardize";
  const std::int64_t minimum = named_minimum(command, "--host-memory");
  const Json tight = succeed(command + " --threads 1 --host-memory " + std::to_string(minimum));
  EXPECT_LE(tight.integer("/peak_host_bytes"), minimum);
  EXPECT_EQ(tight.text("/results"), succeed(command).text("/results"));
}

TEST_F(CliFailure, PlanForetellsTheFit) {
  const Json plan = succeed("plan towns.csv -k 12 --host-memory 64MiB");
  const Json fit = succeed("fit towns.csv -k 12 --host-memory 64MiB");
  EXPECT_EQ(plan.text("/rung"), fit.text("/rung"));
  EXPECT_GE(plan.integer("/peak_host_bytes"), fit.integer("/peak_host_bytes"));
  EXPECT_EQ(plan.integer("/minimum_host_bytes"),
            named_minimum("fit towns.csv -k 12", "--host-memory"));
}

TEST_F(CliFailure, PlansForAGpuThatIsNotHere) {
  const std::string command =
      "plan --rows 1e9 --features 768 -k 1e5 --device cuda:7 --host-memory 64GiB";
  const Json plan = succeed(command + " --device-memory 24GiB");
  EXPECT_TRUE(plan.text("/device").starts_with("cuda"));
  EXPECT_EQ(plan.text("/rung"), "streamed");
  EXPECT_LE(plan.integer("/peak_device_bytes"), std::int64_t{24} << 30);
  EXPECT_EQ(plan.integer("/minimum_device_bytes"), named_minimum(command, "--device-memory"));
}

TEST_F(CliFailure, CancelAboveStopsTheFit) {
  const Exit exit = run("fit towns.csv -k 12 --cancel-above 1MiB --labels l.csv");
  EXPECT_EQ(exit.status, 4);
  EXPECT_TRUE(mentions(exit.err, {"--cancel-above"}));
  EXPECT_FALSE(files().contains("l.csv"));
}

class CliOnSimulatedGpu : public CliFailure {
 protected:
  void SetUp() override {
    if (!SIMULATED_DEVICE) GTEST_SKIP() << "needs the sim preset";
    succeed(fit);
    on_cpu = read("l.csv");
  }

  /// One for which `--device auto` takes a GPU. The CPU's labels replace `on_cpu`.
  std::string write_large_job() {
    std::string text = "x,y\n";
    for (int row = 0; row < 24'000; ++row)
      text += std::to_string(row % 150) + "," + std::to_string(row / 150) + "\n";
    folder.write("grid.csv", text);
    const std::string command = "fit grid.csv -k 12000 --init random --max-iter 1 --labels l.csv";
    succeed(command);
    on_cpu = read("l.csv");
    return command;
  }

  const std::string fit = "fit towns.csv -k 6 --labels l.csv --distances";
  std::string on_cpu;
};

TEST_F(CliOnSimulatedGpu, SeveralGpusShareTheRowsAndOutliveOne) {
  const Json listed = succeed("SIM_DEVICES=3 " + fit + " --device cuda:2,0");
  EXPECT_EQ(listed.text("/shares/0/device"), "cuda:2");
  EXPECT_EQ(listed.text("/shares/1/device"), "cuda:0");
  EXPECT_EQ(read("l.csv"), on_cpu);
  const Json all = succeed("SIM_DEVICES=2 SIM_FAULT_AT_LAUNCH=60 " + fit + " --device cuda:all");
  EXPECT_EQ(all.text("/fallbacks/0/cause"), "device_fault");
  EXPECT_EQ(read("l.csv"), on_cpu);
}

TEST_F(CliOnSimulatedGpu, FailedAllocationIsSurvivedOnTheGpu) {
  const Json json = succeed("SIM_FAIL_ALLOCATION=1 " + fit + " --device cuda --metrics m.jsonl");
  EXPECT_EQ(json.text("/device"), "cuda:0");
  EXPECT_EQ(json.text("/fallbacks/0/cause"), "device_out_of_memory");
  EXPECT_TRUE(mentions(read("m.jsonl"), {R"("event":"fallback")"}));
  EXPECT_EQ(read("l.csv"), on_cpu);
}

TEST_F(CliOnSimulatedGpu, FaultMovesToTheCpuOrExitsWith5) {
  const std::string large_fit = write_large_job();
  const Json json = succeed("SIM_FAULT_AT_LAUNCH=10 " + large_fit + " --device auto");
  EXPECT_EQ(json.text("/device"), "cpu");
  EXPECT_EQ(json.text("/fallbacks/0/cause"), "device_fault");
  EXPECT_EQ(read("l.csv"), on_cpu);
  expect_failure("SIM_FAULT_AT_LAUNCH=10 fit towns.csv -k 6 --device cuda --labels old.csv", 5,
                 ErrorKind::device_fault, {"GPU"});
}

TEST_F(CliOnSimulatedGpu, ANamedMethodIsPlannedAndChangesNothing) {
  const std::string named = " --device cuda --gpu-method cublas-int8";
  EXPECT_EQ(succeed("plan towns.csv -k 6" + named).text("/method"), "cublas-int8");
  EXPECT_EQ(succeed(fit + named).text("/warnings"), "[]");
  EXPECT_EQ(read("l.csv"), on_cpu);
  expect_failure("fit towns.csv -k 6 --gpu-method int4", 2, ErrorKind::invalid_argument,
                 {"int4", "fused-int8"});
}

TEST_F(CliOnSimulatedGpu, FullGpuLeavesTheWorkToTheCpu) {
  const Json json = succeed("SIM_DEVICE_MEMORY=1000 " + write_large_job() + " --device auto");
  EXPECT_EQ(json.text("/device"), "cpu");
  EXPECT_EQ(json.text("/fallbacks/0/cause"), "device_out_of_memory");
  EXPECT_EQ(read("l.csv"), on_cpu);
}

TEST_F(CliOnSimulatedGpu, ExactlyTheNamedDeviceMinimumSucceeds) {
  const std::int64_t minimum = named_minimum(fit + " --device cuda", "--device-memory");
  const std::string budgeted = fit + " --device cuda --device-memory ";
  EXPECT_EQ(run(budgeted + std::to_string(minimum - 1)).status, 4);
  EXPECT_LE(succeed(budgeted + std::to_string(minimum)).integer("/peak_device_bytes"), minimum);
  EXPECT_EQ(read("l.csv"), on_cpu);
}

class CliSignal : public CliFailure {
 protected:
  /// Signals `program` once it has printed `phase`. The jobs here would never end by themselves.
  void expect_clean_stop(Program& program, std::string_view phase, int signal) const {
    ASSERT_TRUE(program.wait_for(phase));
    program.send(signal);
    const Exit exit = program.wait();
    EXPECT_EQ(exit.status, 128 + signal) << exit.err;
    EXPECT_EQ(exit.json().text("/error/kind"), "cancelled");
    for (const std::string& file : files()) EXPECT_EQ(file.find("out"), std::string::npos) << file;
  }

  const std::string results = " --json --labels out.csv --model out.safetensors --report out.html";
};

TEST_F(CliSignal, WhileReading) {
  Program program(folder, "fit - -k 2" + results);
  program.feed("x,y\n1,2\n3,4\n");
  expect_clean_stop(program, "reading", SIGINT);
}

TEST_F(CliSignal, WhileSeeding) {
  succeed("generate in.npy --rows 20000 --features 16");
  Program program(folder, "fit in.npy -k 10000 --init k-means++ --n-init 1e9" + results);
  expect_clean_stop(program, "seeding", SIGTERM);
}

TEST_F(CliSignal, WhileIteratingLeavesACheckpoint) {
  succeed("generate in.npy --rows 20000 --features 16 -k 1");
  const std::string fit = "fit in.npy -k 100 --init random --tol 0 --n-init 1e9 --checkpoint saved";
  Program first(folder, fit + results);
  expect_clean_stop(first, "iterating", SIGINT);
  Program second(folder, fit + " --resume" + results);
  expect_clean_stop(second, "resuming", SIGTERM);
}

TEST_F(CliSignal, WhilePaused) {
  Program program(folder, "fit towns.csv -k 2 --host-memory 64MiB --pause-below 1000TB" + results);
  expect_clean_stop(program, "paused", SIGINT);
}

TEST_F(CliSignal, WhileGenerating) {
  Program program(folder, "generate out.csv --rows 1e12 --json");
  expect_clean_stop(program, "writing", SIGINT);
}

TEST_F(Cli, ResumingWithMoreIterationsEqualsOneRun) {
  const std::string fit = "fit towns.csv -k 30 --init random --labels l.csv";
  const Json whole = succeed(fit);
  const std::string labels = read("l.csv");
  const std::string resumable =
      fit + " --checkpoint saved --checkpoint-every 1 --resume --metrics m";
  EXPECT_EQ(succeed(resumable + " --max-iter 2").text("/converged"), "false");
  EXPECT_EQ(succeed(resumable).text("/inertia"), whole.text("/inertia"));
  EXPECT_EQ(read("l.csv"), labels);
  std::int64_t logged = 0;
  for (const std::string& line : lines("m")) logged += Json(line).has("/iteration") ? 1 : 0;
  EXPECT_EQ(logged, whole.integer("/iterations"));
}

}  // namespace
}  // namespace tilemeans::testing
