// Built by tests/fuzz/run.sh, which defines TARGET.

#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "tests/fuzz/targets.hpp"

#ifndef TARGET
#define TARGET sniffer
#endif

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* corpus = std::getenv("FUZZ_CORPUS");  // NOLINT(concurrency-mt-unsafe)
  if (corpus == nullptr) return 0;
  int count = 0;
  for (const std::string& seed : tilemeans::fuzz::TARGET().seeds) {
    std::ofstream(std::string(corpus) + "/seed" + std::to_string(count++), std::ios::binary)
        << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto run = tilemeans::fuzz::TARGET().run;
  run({reinterpret_cast<const char*>(data), size});
  return 0;
}
