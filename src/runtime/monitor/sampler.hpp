#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include <tilemeans/monitor.hpp>

#include "src/runtime/monitor/nvml.hpp"

namespace tilemeans::detail {

/// Where figures come from. Tests name mocks.
struct SampleSources {
  std::filesystem::path root = "/";
  std::string nvml_library = "libnvidia-ml.so.1";
};

/// Measures the process and the machine, for one thread.
class Sampler {
 public:
  explicit Sampler(SampleSources sources = {}) : sources_(std::move(sources)) {}

  /// Fills in all but the call's own bytes and `paused`. An empty `pci_bus_id` is no GPU.
  ResourceSample take(const std::string& pci_bus_id);

 private:
  void add_host_figures(ResourceSample& sample) const;

  SampleSources sources_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  double last_seconds_ = 0;
  std::optional<double> last_cpu_seconds_;
  std::string pci_bus_id_;
  std::optional<NvmlGpu> gpu_;
};

}  // namespace tilemeans::detail
