#include "src/io/collector.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>

#include <tilemeans/error.hpp>

#include "src/io/bytes.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

/// Adding one to an exponent of all ones carries into the sign bit, which needs no branch.
template <class T>
bool all_finite(const T* values, std::int64_t count) {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  constexpr auto exponent = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  constexpr auto one = std::bit_cast<Bits>(std::numeric_limits<T>::min());
  constexpr std::int64_t run = 64;  // A fixed count lets -O2 vectorise.
  Bits carries = 0;
  std::int64_t i = 0;
  for (; i + run <= count; i += run) {
    for (std::int64_t j = 0; j < run; ++j) {
      carries |= (std::bit_cast<Bits>(values[i + j]) & exponent) + one;
    }
  }
  for (; i < count; ++i) carries |= (std::bit_cast<Bits>(values[i]) & exponent) + one;
  return carries >> (8 * sizeof(T) - 1) == 0;
}

bool starts_with_nan(const char* row, DataType type) {
  return type == DataType::float64 ? std::isnan(*reinterpret_cast<const double*>(row))
                                   : std::isnan(*reinterpret_cast<const float*>(row));
}

}  // namespace

std::int64_t RowStores::original_row(std::int64_t row) const {
  std::int64_t low = 0;
  for (std::int64_t high = dropped_rows(); low < high;) {
    const std::int64_t middle = low + (high - low) / 2;
    std::int64_t rows_before = 0;
    dropped.read(middle * 8, 8, &rows_before);
    if (rows_before <= row) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return row + low;
}

std::int64_t RowStores::held_bytes() const {
  return values.held_bytes() + weights.held_bytes() + kept_cells.held_bytes() +
         kept_text.held_bytes() + dropped.held_bytes();
}

void RowStores::move_to_disk(const std::filesystem::path& directory, const std::stop_token& stop) {
  for (RowStore* store : {&values, &weights, &kept_cells, &kept_text, &dropped}) {
    store->move_to_disk(directory, stop);
  }
}

void Collector::spill() {
  const std::int64_t held = stores_.held_bytes();
  stores_.move_to_disk(options_.spill_directory, options_.stop);
  counter_.remove(held);
}

void Collector::limit_memory(std::int64_t bytes) {
  limit_ = bytes;
  if (stores_.held_bytes() > limit_ || limit_ == 0) spill();
}

void Collector::grow(RowStore& store, std::int64_t bytes) {
  const std::int64_t more = bytes - store.size();
  if (stores_.held_bytes() + more > limit_ || !store.resize(bytes)) {
    spill();
    store.resize(bytes);
  }
  if (store.in_memory()) counter_.add(more);
}

void Collector::grow_rows(std::int64_t rows) {
  if (rows <= room_) return;
  if (rows > std::numeric_limits<std::int64_t>::max() / 2 / stores_.bytes_per_row()) {
    throw BadInput("the input claims " + counted(rows, "row") + ", more than any file can hold");
  }
  if (!discard_values_) grow(stores_.values, rows * stores_.row_bytes());
  if (stores_.weighted) grow(stores_.weights, rows * 8);
  grow(stores_.kept_cells, rows * stores_.kept_columns * std::int64_t{sizeof(KeptCell)});
  room_ = rows;
}

void Collector::expect(std::int64_t rows) {
  if (rows > limit_ / stores_.bytes_per_row()) spill();
  grow_rows(rows);
}

void Collector::reject(double value, const std::string& column, const Locate& locate,
                       std::int64_t row) const {
  if (std::isnan(value) && options_.missing == Missing::drop) return;
  const std::string place = locate(row) + ", column " + quote(column) + ": ";
  if (std::isnan(value)) {
    throw BadInput(place +
                   "the value is missing (empty, null or NaN); pass --missing drop to skip such "
                   "rows, or --exclude to leave the column out");
  }
  if (std::isfinite(value)) throw BadInput(place + "a weight cannot be negative");
  throw BadInput(place + "the value is infinite, or too large for " +
                 std::string(to_string(stores_.type)));
}

template <class T>
void Collector::check(Batch& batch, const Locate& locate) {
  const std::int64_t features = stores_.features();
  T* values = reinterpret_cast<T*>(batch.values.data());
  const bool finite = all_finite(values, batch.rows * features);
  if (finite && !stores_.weighted) return;
  for (std::int64_t r = 0; r < batch.rows; ++r, values += features) {
    bool drop = false;
    for (std::int64_t f = 0; !finite && f < features; ++f) {
      if (std::isfinite(values[f])) continue;
      reject(values[f], stores_.columns[f], locate, r);
      drop = true;
    }
    if (stores_.weighted && (!std::isfinite(batch.weights[r]) || batch.weights[r] < 0)) {
      reject(batch.weights[r], options_.weights, locate, r);
      drop = true;
    }
    if (drop) {
      values[0] = std::numeric_limits<T>::quiet_NaN();  // The mark that `finish` looks for.
      ++dropped_;
    }
  }
}

void Collector::put(Batch& batch, const Locate& locate) {
  if (stores_.type == DataType::float64) {
    check<double>(batch, locate);
  } else {
    check<float>(batch, locate);
  }
  const std::int64_t first = file_start_ + batch.first_row;
  std::shared_lock writing(resizing_);
  if (first + batch.rows > room_) {
    writing.unlock();
    {
      const std::scoped_lock lock(resizing_);
      grow_rows(first + batch.rows);
    }
    writing.lock();
  }
  const auto write = [&](RowStore& store, std::int64_t row_bytes, const void* data) {
    store.write(first * row_bytes, batch.rows * row_bytes, data);
  };
  if (!discard_values_) write(stores_.values, stores_.row_bytes(), batch.values.data());
  if (stores_.weighted) write(stores_.weights, 8, batch.weights.data());
  write(stores_.kept_cells, stores_.kept_columns * std::int64_t{sizeof(KeptCell)},
        batch.kept.data());
  delivered_ += batch.rows;
}

std::int64_t Collector::put_text(std::string_view text) {
  const std::scoped_lock lock(resizing_);
  const std::int64_t offset = stores_.kept_text.size();
  grow(stores_.kept_text, offset + std::ssize(text));
  stores_.kept_text.write(offset, std::ssize(text), text.data());
  return offset;
}

void Collector::finish(HostMemory& memory) {
  const std::int64_t total = delivered_;
  stores_.rows = total - dropped_;
  if (dropped_ == 0) return;
  grow(stores_.dropped, dropped_ * 8);

  const std::int64_t row_bytes = stores_.row_bytes();
  const std::int64_t weight_bytes = stores_.weighted ? 8 : 0;
  const std::int64_t step = std::max<std::int64_t>(1, 64 * kib / (row_bytes + 16));
  const HostArray<char> values(memory, step * row_bytes);
  const HostArray<double> weights(memory, step, 0);
  const HostArray<std::int64_t> gaps(memory, step);
  std::int64_t done = 0;
  for (std::int64_t first = 0; first < total; first += step) {
    check_stop(options_.stop);
    const std::int64_t count = std::min(step, total - first);
    stores_.values.read(first * row_bytes, count * row_bytes, values.data());
    stores_.weights.read(first * weight_bytes, count * weight_bytes, weights.data());
    std::int64_t left = 0;
    for (std::int64_t r = 0; r < count; ++r) {
      if (starts_with_nan(&values[r * row_bytes], stores_.type)) {
        gaps[r - left] = done + left;
      } else {
        std::memmove(&values[left * row_bytes], &values[r * row_bytes], row_bytes);
        weights[left++] = weights[r];
      }
    }
    stores_.values.write(done * row_bytes, left * row_bytes, values.data());
    stores_.weights.write(done * weight_bytes, left * weight_bytes, weights.data());
    stores_.dropped.write((first - done) * 8, (count - left) * 8, gaps.data());
    done += left;
  }
  stores_.values.resize(done * row_bytes);
  stores_.weights.resize(done * weight_bytes);
}

void KeptText::add(KeptCell& cell, std::string_view text) {
  if (std::ssize(text_) + std::ssize(text) > held_bytes / 4 || waiting_.size() == 4096) flush();
  if (std::ssize(text) > held_bytes / 4) {
    cell = {collector_.put_text(text), std::ssize(text)};
    return;
  }
  cell = {std::ssize(text_), std::ssize(text)};
  text_ += text;
  waiting_.push_back(&cell);
}

void KeptText::flush() {
  if (waiting_.empty()) return;
  const std::int64_t offset = collector_.put_text(text_);
  for (KeptCell* cell : waiting_) cell->offset += offset;
  text_.clear();
  waiting_.clear();
}

}  // namespace tilemeans::io::detail
