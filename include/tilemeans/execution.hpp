#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory_resource>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <tilemeans/export.hpp>
#include <tilemeans/input.hpp>
#include <tilemeans/monitor.hpp>

namespace tilemeans {

/// Where to compute. `automatic` takes a GPU if one works, and may finish on the CPU.
struct TILEMEANS_API Device {
  enum class Kind { automatic, cpu, cuda };

  Kind kind = Kind::automatic;
  int ordinal = -1;  ///< -1 is the GPU that holds the rows, or else the current one.

  static constexpr Device cpu() { return {Kind::cpu}; }
  static constexpr Device cuda(int ordinal = -1) { return {Kind::cuda, ordinal}; }

  /// Reads "auto", "cpu", "cuda" or "cuda:N"; throws `InvalidArgument` for anything else.
  static Device parse(std::string_view text);

  friend bool operator==(const Device&, const Device&) = default;
};

TILEMEANS_API std::string to_string(Device device);

/// A stream-ordered source of GPU memory, such as an adapter to RMM's or PyTorch's pool.
class TILEMEANS_API DeviceMemoryResource {
 public:
  virtual ~DeviceMemoryResource() = default;

  /// Returns memory aligned to 256 bytes on the current GPU, or throws.
  virtual void* allocate(std::size_t bytes, Stream stream) = 0;
  virtual void deallocate(void* pointer, std::size_t bytes, Stream stream) noexcept = 0;
};

/// How to compute. Nothing here can change a byte of a result.
struct Execution {
  Device device{};
  int threads = 0;                 ///< 0 follows the CPU affinity and quota.
  std::int64_t device_memory = 0;  ///< Budget in bytes; 0 is what the GPU has free.
  std::int64_t host_memory = 0;    ///< Budget in bytes; 0 is what cgroups and rlimits leave.
  DeviceMemoryResource* device_resource = nullptr;
  std::pmr::memory_resource* host_resource = nullptr;  ///< Calls to it never overlap.
  std::filesystem::path spill_directory{};  ///< Empty is $TMPDIR if on a disk, or /var/tmp.
  std::stop_token stop{};                   ///< A request makes the call throw `Cancelled`.
  Monitor monitor{};
  /// Called on the calling thread about ten times a second; an exception ends the call. Unlike a
  /// `Callback`, it also serves a model's methods, and costs a fit no further pass.
  std::function<void()> heartbeat{};
  /// How a GPU assigns rows: one of the paths that `devices()` lists. Empty leaves it to the
  /// library, which times them in a long job.
  std::string gpu_method{};
  /// GPUs, each as `Device::cuda(N)`, that share the rows by their free memory. They take the place
  /// of `device`, and `device_memory` is for each. Rows that are on a GPU are worked on there
  /// alone.
  std::vector<Device> devices{};
};

/// Sets `device` and `devices` from what `Device::parse` reads, from a list such as "cuda:0,1", or
/// from "cuda:all".
TILEMEANS_API void choose_devices(std::string_view text, Execution& execution);

}  // namespace tilemeans
