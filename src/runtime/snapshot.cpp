#include "src/runtime/snapshot.hpp"

#include <algorithm>

namespace tilemeans::detail {
namespace {

/// Over a slow bus, and then within the host.
double seconds_to_copy(std::int64_t bytes) { return 1e-4 + static_cast<double>(bytes) / 3e9; }

constexpr double share_of_time = 1.0 / 64;

}  // namespace

void Snapshot::upload(DeviceArrays& device) {
  saved_position_.assign(position_.begin(), position_.end());
  coming_position_.clear();
  started_at_ = device.seconds();
  device.copy(device.data(), arrays_.data(), arrays_.size());
}

void Snapshot::follow(DeviceArrays& device) {
  if (!coming_position_.empty() && device.has_downloaded()) finish_download(device);
  const double since = device.seconds() - started_at_;
  if (coming_position_.empty() && !is_current() &&
      since * share_of_time >= seconds_to_copy(arrays_.size())) {
    start_download(device);
  }
}

bool Snapshot::catch_up(DeviceArrays& device) {
  if (is_current()) return false;
  if (!std::ranges::equal(coming_position_, position_)) start_download(device);
  finish_download(device);
  return true;
}

void Snapshot::rewind() { std::ranges::copy(saved_position_, position_.begin()); }

bool Snapshot::is_current() const { return std::ranges::equal(saved_position_, position_); }

void Snapshot::start_download(DeviceArrays& device) {
  coming_position_.clear();
  device.start_download();
  coming_position_.assign(position_.begin(), position_.end());
  started_at_ = device.seconds();
}

void Snapshot::finish_download(DeviceArrays& device) {
  std::ranges::copy(device.downloaded(), arrays_.begin());
  saved_position_.swap(coming_position_);
  coming_position_.clear();
}

}  // namespace tilemeans::detail
