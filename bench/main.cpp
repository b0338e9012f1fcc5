#include <charconv>
#include <cstdio>
#include <string_view>

#include "bench/support.hpp"

namespace {

using tilemeans::bench::Settings;

void print_help() {
  std::puts(
      "tilemeans-bench [--large] [--shrink=N] [--file=PATH] [--file-k=K] [benchmark flags]\n"
      "  --large      adds large/*: a million clusters, and on a GPU two jobs of 10M rows;\n"
      "               and methods/*: each GPU method beside a plain product\n"
      "  --shrink=N   divides rows and k by N, to check that everything runs\n"
      "  --file=PATH  also runs monitoring/* and threads/* on this data, with K clusters\n");
  benchmark::PrintDefaultHelp();
}

bool read_count(std::string_view argument, std::string_view flag, std::int64_t& count) {
  if (!argument.starts_with(flag)) return false;
  const auto [end, error] = std::from_chars(argument.begin() + flag.size(), argument.end(), count);
  return error == std::errc() && end == argument.end() && count > 0;
}

bool read_flag(std::string_view argument, Settings& settings) {
  if (argument == "--large") {
    settings.large = true;
    return true;
  }
#ifdef TILEMEANS_BENCH_READS_FILES
  if (constexpr std::string_view flag = "--file="; argument.starts_with(flag)) {
    settings.file = argument.substr(flag.size());
    return true;
  }
#endif
  return read_count(argument, "--shrink=", settings.shrink) ||
         read_count(argument, "--file-k=", settings.file_k);
}

/// Remembers a failure, which Google Benchmark leaves out of the exit status.
struct Reporter final : benchmark::BenchmarkReporter {
  bool ReportContext(const Context& context) override { return display->ReportContext(context); }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) failed |= !run.skip_message.empty();
    display->ReportRuns(runs);
  }
  void Finalize() override { display->Finalize(); }

  BenchmarkReporter* display = benchmark::CreateDefaultDisplayReporter();
  bool failed = false;
};

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv, print_help);
  Settings settings;
  for (int i = 1; i < argc; ++i) {
    if (!read_flag(argv[i], settings)) {
      std::fprintf(stderr, "cannot use '%s'; see --help\n", argv[i]);
      return 2;
    }
  }
  for (const tilemeans::DeviceInfo& info : tilemeans::devices()) {
    benchmark::AddCustomContext(to_string(info.device),
                                info.problem.empty() ? info.name : "not used: " + info.problem);
    // The CPU and the first GPU that works.
    if (info.problem.empty() && settings.devices.size() < 2)
      settings.devices.push_back(info.device);
  }

  add_step_benchmarks(settings);
  add_cost_benchmarks(settings);
#ifdef TILEMEANS_BENCH_HAS_CUDA
  add_gpu_benchmarks(settings);
#endif
  Reporter reporter;
  const bool ran = benchmark::RunSpecifiedBenchmarks(&reporter) > 0;
  benchmark::Shutdown();
  return ran && !reporter.failed ? 0 : 1;
}
