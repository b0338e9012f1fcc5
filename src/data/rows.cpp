#include "src/data/rows.hpp"

#include <bit>
#include <cstring>
#include <string>
#include <utility>

#include <tilemeans/error.hpp>

#include "kernels/common/unit_length.hpp"
#include "src/base/float_modes.hpp"

namespace tilemeans::detail {
namespace {

constexpr std::int64_t rows_ahead = 16;

template <class Stored>
auto widen(Stored value) {
  if constexpr (std::is_same_v<Stored, Float16>) {
    const std::uint32_t sign = std::uint32_t{value.bits & 0x8000U} << 16;
    const std::uint32_t rest = std::uint32_t{value.bits & 0x7fffU} << 13;
    if (rest >= 0x0f800000) return std::bit_cast<float>(sign | rest | 0x7f800000);
    return std::bit_cast<float>(sign | rest) * 0x1p112F;  // Rebiases, subnormals too.
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return std::bit_cast<float>(std::uint32_t{value.bits} << 16);
  } else if constexpr (std::is_same_v<Stored, double>) {
    return value;
  } else {
    return static_cast<float>(value);
  }
}

template <class Stored, class Row>
void convert_to(const AnyView& view, std::int64_t first, std::int64_t count, Scaling scaling,
                void* out) {
  const std::int64_t features = view.features;
  for (std::int64_t i = 0; i < count; ++i) {
    const Stored* from = static_cast<const Stored*>(view.data) + (first + i) * view.row_stride;
    Row* to = static_cast<Row*>(out) + i * features;
    // The hardware does not foresee the jump to the next row of a few columns among many.
    if (i + rows_ahead < count) __builtin_prefetch(from + rows_ahead * view.row_stride);
    if (std::is_same_v<Stored, Row> && view.feature_stride == 1) {
      std::memmove(to, from, features * sizeof(Row));
    } else {
      for (std::int64_t f = 0; f < features; ++f) to[f] = widen(from[f * view.feature_stride]);
    }
    if (scaling.to_unit_length) scale_to_unit_length<Row>(to, features);
    if (!scaling.standardizes()) continue;
    for (std::int64_t f = 0; f < features; ++f) {
      to[f] = standardized<Row>(to[f], scaling.means[f], scaling.scales[f]);
    }
  }
}

template <class Stored>
void convert_as(const AnyView& view, std::int64_t first, std::int64_t count, Scaling scaling,
                void* out) {
  if (scaling.in_float64) return convert_to<Stored, double>(view, first, count, scaling, out);
  convert_to<Stored, decltype(widen(Stored{}))>(view, first, count, scaling, out);
}

/// Writes rows of a host view in the compute type. `out` may be the view's own plain data.
void convert(const AnyView& view, std::int64_t first, std::int64_t count, Scaling scaling,
             void* out) {
  switch (view.type) {
    case DataType::float32: return convert_as<float>(view, first, count, scaling, out);
    case DataType::float64: return convert_as<double>(view, first, count, scaling, out);
    case DataType::float16: return convert_as<Float16>(view, first, count, scaling, out);
    case DataType::bfloat16: return convert_as<BFloat16>(view, first, count, scaling, out);
    case DataType::int8: return convert_as<std::int8_t>(view, first, count, scaling, out);
    case DataType::uint8: return convert_as<std::uint8_t>(view, first, count, scaling, out);
  }
}

std::int64_t aligned(std::int64_t bytes) { return round_up<std::int64_t>(bytes, 8); }

const std::byte* address_of(const AnyView& view, std::int64_t row, std::int64_t feature) {
  return static_cast<const std::byte*>(view.data) +
         (row * view.row_stride + feature * view.feature_stride) * size_of(view.type);
}

/// The hardware foresees the rest of a long row, but not the jump to its start.
void prefetch(const Rows& rows, std::int64_t row) {
  if (rows.view() == nullptr || rows.on_device() || rows.view()->feature_stride != 1) return;
  const AnyView& view = *rows.view();
  const std::byte* const start = address_of(view, row, 0);
  for (std::int64_t at = 0; at < std::min<std::int64_t>(view.features * size_of(view.type), 512);
       at += 64)
    __builtin_prefetch(start + at);
}

}  // namespace

AnyView rows_of(const AnyView& view, std::int64_t first, std::int64_t count) {
  AnyView part = view;
  part.data = address_of(view, first, 0);
  part.rows = count;
  return part;
}

AnyView columns_of(const AnyView& view, std::int64_t first, std::int64_t count) {
  AnyView part = view;
  part.data = address_of(view, 0, first);
  part.features = count;
  return part;
}

void pack_rows(const AnyView& view, std::byte* rows, std::int64_t row_stride) {
  const std::int64_t size = size_of(view.type);
  const std::int64_t run = view.feature_stride == 1 ? view.features : 1;
  for (std::int64_t row = 0; row < view.rows; ++row) {
    for (std::int64_t feature = 0; feature < view.features; feature += run) {
      const std::int64_t index = row * view.row_stride + feature * view.feature_stride;
      std::memcpy(rows + (row * row_stride + feature) * size,
                  static_cast<const std::byte*>(view.data) + index * size, run * size);
    }
  }
}

void check_shape(std::int64_t rows, std::int64_t features) {
  if (rows < 0 || rows > most_rows) {
    throw InvalidArgument("the input has " + std::to_string(rows) + " rows; the limit is 2^40");
  }
  if (features < 1 || features > most_features) {
    throw InvalidArgument("the input has " + std::to_string(features) +
                          " features; it needs 1 to " + std::to_string(most_features));
  }
}

Rows::Rows(const Input& input, DeviceRowReader device_reader)
    : view_(InputAccess::view(input)),
      source_(InputAccess::source(input)),
      weights_(InputAccess::weights(input)),
      device_reader_(std::move(device_reader)),
      count_(input.rows()),
      features_(input.features()),
      stored_type_(input.data_type()),
      reads_weights_(source_ != nullptr && weights_.empty() && source_->has_weights()) {
  check_shape(count_, features_);
  if (input.is_sparse()) {
    sparse_.emplace(view_, InputAccess::sparse(input));
  } else if (source_ == nullptr && view_.data == nullptr && count_ > 0) {
    throw InvalidArgument("the input has " + std::to_string(count_) + " rows but a null pointer");
  }
  if (!weights_.empty() && std::ssize(weights_) != count_) {
    throw InvalidArgument("there are " + std::to_string(weights_.size()) + " weights for " +
                          std::to_string(count_) + " rows");
  }
  if (on_device() && !device_reader_) throw InvalidArgument("this input must be in host memory");
}

Rows::Rows(const Rows& from, const Pick& pick, std::byte* window)
    : count_(pick.count),
      first_(pick.first),
      total_(pick.total),
      features_(from.features_),
      stored_type_(from.type()),
      reads_weights_(from.weighted()),
      whole_(&from.whole()),
      pick_(pick),
      window_(window) {
  const Pick* const earlier = from.pick();
  if (earlier == nullptr) return;
  pick_.row = [earlier, row = pick.row](std::int64_t index) { return earlier->row(row(index)); };
  pick_.least_weight = std::max(pick.least_weight, earlier->least_weight);
  if (!pick_.formula || !earlier->formula) {
    pick_.formula.reset();
    return;
  }
  pick_.formula->outer = earlier->formula->inner;
  pick_.formula->first_row = earlier->formula->first_row;
}

Rows::Rows(const Rows& from, std::int64_t first, std::int64_t count)
    : view_(from.view() != nullptr ? rows_of(from.view_, first, count) : from.view_),
      sparse_(from.sparse_),
      source_(from.source_),
      weights_(from.weights_),
      count_(count),
      first_(from.first_ + first),
      total_(from.total_),
      features_(from.features_),
      stored_type_(from.stored_type_),
      reads_weights_(from.reads_weights_),
      scaling_(from.scaling_),
      whole_(from.whole_),
      sliced_(&from),
      slice_start_(first) {}

std::int64_t Rows::window_rows() const {
  return std::max<std::int64_t>(1, (64 << 10) / std::max(scratch_bytes_per_row(), row_bytes()));
}

std::int64_t Rows::window_bytes() const {
  return in_host_memory() ? 0 : window_rows() * scratch_bytes_per_row();
}

bool Rows::packed_view() const {
  return view() != nullptr && (view_.feature_stride == 1 || features_ == 1) &&
         (view_.row_stride == features_ || count_ <= 1);
}

bool Rows::plain_view() const {
  return packed_view() && stored_type_ == type() && !scaling_.active();
}

bool Rows::in_place() const { return plain_view() && !on_device(); }

bool Rows::needs_staging() const {
  if (source_ == nullptr && !on_device()) return false;
  return stored_type_ != type() || (source_ != nullptr && source_->column_major());
}

std::int64_t Rows::scratch_bytes_per_row() const {
  if (in_place()) return 0;
  const std::int64_t entries = sparse_size().value_or(SparseSize{}).longest_row;
  return std::max(aligned(row_bytes()), entries * std::int64_t{sizeof(SparseEntry)}) +
         (needs_staging() ? aligned(features_ * size_of(stored_type_)) : 0) +
         (reads_weights_ ? 8 : 0);
}

RowBlock Rows::read(std::int64_t first, std::int64_t count, std::byte* scratch) const {
  if (sliced_ != nullptr) return sliced_->read(slice_start_ + first, count, scratch).from(first);
  RowBlock block{.first = first, .count = count};
  block.weights = read_weights(first, count, reinterpret_cast<double*>(scratch));
  if (in_place()) {
    block.values = static_cast<const std::byte*>(view_.data) + first * row_bytes();
    return block;
  }
  std::byte* const values = scratch + (reads_weights_ ? 8 * count : 0);
  block.values = values;
  if (whole_ != nullptr) {
    gather(first, count, values);
    return block;
  }
  if (sparse_) {
    sparse_->expand(first, count, type(), values);
    if (scaling_.active())
      convert({values, type(), count, features_, features_, 1}, 0, count, scaling_, values);
    return block;
  }
  if (source_ == nullptr && !on_device()) {
    convert(view_, first, count, scaling_, values);
    return block;
  }

  std::byte* const staging = needs_staging() ? values + count * aligned(row_bytes()) : values;
  const AnyView staged = stage(first, count, staging);
  if (staging != values || scaling_.active()) convert(staged, 0, count, scaling_, values);
  return block;
}

RowBlock Rows::read_stored(std::int64_t first, std::int64_t count, std::byte* scratch) const {
  if (sliced_ != nullptr)
    return sliced_->read_stored(slice_start_ + first, count, scratch).from(first);
  if (source_ == nullptr) {
    pack_rows(rows_of(view_, first, count), scratch, features_);
  } else if (source_->column_major()) {
    pack_rows(stage(first, count, scratch + count * aligned(row_bytes())), scratch, features_);
  } else {
    stage(first, count, scratch);
  }
  return {.values = scratch, .first = first, .count = count};
}

SparseRow Rows::read_sparse(std::int64_t row, SparseEntry* scratch) const {
  if (sliced_ != nullptr) return sliced_->read_sparse(slice_start_ + row, scratch);
  if (whole_ != nullptr) return whole_->read_sparse(pick_.row(row), scratch);
  const std::span entries = sparse_->read(row, scratch);
  return scaling_.to_unit_length ? scale_to_unit_length(entries, features_, type()) : entries;
}

/// Brings rows of a source or a GPU to host memory, as they are stored.
AnyView Rows::stage(std::int64_t first, std::int64_t count, std::byte* staging) const {
  const std::scoped_lock lock(reading_);
  const DefaultFloatModes restored_after_the_callers_code;
  if (source_ == nullptr) {
    device_reader_(view_, first, count, staging);
  } else {
    source_->read(first, count, staging);
    if (source_->column_major()) return {staging, stored_type_, count, features_, 1, count};
  }
  return {staging, stored_type_, count, features_, features_, 1};
}

void Rows::gather(std::int64_t first, std::int64_t count, std::byte* out) const {
  const Rows& from = *whole_;
  const bool uses_window = from.window_bytes() > 0;
  std::unique_lock lock(reading_, std::defer_lock);
  if (uses_window) lock.lock();
  const std::int64_t bytes = row_bytes();
  const std::int64_t window = from.window_rows();
  // A read from a file or a GPU has a fixed cost, which is worth reading over a short gap.
  const std::int64_t longest_step = from.on_device() ? window : 1 + 4096 / bytes;
  std::array<std::int64_t, 256> picked;
  for (std::int64_t done = 0; done < count; done += std::ssize(picked)) {
    const std::int64_t size = std::min(std::ssize(picked), count - done);
    for (std::int64_t i = 0; i < size; ++i) picked[i] = pick_.row(first + done + i);
    for (std::int64_t next = 0; next < size;) {
      if (next + rows_ahead < size) prefetch(from, picked[next + rows_ahead]);
      const std::int64_t start = picked[next];
      std::int64_t end = next + 1;
      while (uses_window && end < size && picked[end] - start < window &&
             picked[end] - picked[end - 1] <= longest_step) {
        ++end;
      }
      const RowBlock block =
          from.read(start, picked[end - 1] + 1 - start, uses_window ? window_ : out);
      for (; next < end; ++next, out += bytes) {
        if (block.values != out) std::memcpy(out, block.row(picked[next] - start, bytes), bytes);
      }
    }
  }
}

const double* Rows::read_weights(std::int64_t first, std::int64_t count, double* scratch) const {
  if (sliced_ != nullptr) return sliced_->read_weights(slice_start_ + first, count, scratch);
  if (!reads_weights_) return weights_.empty() ? nullptr : weights_.data() + first;
  if (whole_ != nullptr) {
    for (std::int64_t i = 0; i < count; ++i) {
      scratch[i] =
          std::max(*whole_->read_weights(pick_.row(first + i), 1, &scratch[i]), pick_.least_weight);
    }
    return scratch;
  }
  const std::scoped_lock lock(reading_);
  source_->read_weights(first, {scratch, static_cast<std::size_t>(count)});
  return scratch;
}

void Rows::copy_row(std::int64_t row, std::byte* scratch, double* out) const {
  const RowBlock block = read(row, 1, scratch);
  with_compute_type(type(), [&]<class Row>(Row) {
    std::copy_n(static_cast<const Row*>(block.values), features_, out);
  });
}

}  // namespace tilemeans::detail
