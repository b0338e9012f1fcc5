// What each command gives when all goes well.

#include <algorithm>

#include "tests/cli/harness/harness.hpp"

namespace tilemeans::testing {
namespace {

// Two clusters, around (1, 10) and (101, 20), and a row with a gap.
constexpr const char* small_csv =
    "id,x,y\n007,0,10\nC#N,1,10\ngap,,10\n=A1,2,10\nd,98,16\ne,104,24\n";

TEST_F(Cli, FitSummarisesTheTowns) {
  const Exit exit = run("fit towns.csv -k 12");
  ASSERT_EQ(exit.status, 0) << exit.err;
  EXPECT_TRUE(mentions(exit.out, {"600 rows x 4 features", "name (text)", "cpu", "converged",
                                  "Inertia", "cluster  rows  east_km  north_km"}));
  EXPECT_EQ(exit.err.find("warning"), std::string::npos) << exit.err;
  EXPECT_EQ(exit.err.find('\r'), std::string::npos);

  const Exit quiet = run("fit towns.csv -k 12 --quiet");
  EXPECT_EQ(quiet.status, 0);
  EXPECT_EQ(quiet.out + quiet.err, "");
}

TEST_F(Cli, PlanKeepsNarrowRowsResident) {
  const std::string plan =
      "plan --rows 1e8 --features 384 -k 65536 --device cuda --host-memory 8GiB ";
  EXPECT_EQ(succeed(plan + "--dtype float16 --device-memory 130GB").text("/rung"), "resident");
  EXPECT_EQ(succeed(plan + "--dtype int8 --device-memory 60GB").text("/rung"), "resident");
  EXPECT_EQ(succeed(plan + "--dtype float32 --device-memory 130GB").text("/rung"), "streamed");
}

TEST_F(Cli, FitPrintsTheDocumentedKeys) {
  const Json json = succeed("fit towns.csv -k 12");
  EXPECT_EQ(json.integer("/rows"), 600);
  EXPECT_EQ(json.integer("/features"), 4);
  EXPECT_EQ(json.text("/columns"), R"(["east_km","north_km","elevation_m","rainfall_mm"])");
  EXPECT_EQ(json.text("/left_out/0/column"), "name");
  EXPECT_EQ(json.integer("/k"), 12);
  EXPECT_EQ(json.text("/converged"), "true");
  EXPECT_EQ(json.text("/device"), "cpu");
  EXPECT_EQ(json.text("/fallbacks"), "[]");
  EXPECT_EQ(json.text("/race"), "null");
  EXPECT_EQ(json.integer("/peak_device_bytes"), 0);
  EXPECT_GE(json.integer("/peak_host_bytes"), 600 * 4 * 8);
  for (const char* key : {"/iterations", "/inertia", "/seconds/read", "/seconds/init",
                          "/seconds/iterate", "/seconds/total", "/cluster_sizes/11"}) {
    EXPECT_GT(json.number(key), 0) << key;
  }
}

TEST_F(Cli, WritesEveryTable) {
  folder.write("in.csv", small_csv);
  folder.write("start.csv", "y,x\n0,0\n0,90\n");
  const std::string fit = "fit in.csv --init start.csv --missing drop --keep id --labels l.csv ";
  const Json json = succeed(fit + "--distances --centroids c.csv --representatives r.csv");
  EXPECT_EQ(json.number("/inertia"), 52);
  EXPECT_EQ(json.integer("/dropped_rows"), 1);
  EXPECT_EQ(read("c.csv"), "x,y\n1,10\n101,20\n");
  EXPECT_EQ(read("l.csv"),
            "id,cluster,distance\n007,0,1\nC#N,0,0\ngap,-1,\n'=A1,0,1\nd,1,5\ne,1,5\n");
  EXPECT_EQ(read("r.csv"), "cluster,row,size,distance,id\n0,1,3,0,C#N\n1,4,2,5,d\n");
  EXPECT_TRUE(mentions(json.text("/warnings"), {"--verbatim"}));

  succeed(fit + "--verbatim");
  EXPECT_EQ(lines("l.csv")[4], "=A1,0");
}

TEST_F(Cli, WeighsRows) {
  folder.write("in.csv", "x,w\n0,3\n4,1\n");
  EXPECT_EQ(succeed("fit in.csv -k 1 --weights w --centroids c.csv --model m").number("/inertia"),
            12);
  EXPECT_EQ(read("c.csv"), "x\n1\n");
  EXPECT_EQ(succeed("predict in.csv --model m --weights w").number("/inertia"), 12);
}

TEST_F(Cli, PredictRepeatsFitWithColumnsInAnyOrder) {
  const Json fitted =
      succeed("fit towns.csv -k 9 --standardize --model m.safetensors --labels a.csv");
  std::string reversed;
  for (const std::string& line : lines("towns.csv")) {
    const std::vector<std::string> cells = split(line, ',');
    reversed += cells[4] + "," + cells[3] + "," + cells[2] + "," + cells[1] + "\n";
  }
  const Exit exit = run("predict - --model m.safetensors --labels b.csv --json", reversed);
  ASSERT_EQ(exit.status, 0) << exit.err;
  EXPECT_EQ(lines("a.csv").size(), 601);
  EXPECT_EQ(read("a.csv"), read("b.csv"));
  EXPECT_EQ(exit.json().text("/cluster_sizes"), fitted.text("/cluster_sizes"));
  EXPECT_NEAR(exit.json().number("/inertia"), fitted.number("/inertia"), 1e-9);
}

TEST_F(Cli, EveryFormatGivesTheSameFitAndRoundTripsCentroids) {
  std::set<std::string> labels;
  for (const std::string extension : {".csv", ".parquet", ".npy"}) {
    succeed("generate in" + extension + " --rows 500 --features 3 -k 4 --spread 3 --dtype float64");
    const std::string fit = "fit in" + extension + " -k 4 --tol 0 --labels l.csv ";
    const Json first = succeed(fit + "--centroids c" + extension);
    labels.insert(read("l.csv"));
    const Json again = succeed(fit + "--init c" + extension);
    labels.insert(read("l.csv"));
    EXPECT_EQ(again.text("/inertia"), first.text("/inertia"));
    EXPECT_EQ(again.integer("/iterations"), 1);
  }
  EXPECT_EQ(labels.size(), 1);
}

TEST_F(Cli, GenerateMakesSeededBlobsOfTheGivenSpread) {
  succeed("generate a.npy --rows 4000 --features 5 -k 3 --spread 0.5 --seed 1");
  succeed("generate b.npy --rows 4000 --features 5 -k 3 --spread 0.5 --seed 2");
  EXPECT_NE(read("a.npy"), read("b.npy"));
  const Json json = succeed("fit a.npy -k 3");
  EXPECT_EQ(json.text("/dtype"), "float32");
  EXPECT_NEAR(json.number("/inertia") / (4000 * 5), 0.25, 0.01);
}

TEST_F(Cli, SuggestsStandardizingOnlyWhereItHelps) {
  folder.write("in.csv", "age,income\n20,31000\n60,30000\n25,90000\n55,88000\n");
  EXPECT_TRUE(mentions(run("fit in.csv -k 2").err, {"warning", "'income'", "--standardize"}));
  EXPECT_EQ(succeed("fit in.csv -k 2 --standardize").text("/warnings"), "[]");
  EXPECT_EQ(succeed("fit in.csv -k 2 --exclude age").text("/warnings"), "[]");
}

TEST_F(Cli, SweepFindsTheRegionsAndFitReproducesIt) {
  const Json sweep = succeed("sweep towns.csv -k 10..14:2,1,12 --seed 5 --n-init 3");
  EXPECT_EQ(sweep.text("/results/0/silhouette"), "null");
  EXPECT_FALSE(sweep.has("/results/4"));
  EXPECT_EQ(sweep.integer("/suggested_k"), 12);
  EXPECT_EQ(sweep.text("/silhouette_sampled"), "false");
  const Json fit = succeed("fit towns.csv -k 14 --seed 5 --n-init 3");
  EXPECT_EQ(sweep.text("/results/3/inertia"), fit.text("/inertia"));
  EXPECT_EQ(sweep.text("/results/3/iterations"), fit.text("/iterations"));
  EXPECT_TRUE(mentions(run("sweep towns.csv -k 11..13 --n-init 3").out, {"Suggested k: 12"}));
}

TEST_F(Cli, ReportIsSelfContainedAndKeepsNamesAsText) {
  const std::string name = "</script><b>R&D \\ <!--";
  folder.write("in.csv", "x," + name + "\n0,1\n1,1\n10,7\n11,7\n");
  const Exit exit = run("fit in.csv -k 2 --report r.html");
  ASSERT_EQ(exit.status, 0) << exit.err;
  const std::string page = read("r.html");
  for (const char* absent : {"<b>", "<!--", "src=", "href=", "url(", "innerHTML"}) {
    EXPECT_EQ(page.find(absent), std::string::npos) << absent;
  }
  const Json data = report_data(page);
  EXPECT_EQ(data.text("/fit/columns/1/name"), name);
  EXPECT_EQ(data.number("/fit/sample/3/0"), 11);
  EXPECT_EQ(data.number("/fit/sample/3/1"), 7);
  EXPECT_TRUE(data.has("/steps/0") && data.has("/memory/0"));
}

TEST_F(Cli, SweepReportShowsTheElbowAndTheSuggestedFit) {
  const Json sweep = succeed("sweep towns.csv -k 11..13 --n-init 3 --report r.html");
  const Json data = report_data(read("r.html"));
  EXPECT_EQ(data.integer("/fit/k"), 12);
  EXPECT_EQ(data.number("/fit/inertia"), sweep.number("/results/1/inertia"));
  EXPECT_EQ(data.number("/sweep/points/2/silhouette"), sweep.number("/results/2/silhouette"));
  // From scikit-learn's PCA.
  EXPECT_NEAR(data.number("/fit/shares/0"), 0.630096159, 1e-6);
  EXPECT_NEAR(data.number("/fit/shares/1"), 0.303606474, 1e-6);
}

TEST_F(Cli, NamesCannotSteerTheTerminal) {
  folder.write("in.csv", "a\x1b[2Jb,y\n0,1\n100,2\n");
  const Exit exit = run("fit in.csv -k 2");
  EXPECT_TRUE(mentions(exit.out, {"a?[2Jb"}));
  EXPECT_EQ((exit.out + exit.err).find('\x1b'), std::string::npos);
}

TEST_F(Cli, MetricsAreJsonLines) {
  const Json fit = succeed("fit towns.csv -k 20 --n-init 1 --metrics m.jsonl");
  std::int64_t iterations = 0;
  std::int64_t samples = 0;
  for (const std::string& line : lines("m.jsonl")) {
    const Json event(line);
    if (event.text("/event") == "iteration") {
      EXPECT_EQ(event.integer("/iteration"), ++iterations);
      EXPECT_GE(event.number("/inertia"), fit.number("/inertia") * (1 - 1e-9));
    } else {
      ++samples;
      EXPECT_EQ(event.text("/event"), "resource");
      EXPECT_GT(event.integer("/host_memory/fit_bytes"), 0);
    }
  }
  EXPECT_EQ(iterations, fit.integer("/iterations"));
  EXPECT_GE(samples, 1);
}

TEST_F(Cli, HelpLeadsWithExamples) {
  for (const std::string command : {"", "fit ", "predict ", "sweep ", "plan ", "generate "}) {
    const Exit exit = run(command + "--help");
    EXPECT_EQ(exit.status, 0);
    EXPECT_TRUE(exit.out.starts_with("Examples:\n  kmeans-cli " + command)) << exit.out;
  }
}

TEST_F(Cli, DevicesListsTheCpuAndSaysWhatIsWrongWithAGpu) {
  const Json json = succeed("CUDA_VISIBLE_DEVICES=-1 devices");
  EXPECT_EQ(json.text("/devices/0/device"), "cpu");
  EXPECT_EQ(json.text("/devices/0/usable"), "true");
  EXPECT_EQ(json.has("/devices/1/problem"), !SIMULATED_DEVICE);
}

}  // namespace
}  // namespace tilemeans::testing
