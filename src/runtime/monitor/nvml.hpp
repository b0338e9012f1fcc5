#pragma once

#include <string>

#include <tilemeans/monitor.hpp>

namespace tilemeans::detail {

/// One GPU as NVIDIA's management library sees it. That comes with the driver, so it is loaded at
/// run time; whatever it lacks or refuses, as it does under MIG and WSL, is left out of a sample.
class NvmlGpu {
 public:
  NvmlGpu(const std::string& library, const std::string& pci_bus_id);
  NvmlGpu(const NvmlGpu&) = delete;
  NvmlGpu& operator=(const NvmlGpu&) = delete;
  ~NvmlGpu();

  void add_figures(ResourceSample& sample) const;

 private:
  template <class... Arguments>
  int call(const char* function, Arguments... arguments) const;
  std::optional<std::int64_t> bytes_of_this_process() const;

  void* library_;
  bool initialized_ = false;
  void* device_ = nullptr;
};

}  // namespace tilemeans::detail
