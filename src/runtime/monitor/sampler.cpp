#include "src/runtime/monitor/sampler.hpp"

#include <algorithm>
#include <ctime>

#include "src/base/system/kernel_text.hpp"
#include "src/base/system/limits.hpp"

namespace tilemeans::detail {
namespace {

std::optional<double> process_cpu_seconds() {
  timespec time{};
  if (::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time) != 0) return std::nullopt;
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

}  // namespace

ResourceSample Sampler::take(const std::string& pci_bus_id) {
  ResourceSample sample;
  sample.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count();
  const std::optional<double> cpu_seconds = process_cpu_seconds();
  if (cpu_seconds && last_cpu_seconds_ && sample.seconds > last_seconds_) {
    sample.cpu_cores = (*cpu_seconds - *last_cpu_seconds_) / (sample.seconds - last_seconds_);
  }
  last_seconds_ = sample.seconds;
  last_cpu_seconds_ = cpu_seconds;

  add_host_figures(sample);
  if (pci_bus_id != pci_bus_id_) {
    pci_bus_id_ = pci_bus_id;
    gpu_.reset();
    if (!pci_bus_id.empty()) gpu_.emplace(sources_.nvml_library, pci_bus_id);
  }
  if (gpu_) gpu_->add_figures(sample);
  return sample;
}

void Sampler::add_host_figures(ResourceSample& sample) const {
  const std::string status = read_kernel_text(sources_.root / "proc/self/status");
  if (const auto threads = keyed_number(status, "Threads:")) {
    sample.threads = static_cast<int>(*threads);
  }
  const auto resident = keyed_number(status, "VmRSS:");
  sample.host.process_bytes = resident;
  sample.host.available_bytes = available_host_memory(sources_.root);

  const std::string meminfo = read_kernel_text(sources_.root / "proc/meminfo");
  const auto total = keyed_number(meminfo, "MemTotal:");
  const auto available = keyed_number(meminfo, "MemAvailable:");
  if (resident && total && available) {
    // Our mapped files are page cache, which the machine counts as available.
    const std::int64_t ours = *resident - keyed_number(status, "RssFile:").value_or(0);
    sample.host.others_bytes = std::max<std::int64_t>(*total - *available - ours, 0);
  }
}

}  // namespace tilemeans::detail
