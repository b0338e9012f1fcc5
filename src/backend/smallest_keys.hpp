#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <mutex>
#include <span>

#include "src/base/team.hpp"

namespace tilemeans::detail {

struct KeyedRow {
  double key;
  std::int64_t row;

  friend bool operator<(const KeyedRow& a, const KeyedRow& b) {
    return a.key < b.key || (a.key == b.key && a.row < b.row);
  }
};

/// Keeps the rows of smallest key (ties: lowest row), whatever order threads offer them in.
class SmallestKeys {
 public:
  explicit SmallestKeys(std::span<KeyedRow> room) : room_(room) {}

  /// No larger key will be kept.
  double limit() const { return limit_.load(std::memory_order_relaxed); }

  void offer(KeyedRow entry) {
    if (entry.key > limit()) return;
    const std::scoped_lock lock(mutex_);
    if (size_ == room_.size()) {
      if (!(entry < room_.front())) return;
      std::pop_heap(room_.begin(), room_.end());
      --size_;
    }
    room_[size_++] = entry;
    std::push_heap(room_.data(), room_.data() + size_);
    if (size_ == room_.size()) limit_.store(room_.front().key, std::memory_order_relaxed);
  }

  /// Ends the selection, which is then that of all ranks' offers.
  std::span<KeyedRow> sorted(Team& team);

 private:
  std::span<KeyedRow> room_;
  std::size_t size_ = 0;
  std::atomic<double> limit_{std::numeric_limits<double>::infinity()};
  std::mutex mutex_;
};

}  // namespace tilemeans::detail
