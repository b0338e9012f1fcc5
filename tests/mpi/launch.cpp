#include "tests/mpi/launch.hpp"

#include <csignal>
#include <stdexcept>

namespace tilemeans::testing {
namespace {

Words launcher_words(const std::vector<Words>& ranks, const ScratchFolder& notes) {
  Words words = split(std::string("env ") + mpi_environment, ' ');
  words.emplace_back(MPIEXEC);
  for (const Words& rank : ranks) {
    words.insert(words.end(), {"-n", "1", RANK_SCRIPT, notes.path()});
    words.insert(words.end(), rank.begin(), rank.end());
    words.emplace_back(":");
  }
  words.pop_back();
  return words;
}

}  // namespace

Launch::Launch(const ScratchFolder& folder, const std::vector<Words>& ranks)
    : ranks_(ranks.size()), launcher_(folder, launcher_words(ranks, notes_)) {
  launcher_.close_input();
}

void Launch::send(int rank, int signal) const {
  kill(std::stoi(read_file(notes_ / ("id." + std::to_string(rank)))), signal);
}

Exit Launch::wait() {
  Exit exit = launcher_.wait();
  if (exit.status != 0) throw std::runtime_error("the launcher failed: " + exit.err);
  for (std::size_t rank = 0; rank < ranks_; ++rank) {
    const int status = std::stoi(read_file(notes_ / ("status." + std::to_string(rank))));
    if (rank > 0 && status != exit.status) {
      throw std::runtime_error("ranks ended with " + std::to_string(exit.status) + " and with " +
                               std::to_string(status) + ": " + exit.err);
    }
    exit.status = status;
  }
  return exit;
}

std::vector<Words> Mpi::on_ranks(const std::string& command, const Words& extras) {
  std::vector<Words> ranks;
  for (const std::string& extra : extras) {
    std::string variables;
    std::string flags = " --mpi";
    for (const std::string& word : split(extra, ' ')) {
      if (word.find('=') != std::string::npos) {
        variables += word + " ";
      } else {
        flags += " " + word;
      }
    }
    ranks.push_back(cli_words(variables + command + flags));
  }
  return ranks;
}

Json Mpi::expect_same_bytes(const std::string& fit, const Words& extras,
                            const std::string& labels) {
  SCOPED_TRACE(fit + " on " + std::to_string(extras.size()) + " ranks");
  const Words outputs{labels, "members.csv", "centroids.csv", "model.safetensors"};
  const std::string command = fit + " --labels " + labels +
                              " --distances --representatives members.csv --centroids "
                              "centroids.csv --model model.safetensors";
  const Json alone = succeed(command);
  Words expected;
  for (const std::string& name : outputs) {
    expected.push_back(read(name));
    std::filesystem::remove(folder / name);
  }

  const Exit exit = launch(command + " --json", extras);
  if (exit.status != 0) throw std::runtime_error(fit + " failed on ranks: " + exit.err);
  Json together = exit.json();
  EXPECT_EQ(together.integer("/ranks"), std::ssize(extras));
  for (const char* key : {"/rows", "/dropped_rows", "/columns", "/dtype", "/left_out", "/inertia",
                          "/iterations", "/converged", "/cluster_sizes", "/imbalance"}) {
    EXPECT_EQ(together.text(key), alone.text(key)) << key;
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    EXPECT_TRUE(read(outputs[index]) == expected[index]) << outputs[index] << " differs";
  }
  return together;
}

void Mpi::write_shards(const std::vector<int>& rows, bool gaps) const {
  std::uint32_t state = 1;
  const auto draw = [&state](std::uint32_t below) {
    state = state * 1664525 + 1013904223;
    return (state >> 8) % below;
  };
  const auto value = [&] { return std::to_string(draw(3) * 20 + draw(100'000) / 7001.0) + ","; };
  int row = 0;
  for (std::size_t shard = 0; shard < rows.size(); ++shard) {
    std::string text = "id,x,y,z,w\n";
    for (const int end = row + rows[shard]; row < end; ++row) {
      text += "row" + std::to_string(row) + ",";
      text += gaps && (row % 7 == 0 || row + 1 == end) ? "," : value();
      text += value();
      text += value();
      text += std::to_string(draw(5)) + "\n";
    }
    folder.write("shards/" + std::to_string(shard) + ".csv", text);
  }
}

}  // namespace tilemeans::testing
