// The commands on sparse files.

#include "tests/cli/harness/harness.hpp"
#include "tests/support/failure.hpp"

namespace tilemeans::testing {
namespace {

class CliSparse : public Cli {
 protected:
  CliSparse() {
    std::string dense;
    for (int row = 0; row < 300; ++row) {
      sparse += "1";
      for (int column = 0; column < 12; ++column) {
        const int value = (row * 7 + column * row % 5) % 4 == column % 4 ? 1 + row % 9 : 0;
        dense += std::to_string(value) + (column < 11 ? ".0," : ".0\n");
        if (value != 0) sparse += " " + std::to_string(column + 1) + ":" + std::to_string(value);
      }
      sparse += "\n";
    }
    folder.write("in.csv", dense);
    folder.write("in.svm", sparse);
  }

  std::string sparse;
};

TEST_F(CliSparse, GivesTheOutputsOfTheDenseFile) {
  const std::string outputs = " --distances --labels labels.csv";
  const Json expected = succeed("fit in.csv -k 5" + outputs);
  const std::string labels = read("labels.csv");
  for (const std::string command :
       {"fit in.svm -k 5 --model m --centroids c.csv --report r.html", "predict in.svm --model m",
        "predict in.csv --model m", "fit in.svm --init c.csv --max-iter 0"}) {
    const Json json = succeed(command + outputs);
    EXPECT_EQ(read("labels.csv"), labels) << command;
    EXPECT_NEAR(json.number("/inertia"), expected.number("/inertia"), 1e-9) << command;
  }
  EXPECT_EQ(succeed("sweep in.svm -k 2..6").integer("/suggested_k"),
            succeed("sweep in.csv -k 2..6").integer("/suggested_k"));
  EXPECT_EQ(succeed("plan in.svm -k 5").integer("/features"), 12);
}

TEST_F(CliSparse, ReadsStandardInputAndSaysHow) {
  const Exit exit = run("fit - -k 5 --first-index 0", sparse);
  EXPECT_EQ(exit.status, 0);
  EXPECT_TRUE(mentions(exit.out, {"svmlight, indices from 0", "13 features", "sparse"}));
}

TEST_F(CliSparse, RefusesToStandardize) {
  const Exit exit = run("fit in.svm -k 5 --standardize");
  EXPECT_EQ(exit.status, 2);
  EXPECT_TRUE(mentions(exit.err, {"sparse rows cannot be standardized"}));
}

}  // namespace
}  // namespace tilemeans::testing
