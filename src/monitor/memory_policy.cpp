#include <tilemeans/monitor.hpp>

namespace tilemeans {

Steering MemoryPolicy::operator()(const ResourceSample& sample) const {
  const MemoryUse& host = sample.host;
  if (cancel_above_process > 0 &&
      host.process_bytes.value_or(host.fit_bytes) > cancel_above_process) {
    return {Steering::Action::cancel};
  }
  if (host.available_bytes && *host.available_bytes < pause_below_available) {
    return {Steering::Action::pause};
  }
  return {};
}

}  // namespace tilemeans
