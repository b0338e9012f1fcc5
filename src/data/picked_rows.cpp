#include "src/data/picked_rows.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace tilemeans::detail {
namespace {

constexpr std::int64_t rows_ahead = 8;

/// The hardware foresees the rest of a long row, but not the jump to its start.
void prefetch(const Rows& rows, std::int64_t row) {
  if (!rows.in_place()) return;
  const auto* start = static_cast<const std::byte*>(rows.view()->data) + row * rows.row_bytes();
  for (std::int64_t at = 0; at < std::min<std::int64_t>(rows.row_bytes(), 512); at += 64)
    __builtin_prefetch(start + at);
}

}  // namespace

std::int64_t Pick::count_below(std::int64_t limit) const {
  std::int64_t low = 0;
  for (std::int64_t high = count; low < high;) {
    const std::int64_t middle = low + (high - low) / 2;
    if (row(middle) < limit) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

Pick stratified_sample(std::int64_t rows, std::int64_t count, RandomStream random) {
  return {count, [=](std::int64_t index) {
            const auto start = [=](std::int64_t stretch) {
              return static_cast<std::int64_t>(Uint128(stretch) * rows / count);
            };
            const std::int64_t first = start(index);
            return first + random.below(start(index + 1) - first, index);
          }};
}

Pick dealt_batch(std::int64_t rows, std::int64_t batches, std::int64_t batch,
                 std::int64_t run_length, RandomStream random) {
  Pick pick{round_up(rows, batches * run_length) / batches, [=](std::int64_t index) {
              const std::int64_t stretch = index / run_length;
              const std::int64_t run = (batch + random.below(batches, stretch)) % batches;
              return (stretch * batches + run) * run_length + index % run_length;
            }};
  pick.count = pick.count_below(rows);
  return pick;
}

std::int64_t PickedRows::window_rows(const Rows& from) {
  return std::max<std::int64_t>(
      1, (64 << 10) / std::max(from.scratch_bytes_per_row(), from.row_bytes()));
}

void PickedRows::read(std::int64_t first_row, std::int64_t count, void* values) {
  const std::int64_t row_bytes = from_.row_bytes();
  const std::int64_t window = window_rows(from_);
  // A read from a file or a GPU has a fixed cost, which is worth reading over a short gap.
  const std::int64_t longest_step = from_.on_device()         ? window
                                    : from_.view() == nullptr ? 1 + 4096 / row_bytes
                                                              : 1;
  auto* out = static_cast<std::byte*>(values);
  std::array<std::int64_t, 256> picked;
  for (std::int64_t done = 0; done < count; done += std::ssize(picked)) {
    const std::int64_t size = std::min(std::ssize(picked), count - done);
    for (std::int64_t i = 0; i < size; ++i) picked[i] = pick_.row(first_row + done + i);
    for (std::int64_t next = 0; next < size;) {
      if (next + rows_ahead < size) prefetch(from_, picked[next + rows_ahead]);
      const std::int64_t first = picked[next];
      std::int64_t end = next + 1;
      while (end < size && picked[end] - first < window &&
             picked[end] - picked[end - 1] <= longest_step) {
        ++end;
      }
      const RowBlock block = from_.read(first, picked[end - 1] + 1 - first, scratch_);
      for (; next < end; ++next, out += row_bytes)
        std::memcpy(out, block.row(picked[next] - first, row_bytes), row_bytes);
    }
  }
}

void PickedRows::read_weights(std::int64_t first_row, std::span<double> weights) {
  for (double& weight : weights) weight = *from_.read_weights(pick_.row(first_row++), 1, &weight);
}

}  // namespace tilemeans::detail
