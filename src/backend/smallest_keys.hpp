#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>

#include "kernels/common/clusters.hpp"
#include "src/base/team.hpp"

namespace tilemeans::detail {

/// Improves a ranking in host memory with further entries, whatever order threads offer them in.
class SmallestKeys {
 public:
  explicit SmallestKeys(std::span<Ranked> ranking) : heap_(ranking) {
    std::make_heap(heap_.begin(), heap_.end());
    limit_ = heap_.front().key;
  }

  /// No larger key will be kept.
  double limit() const { return limit_.load(std::memory_order_relaxed); }

  void offer(Ranked entry) {
    if (entry.key > limit()) return;
    const std::scoped_lock lock(mutex_);
    if (!(entry < heap_.front())) return;
    std::pop_heap(heap_.begin(), heap_.end());
    heap_.back() = entry;
    std::push_heap(heap_.begin(), heap_.end());
    limit_.store(heap_.front().key, std::memory_order_relaxed);
  }

  /// Ends the offers.
  void sort() { std::sort_heap(heap_.begin(), heap_.end()); }

 private:
  std::span<Ranked> heap_;
  std::atomic<double> limit_;
  std::mutex mutex_;
};

/// Makes each rank's ranking that of all ranks' rows. Each hands what it has kept to the next, and
/// the last one to all: that needs no second room.
inline void merge_rankings(Team& team, std::span<Ranked> ranking) {
  if (team.alone()) return;
  const int rank = team.ranks().rank;
  const int last = team.ranks().count - 1;
  SmallestKeys keys(ranking);
  for (int from = 0; from < last; ++from) {
    std::array<Ranked, 2048> buffer;
    for (std::size_t done = 0; done < ranking.size(); done += buffer.size()) {
      const std::span piece(buffer.data(), std::min(buffer.size(), ranking.size() - done));
      if (rank == from) std::copy_n(&ranking[done], piece.size(), piece.data());
      team.broadcast(piece, from);
      if (rank != from + 1) continue;
      for (const Ranked& entry : piece) keys.offer(entry);
    }
  }
  keys.sort();
  team.broadcast(ranking, last);
}

}  // namespace tilemeans::detail
