#include <tilemeans/monitor.hpp>

namespace tilemeans {

Steering MemoryPolicy::operator()(const ResourceSample& sample) const {
  const MemoryUse& host = sample.host;
  if (cancel_above_process > 0 &&
      host.process_bytes.value_or(host.fit_bytes) > cancel_above_process) {
    return {Steering::Action::cancel};
  }
  if (pause_below_available <= 0 || !host.available_bytes) return {};
  const std::int64_t spare = *host.available_bytes - pause_below_available;
  if (spare < 0) return {Steering::Action::pause};
  // A call that took all the memory there is would wait for itself for ever.
  const bool is_starting = host.fit_bytes == 0;
  return {.host_memory = is_starting ? spare - spare / 8 : 0};
}

}  // namespace tilemeans
