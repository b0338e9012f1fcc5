#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include <tilemeans/export.hpp>

namespace tilemeans {

/// Who holds a kind of memory. A figure that cannot be had is absent.
struct MemoryUse {
  std::int64_t fit_bytes = 0;                     ///< Held by this call.
  std::optional<std::int64_t> process_bytes{};    ///< Held by this process, the call included.
  std::optional<std::int64_t> others_bytes{};     ///< Held by the rest of the machine.
  std::optional<std::int64_t> available_bytes{};  ///< Still to be had by this process.
};

struct ResourceSample {
  double seconds = 0;  ///< Since the call began.
  bool paused = false;
  std::optional<double> cpu_cores{};  ///< The process's CPU time per second since the last sample.
  std::optional<int> threads{};
  MemoryUse host{};
  MemoryUse device{};
  std::optional<double> gpu_utilization{};  ///< From 0 to 1, for the whole GPU.
};

/// A monitor's answer.
struct Steering {
  /// A pause lasts until the next `proceed`, and gives back all device memory.
  enum class Action { proceed, pause, cancel };

  Action action = Action::proceed;
  std::int64_t host_memory = 0;    ///< A lower budget from now on; 0 leaves it.
  std::int64_t device_memory = 0;  ///< The same for the GPU.
};

/// Calls `on_sample` before the work begins and then on a timer, from a thread of its own, in every
/// phase. An exception from it ends the work and reaches the caller.
struct Monitor {
  std::function<Steering(const ResourceSample&)> on_sample{};
  std::chrono::milliseconds interval{250};
};

/// A ready `on_sample`. Limits are in bytes of host memory; 0 turns one off.
struct TILEMEANS_API MemoryPolicy {
  /// The call also starts with a budget that leaves this much, so as not to cause its own pause.
  std::int64_t pause_below_available = 0;
  std::int64_t cancel_above_process = 0;

  Steering operator()(const ResourceSample& sample) const;
};

}  // namespace tilemeans
