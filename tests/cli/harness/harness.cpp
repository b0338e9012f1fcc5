#include "tests/cli/harness/harness.hpp"

#include <fcntl.h>
#include <pty.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <sstream>
#include <stdexcept>

#include <nlohmann/json.hpp>

namespace tilemeans::testing {
namespace {

void flatten(const nlohmann::json& value, const std::string& path,
             std::map<std::string, std::string>& values) {
  values[path] = value.is_string() ? value.get<std::string>() : value.dump();
  if (!value.is_structured()) return;
  for (const auto& item : value.items()) flatten(item.value(), path + "/" + item.key(), values);
}

int execute(std::vector<std::string> words) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t index = 0; index < words.size(); ++index) pointers[index] = words[index].data();
  return execvp(pointers[0], pointers.data());
}

}  // namespace

std::vector<std::string> cli_words(const std::string& command) {
  std::vector<std::string> words = split(command, ' ');
  auto name = std::ranges::find_if(
      words, [](const std::string& word) { return word.find('=') == std::string::npos; });
  if (name != words.end() &&
      std::set<std::string>{"fit", "predict", "sweep", "plan"}.contains(*name)) {
    name = words.insert(name + 1, {"--device", "cpu"}) - 1;
  }
  words.insert(name, KMEANS_CLI);
  words.insert(words.begin(), "env");
  return words;
}

Json report_data(const std::string& page) {
  const std::string opening = "type=\"application/json\">";
  const std::size_t start = page.find(opening) + opening.size();
  return Json(page.substr(start, page.find("</script>", start) - start));
}

Json::Json(const std::string& text) { flatten(nlohmann::json::parse(text), "", values_); }

const std::string& Json::text(const std::string& path) const {
  if (!has(path)) throw std::runtime_error("no " + path + " in " + values_.at(""));
  return values_.at(path);
}

Program::Program(const ScratchFolder& folder, const std::vector<std::string>& words,
                 int terminal_width) {
  std::signal(SIGPIPE, SIG_IGN);
  int input[2];
  int errors[2];
  const winsize size{24, static_cast<unsigned short>(terminal_width), 0, 0};
  if (pipe2(input, O_CLOEXEC) != 0 ||
      (terminal_width > 0 ? openpty(&errors[0], &errors[1], nullptr, nullptr, &size)
                          : pipe2(errors, O_CLOEXEC)) != 0) {
    throw std::runtime_error("cannot make a pipe or a terminal");
  }
  const detail::Descriptor their_input(input[0]);
  const detail::Descriptor their_errors(errors[1]);
  input_ = detail::Descriptor(input[1]);
  errors_ = detail::Descriptor(errors[0]);
  child_.emplace([&] {
    dup2(input[0], STDIN_FILENO);
    dup2(creat((captured_ / "out").c_str(), 0600), STDOUT_FILENO);
    dup2(errors[1], STDERR_FILENO);
    std::signal(SIGPIPE, SIG_DFL);
    std::filesystem::current_path(folder.path());
    return execute(words);
  });
}

void Program::feed(std::string_view input) const {
  EXPECT_EQ(input_.append(std::ssize(input), input.data()), 0);
}

bool Program::read_more() {
  char buffer[4096];
  const ssize_t count = ::read(errors_.number(), buffer, sizeof buffer);
  if (count > 0) errors_so_far_.append(buffer, count);
  return count > 0;
}

bool Program::wait_for(std::string_view text) {
  while (errors_so_far_.find(text) == std::string::npos) {
    if (!read_more()) return false;
  }
  return true;
}

void Program::send(int signal) const { kill(child_->id(), signal); }

Exit Program::wait() {
  while (read_more()) {
  }
  const int status = child_->wait();
  return {status, read_file(captured_ / "out"), errors_so_far_};
}

Cli::Cli() { folder.write("towns.csv", read_file(TOWNS_CSV)); }

Exit Cli::run(const std::string& command, std::string_view input) const {
  Program program(folder, command);
  program.feed(input);
  program.close_input();
  return program.wait();
}

Json Cli::succeed(const std::string& command) const {
  const Exit exit = run(command + " --json");
  if (exit.status != 0) {
    throw std::runtime_error(command + " gave " + std::to_string(exit.status) + ": " + exit.err);
  }
  return exit.json();
}

std::vector<std::string> Cli::lines(std::string_view name) const { return split(read(name), '\n'); }

std::set<std::string> Cli::files() const {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    names.insert(entry.path().filename());
  }
  return names;
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

}  // namespace tilemeans::testing
