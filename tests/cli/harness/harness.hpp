#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "src/base/system/descriptor.hpp"
#include "tests/support/child_process.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tilemeans::testing {

/// A parsed JSON text, whose values are found by paths such as "/seconds/read".
class Json {
 public:
  explicit Json(const std::string& text);

  bool has(const std::string& path) const { return values_.contains(path); }
  /// A string's contents, or any other value as JSON; throws if there is none.
  const std::string& text(const std::string& path) const;
  double number(const std::string& path) const { return std::stod(text(path)); }
  std::int64_t integer(const std::string& path) const { return std::stoll(text(path)); }

 private:
  std::map<std::string, std::string> values_;
};

struct Exit {
  int status = 0;
  std::string out{};
  std::string err{};

  Json json() const { return Json(out); }
};

/// The JSON that a report's script draws from.
Json report_data(const std::string& page);

/// What runs kmeans-cli. `command` is split at spaces, and may begin with NAME=VALUE words. It
/// computes on the CPU unless it says otherwise.
std::vector<std::string> cli_words(const std::string& command);

/// A running kmeans-cli, or any other program.
class Program {
 public:
  /// With `terminal_width`, stderr is a terminal.
  Program(const ScratchFolder& folder, const std::vector<std::string>& words,
          int terminal_width = 0);
  Program(const ScratchFolder& folder, const std::string& command, int terminal_width = 0)
      : Program(folder, cli_words(command), terminal_width) {}

  void feed(std::string_view input) const;
  /// Reads stderr until `text` has appeared; false if the program ends first.
  bool wait_for(std::string_view text);
  void send(int signal) const;
  /// Standard input stays open, so a program that waits for it must have been told to stop.
  Exit wait();
  void close_input() { input_ = {}; }

 private:
  bool read_more();

  ScratchFolder captured_;
  detail::Descriptor input_;
  detail::Descriptor errors_;
  std::string errors_so_far_;
  std::optional<ChildProcess> child_;
};

/// Runs commands in a scratch folder that holds towns.csv.
class Cli : public ::testing::Test {
 protected:
  Cli();

  Exit run(const std::string& command, std::string_view input = {}) const;
  /// Runs `command` with --json, and throws unless it succeeds.
  Json succeed(const std::string& command) const;

  std::string read(std::string_view name) const { return read_file(folder / name); }
  std::vector<std::string> lines(std::string_view name) const;
  std::set<std::string> files() const;

  ScratchFolder folder;
};

std::vector<std::string> split(const std::string& text, char separator);

}  // namespace tilemeans::testing
