#include <tilemeans/devices.hpp>

#include <unistd.h>

#include <algorithm>
#include <string>

#include <tilemeans/error.hpp>

#include "kernels/cpu/row_kernels.hpp"
#include "src/backend/cuda/gpu.hpp"
#include "src/base/system/limits.hpp"
#include "src/base/system/spill_file.hpp"

namespace tilemeans {

std::vector<DeviceInfo> devices() {
  const int threads = detail::usable_threads();
  std::vector<DeviceInfo> all = detail::describe_gpus();
  all.insert(all.begin(),
             {.device = Device::cpu(),
              .name = std::to_string(threads) + (threads == 1 ? " thread, " : " threads, ") +
                      detail::simd_target_name(),
              .total_bytes = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE),
              .free_bytes = detail::available_host_memory()});
  return all;
}

void choose_devices(std::string_view text, Execution& execution) {
  constexpr std::string_view prefix = "cuda:";
  std::vector<Device> listed;
  try {
    if (text == "cuda:all") {
      for (int ordinal = 0; ordinal < detail::gpu_count(); ++ordinal)
        listed.push_back(Device::cuda(ordinal));
    } else if (text.starts_with(prefix) && text.find(',') != std::string_view::npos) {
      for (std::size_t start = prefix.size(), end = 0; start <= text.size(); start = end + 1) {
        end = std::min(text.find(',', start), text.size());
        listed.push_back(Device::parse("cuda:" + std::string(text.substr(start, end - start))));
      }
    }
    execution.device = listed.empty() && text != "cuda:all" ? Device::parse(text) : Device::cuda();
  } catch (const InvalidArgument&) {
    throw InvalidArgument("unknown device '" + std::string(text) +
                          "': use auto, cpu, cuda, cuda:N, a list such as cuda:0,1, or cuda:all");
  }
  execution.devices = std::move(listed);
}

std::int64_t available_host_bytes() { return detail::available_host_memory(); }

bool spills_to_memory(const std::filesystem::path& spill_directory) {
  return detail::spills_to_memory(spill_directory);
}

const char* version() noexcept { return TILEMEANS_VERSION; }

}  // namespace tilemeans
