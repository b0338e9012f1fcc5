#include "src/io/collector.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>

#include <tilemeans/error.hpp>

#include "src/io/bytes.hpp"
#include "src/io/csv/cells.hpp"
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

bool is_finite_row(const char* row, const RowStores& stores) {
  return stores.type == DataType::float64
             ? all_finite(reinterpret_cast<const double*>(row), stores.features())
             : all_finite(reinterpret_cast<const float*>(row), stores.features());
}

template <class T>
bool is_zero(const T* values, std::int64_t count) {
  return std::all_of(values, values + count, [](T value) { return value == 0; });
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
  return values.held_bytes() + indices.held_bytes() + row_starts.held_bytes() +
         weights.held_bytes() + kept_cells.held_bytes() + kept_text.held_bytes() +
         dropped.held_bytes();
}

void RowStores::move_to_disk(const std::filesystem::path& directory, const std::stop_token& stop) {
  for (RowStore* store :
       {&values, &indices, &row_starts, &weights, &kept_cells, &kept_text, &dropped}) {
    store->move_to_disk(directory, stop);
  }
}

void RowStores::map_sparse_rows() {
  for (RowStore* store : {&values, &indices, &row_starts, &weights}) {
    // Mapping clears the last byte.
    if (sparse && store->size() > 0 && store->data() == nullptr) store->map(store->size() + 1);
  }
}

Collector::Collector(RowStores& stores, const ReadOptions& options, MemoryCounter& counter)
    : stores_(stores),
      options_(options),
      counter_(counter),
      needs_direction_((options.model ? options.model->metric() : options.metric) ==
                       Metric::cosine) {
  for (const std::string& marker : options.missing_values) {
    if (const auto number = parse_number(marker)) markers_.push_back(*number);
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

void Collector::refuse_rounding(const std::string& place, std::int64_t feature) const {
  if (options_.data_type) return;
  throw BadInput(place + ", column " + quote(stores_.columns[feature]) + ": " +
                 std::string(rounded_integer_problem));
}

template <class T>
std::string Collector::problem_of(const T* row, double weight) const {
  const std::int64_t features = stores_.features();
  const std::int64_t f =
      std::find_if_not(row, row + features, [](T x) { return std::isfinite(x); }) - row;
  const std::string way_out = "; pass --missing drop to skip such rows";
  if (f == features && std::isfinite(weight) && weight >= 0) {
    return " is all zeros, so it has no direction for the cosine metric" + way_out;
  }
  const double value = f < features ? row[f] : weight;
  const std::string column =
      ", column " + quote(f < features ? stores_.columns[f] : options_.weights);
  if (std::isnan(value)) {
    return column + ": the value is missing (empty, null, NaN or a marker)" + way_out +
           ", or --exclude to leave the column out";
  }
  if (std::isfinite(value)) return column + ": a weight cannot be negative" + way_out;
  return column + ": the value is infinite, or too large for " +
         std::string(to_string(stores_.type)) + way_out;
}

template <class T>
void Collector::check(Batch& batch, const Locate& locate, const Excuse& excuse) {
  constexpr T gap = std::numeric_limits<T>::quiet_NaN();
  const std::int64_t features = stores_.features();
  T* values = reinterpret_cast<T*>(batch.values.data());
  double* const weights = batch.weights.data();
  for (const double marker : markers_) {
    std::replace(values, values + batch.rows * features, static_cast<T>(marker), gap);
    if (stores_.weighted) std::replace(weights, weights + batch.rows, marker, double{gap});
  }
  const bool finite = all_finite(values, batch.rows * features);
  if (finite && !stores_.weighted && !needs_direction_) return;
  for (std::int64_t r = 0; r < batch.rows; ++r, values += features) {
    const double weight = stores_.weighted ? weights[r] : 1;
    const bool whole = finite || all_finite(values, features);
    if (whole && std::isfinite(weight) && weight >= 0 &&
        !(needs_direction_ && is_zero(values, features))) {
      continue;
    }
    if (options_.missing == Missing::error) {
      const std::string problem = locate(r) + problem_of(values, weight);
      if (!excuse || !excuse(r, problem)) throw BadInput(problem);
    }
    if (whole) values[0] = gap;
    drops_ = true;
  }
}

void Collector::put(Batch& batch, const Locate& locate, const Excuse& excuse) {
  if (stores_.type == DataType::float64) {
    check<double>(batch, locate, excuse);
  } else {
    check<float>(batch, locate, excuse);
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

void Collector::read_back(Batch& batch) const {
  stores_.values.read((file_start_ + batch.first_row) * stores_.row_bytes(),
                      batch.rows * stores_.row_bytes(), batch.values.data());
}

void Collector::drop(std::int64_t row) {
  constexpr std::uint64_t gap = ~std::uint64_t{0};  // A NaN of either width.
  stores_.values.write((file_start_ + row) * stores_.row_bytes(), stores_.value_bytes(), &gap);
  drops_ = true;
}

void Collector::finish(HostMemory& memory) {
  const std::int64_t total = delivered_;
  stores_.rows = total;
  if (!drops_ && total == room_) return;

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
      if (!is_finite_row(&values[r * row_bytes], stores_)) {
        gaps[r - left] = done + left;
      } else {
        std::memmove(&values[left * row_bytes], &values[r * row_bytes], row_bytes);
        weights[left++] = weights[r];
      }
    }
    stores_.values.write(done * row_bytes, left * row_bytes, values.data());
    stores_.weights.write(done * weight_bytes, left * weight_bytes, weights.data());
    if (left < count) grow(stores_.dropped, (first + count - done - left) * 8);
    stores_.dropped.write((first - done) * 8, (count - left) * 8, gaps.data());
    done += left;
  }
  stores_.rows = done;
  stores_.kept_cells.resize(total * stores_.kept_columns * std::int64_t{sizeof(KeptCell)});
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
