// Ranks write and print what a single process does.

#include "tests/mpi/launch.hpp"

namespace tilemeans::testing {
namespace {

const std::string fit_shards = "fit shards -k 9 --keep id";

TEST_F(Mpi, OneToFourRanksWithUnevenAndEmptyShards) {
  write_shards({500, 0, 130, 70});
  for (const std::size_t ranks : {1, 2, 3}) expect_same_bytes(fit_shards, Words(ranks));

  const Json json = expect_same_bytes(fit_shards, Words(4));
  EXPECT_EQ(json.integer("/by_rank/0/rows"), 0);
  EXPECT_EQ(json.integer("/by_rank/1/rows"), 500);
  EXPECT_EQ(json.integer("/by_rank/2/rows"), 0);
  EXPECT_EQ(json.integer("/by_rank/3/rows"), 200);
  EXPECT_TRUE(mentions(json.text("/warnings"), {"2 of 4 ranks got no rows"}));
}

class MpiMethod : public Mpi, public ::testing::WithParamInterface<const char*> {};

TEST_P(MpiMethod, GivesTheSameBytes) {
  write_shards({90, 430, 110, 70});
  const Json json = expect_same_bytes(fit_shards + " " + GetParam(), Words(4));
  EXPECT_EQ(json.integer("/by_rank/2/rows"), 0);
}

INSTANTIATE_TEST_SUITE_P(Every, MpiMethod,
                         ::testing::Values("--algorithm minibatch --batch-size 100 --max-iter 4",
                                           "--algorithm hierarchical", "--refine", "--sample 200",
                                           "--metric cosine",
                                           "--weights w --standardize --n-init 2"));

TEST_F(Mpi, StartingCentroidsAreReadByEveryRank) {
  write_shards({60, 40});
  folder.write("start.csv", "x,y,z,w\n0,0,0,0\n40,40,40,1\n9000,0,0,0\n");
  expect_same_bytes("fit shards --init start.csv", Words(2));
}

TEST_F(Mpi, KeptCellsAndDroppedRowsTravelInSeveralPieces) {
  write_shards({19'000, 1, 21'000, 20'000}, true);
  const Json json = expect_same_bytes("fit shards -k 3 --max-iter 2 --keep id,w --missing drop",
                                      Words(3), "labels.parquet");
  EXPECT_GT(json.integer("/dropped_rows"), 8000);
  EXPECT_GT(json.integer("/by_rank/2/rows"), 16'384);
}

TEST_F(Mpi, OneRankAloneKeepsItsRowsOnDisk) {
  succeed("generate in.npy --rows 30000 --features 16");
  const std::string fit = "fit in.npy -k 4 --max-iter 3";
  const Exit refused = launch(fit + " --json --labels l.npy", {"", "--host-memory 1000", ""});
  ASSERT_EQ(refused.status, 4) << refused.err;
  EXPECT_TRUE(mentions(refused.err, {"rank 1: ", "--host-memory"}));

  const std::string minimum = refused.json().text("/error/minimum_bytes");
  const Json json = expect_same_bytes(fit, {"", "--host-memory " + minimum, ""}, "labels.npy");
  EXPECT_EQ(json.integer("/by_rank/1/rows"), 10'000);
  EXPECT_EQ(json.text("/by_rank/0/rows_in_memory"), "true");
  EXPECT_EQ(json.text("/by_rank/1/rows_in_memory"), "false");
  EXPECT_LE(json.integer("/by_rank/1/peak_host_bytes"), std::stoll(minimum));
}

TEST_F(Mpi, CheckpointsResumeOnAnyNumberOfRanks) {
  write_shards({300, 250, 150});
  const std::string fit = "fit shards -k 30 --init random --tol 0 --labels l.csv --json";
  const Json whole = run(fit).json();
  const std::string labels = read("l.csv");
  ASSERT_GT(whole.integer("/iterations"), 4);

  const std::string resumable = fit + " --checkpoint saved --resume";
  EXPECT_EQ(launch(resumable + " --max-iter 2", Words(3)).json().text("/converged"), "false");
  EXPECT_TRUE(mentions(launch(resumable + " --max-iter 4", Words(2)).err, {"resuming"}));
  const Exit last = run(resumable + " --metrics m.jsonl");
  EXPECT_TRUE(mentions(read("m.jsonl"), {R"("iteration":5,)"}));
  EXPECT_FALSE(mentions(read("m.jsonl"), {R"("iteration":4,)"}));
  EXPECT_EQ(last.json().text("/inertia"), whole.text("/inertia"));
  EXPECT_EQ(read("l.csv"), labels);
}

TEST_F(Mpi, RankZeroSpeaksForAll) {
  write_shards({100, 100});
  folder.write("shards/1.csv",
               "id,x,y,z,w,id\n" + std::string(3000, 'a') + ",1,2,3,4,b\nc,,1,1,1,d\n");
  const Exit exit = launch("fit shards -k 2 --missing drop", Words(2));
  ASSERT_EQ(exit.status, 0) << exit.err;
  EXPECT_TRUE(mentions(exit.out, {"101 rows x 4 features", "1 row with missing values",
                                  "2 (0 on a GPU), with 1 to 100 rows each"}));
  EXPECT_EQ(exit.out.find("Inertia"), exit.out.rfind("Inertia"));
  EXPECT_TRUE(mentions(exit.err, {"warning: shards/1.csv has several columns called"}));
}

TEST_F(Mpi, LibraryCallWorksOnSubCommunicators) {
  const Exit exit = Launch(folder, std::vector<Words>(4, {MPI_USER})).wait();
  EXPECT_EQ(exit.status, 0) << exit.err;
  EXPECT_EQ(exit.out, "ok\nok\nok\nok\n");
}

#if SIMULATED_DEVICE

TEST_F(Mpi, CpuAndSimulatedGpuRanksMix) {
  write_shards({200, 260, 140});
  const Words devices{"--device cuda", "--device cpu", "--device cuda"};
  const Json json = expect_same_bytes(fit_shards + " --max-iter 5", devices);
  EXPECT_EQ(json.text("/by_rank/1/device"), "cpu");
  EXPECT_EQ(json.text("/by_rank/2/device"), "cuda:0");
  expect_same_bytes(fit_shards + " --algorithm minibatch --batch-size 200 --max-iter 2", devices);
}

TEST_F(Mpi, RanksFallDownTheLadderAlone) {
  write_shards({200, 260, 140});
  const Json json =
      expect_same_bytes(fit_shards + " --max-iter 5",
                        {"--device cuda", "SIM_FAIL_ALLOCATION=1 --device cuda", "--device auto"});
  EXPECT_EQ(json.integer("/by_rank/0/fallbacks"), 0);
  EXPECT_EQ(json.integer("/by_rank/1/fallbacks"), 1);
  EXPECT_EQ(json.text("/by_rank/1/device"), "cuda:0");
  EXPECT_EQ(json.text("/by_rank/2/device"), "cpu");
}

#endif

}  // namespace
}  // namespace tilemeans::testing
