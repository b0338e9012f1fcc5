#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "src/backend/arrays.hpp"
#include "src/base/host_memory.hpp"

namespace tilemeans::detail {

/// The host's copy of a fit's state, from which the fit can go on whatever becomes of its GPU.
/// While the arrays are on the host, it is the state itself.
///
/// The state has two parts: arrays, and a *position* of plain numbers that says how far the fit has
/// come. The arrays may change only together with the position, or where it says they mean nothing.
class Snapshot {
 public:
  Snapshot(HostMemory& memory, std::int64_t array_bytes) : arrays_(memory, array_bytes) {}

  std::byte* arrays() const { return arrays_.data(); }
  void track(std::span<std::byte> position) { position_ = position; }

  /// Starts a device off from the present state.
  void upload(DeviceArrays& device);

  // The next two need a device whose arrays match the position.

  /// Keeps up with the device by copies that nobody waits for, so rarely that they take under 2% of
  /// its time.
  void follow(DeviceArrays& device);
  /// Catches up at once. False if the fit had not moved on.
  bool catch_up(DeviceArrays& device);

  /// Takes the position back to that of the snapshot.
  void rewind();

 private:
  bool is_current() const;
  void start_download(DeviceArrays& device);
  void finish_download(DeviceArrays& device);

  HostArray<std::byte> arrays_;
  std::span<std::byte> position_;
  std::vector<std::byte> saved_position_;
  std::vector<std::byte> coming_position_;  ///< Of a download under way; empty if there is none.
  double started_at_ = 0;
};

}  // namespace tilemeans::detail
