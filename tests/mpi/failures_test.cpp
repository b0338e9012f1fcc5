// An error on one rank ends them all, with one message and one status.

#include <csignal>

#include "tests/mpi/launch.hpp"

namespace tilemeans::testing {
namespace {

class MpiFailure : public Mpi {
 protected:
  MpiFailure() { write_shards({100, 100, 100}); }

  void expect_failure(const Exit& exit, int status,
                      std::initializer_list<std::string_view> parts) const {
    EXPECT_EQ(exit.status, status) << exit.err;
    EXPECT_EQ(exit.err.find("error: "), exit.err.rfind("error: ")) << exit.err;
    EXPECT_TRUE(mentions(exit.err, parts));
    EXPECT_EQ(exit.json().integer("/error/status"), status);
    EXPECT_FALSE(files().contains("out.csv"));
  }

  const std::string fit = "fit shards -k 5 --json --labels out.csv";
};

TEST_F(MpiFailure, BadCellInOneRanksShard) {
  folder.write("shards/2.csv", read("shards/2.csv") + "last,1,inf,3,4\n");
  expect_failure(launch(fit, Words(3)), 3, {"error: rank 2: shards/2.csv, line 102, column"});
}

TEST_F(MpiFailure, RanksThatSeeOtherInputs) {
  expect_failure(launch(fit, {"", "absent.csv"}), 3, {"rank 1: ", "absent.csv"});
  expect_failure(launch(fit, {"", "shards/0.csv"}), 3,
                 {"rank 1: ", "finds 0.csv (", "rank 0 finds no further file"});
  expect_failure(launch(fit, {"", "--keep id"}), 2, {"rank 1: ", "--keep"});
}

TEST_F(MpiFailure, WrongCommandLines) {
  expect_failure(launch(fit, {"", "--threads many"}), 2, {"error: rank 1: --threads"});
  expect_failure(launch(fit, {"", "--seed 1"}), 2, {"seed is 0 on rank 0 but 1"});
  expect_failure(launch(fit + " -k 301", Words(2)), 2, {"k is 301", "300"});
}

TEST_F(MpiFailure, WhatRanksCannotDoIsRefusedByName) {
  expect_failure(launch("fit - -k 2 --json", Words(2)), 2, {"error: --mpi", "standard input"});
  expect_failure(launch(fit + " --report r.html", Words(1)), 2, {"--report", "--mpi"});
  expect_failure(launch("sweep shards -k 2..4 --json", Words(1)), 2, {"--mpi", "sweep"});
}

TEST_F(MpiFailure, OutputThatCannotBeWritten) {
  expect_failure(launch(fit + " --model absent/m", Words(2)), 6, {"rank 0: ", "absent"});
  expect_failure(launch(fit + " --model /dev/full", Words(2)), 6, {"rank 0: ", "/dev/full"});
}

TEST_F(MpiFailure, EveryRowIsDropped) {
  folder.write("a.csv", "x,y\n1,\n,2\n");
  expect_failure(launch("fit a.csv a.csv -k 1 --missing drop --json", Words(2)), 3, {"every row"});
}

TEST_F(MpiFailure, SignalToOneRankLeavesACheckpoint) {
  const std::string endless = fit + " --n-init 1e9 --checkpoint saved --resume";
  Launch first(folder, on_ranks(endless, Words(3)));
  ASSERT_TRUE(first.wait_for("iterating"));
  first.send(2, SIGTERM);
  expect_failure(first.wait(), 143, {"error: rank 2: stopped by SIGTERM", "--resume"});

  Launch second(folder, on_ranks(endless, Words(2)));
  ASSERT_TRUE(second.wait_for("resuming"));
  second.send(0, SIGINT);
  expect_failure(second.wait(), 130, {"stopped by SIGINT"});
}

TEST_F(MpiFailure, AnotherMpisLauncherIsRecognised) {
  expect_failure(run(std::string(mpi_environment) + " OMPI_COMM_WORLD_SIZE=4 " + fit + " --mpi"), 2,
                 {"OMPI_COMM_WORLD_SIZE is 4", "alone", "MPICH"});
}

#if SIMULATED_DEVICE

TEST_F(MpiFailure, FaultOnOneRanksSimulatedGpu) {
  expect_failure(launch(fit, {"", "SIM_FAULT_AT_LAUNCH=20 --device cuda", ""}), 5,
                 {"error: rank 1: ", "GPU"});
}

#endif

}  // namespace
}  // namespace tilemeans::testing
