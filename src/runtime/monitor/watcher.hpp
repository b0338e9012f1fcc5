#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <tilemeans/execution.hpp>

#include "src/base/host_memory.hpp"
#include "src/runtime/monitor/sampler.hpp"

namespace tilemeans::detail {

/// Runs a call's monitor on a timer and holds its latest answer. With no monitor it starts no
/// thread and only follows the stop token. Every method may be called from any thread.
class Watcher {
 public:
  /// Returns once the monitor has answered its first sample, so that even a short call obeys it.
  Watcher(const Execution& execution, const MemoryCounter& host, const MemoryCounter& device,
          const SampleSources& sources = {});
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  /// Adds this GPU's figures to later samples.
  void watch_gpu(const std::string& pci_bus_id);

  /// Throws `Cancelled` if the stop token or the monitor asked, or else what the monitor threw.
  /// Cheap enough to call for every tile, as are the three below.
  void throw_if_cancelled() const;
  bool pause_requested() const;
  /// The lowest budgets that the monitor has set; 0 if none.
  std::int64_t host_budget() const;
  std::int64_t device_budget() const;

  /// Blocks until the pause ends, then acts as `throw_if_cancelled`.
  void wait_while_paused();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tilemeans::detail
