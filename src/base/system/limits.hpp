#pragma once

#include <cstdint>
#include <filesystem>

namespace tilemeans::detail {

// `root` stands in for "/" when /proc and /sys are read, so that tests can supply a mock tree.

/// The host memory that this process can still take, under the tightest of the machine's available
/// memory, every cgroup above it (v1 or v2) and its rlimits.
std::int64_t available_host_memory(const std::filesystem::path& root = "/");

/// The threads worth running, under the CPU affinity and every cgroup's quota. At least 1.
int usable_threads(const std::filesystem::path& root = "/");

}  // namespace tilemeans::detail
