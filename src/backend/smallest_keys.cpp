#include "src/backend/smallest_keys.hpp"

#include <array>

namespace tilemeans::detail {

// Each rank hands what it has kept to the next, and the last one to all: that needs no second room.
std::span<KeyedRow> SmallestKeys::sorted(Team& team) {
  const int rank = team.ranks().rank;
  const int last = team.ranks().count - 1;
  const auto size_on = [&](int other) {
    return static_cast<std::size_t>(team.sum(rank == other ? static_cast<std::int64_t>(size_) : 0));
  };
  for (int from = 0; from < last; ++from) {
    std::array<KeyedRow, 4096> buffer;
    const std::size_t size = size_on(from);
    for (std::size_t done = 0; done < size; done += buffer.size()) {
      const std::span piece(buffer.data(), std::min(buffer.size(), size - done));
      if (rank == from) std::copy_n(room_.data() + done, piece.size(), piece.data());
      team.broadcast(piece, from);
      if (rank != from + 1) continue;
      for (const KeyedRow& entry : piece) offer(entry);
    }
  }
  size_ = size_on(last);
  team.broadcast(room_.first(size_), last);
  std::sort_heap(room_.data(), room_.data() + size_);
  return room_.first(size_);
}

}  // namespace tilemeans::detail
