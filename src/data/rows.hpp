#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>

#include <tilemeans/input.hpp>

#include "kernels/common/row_formulas.hpp"
#include "src/data/sparse_rows.hpp"

namespace tilemeans::detail {

struct InputAccess {
  static const AnyView& view(const Input& input) { return input.view_; }
  static const SparseIndices& sparse(const Input& input) { return input.sparse_; }
  static RowSource* source(const Input& input) { return input.source_; }
  static std::span<const double> weights(const Input& input) { return input.weights_; }
  static Input from_view(const AnyView& view, std::span<const double> weights = {}) {
    Input input(MatrixView<float>{}, weights);
    input.view_ = view;
    return input;
  }
};

inline constexpr std::int64_t most_rows = std::int64_t{1} << 40;
inline constexpr std::int64_t most_features = std::int64_t{1} << 22;

/// Throws `InvalidArgument` for a shape outside the limits.
void check_shape(std::int64_t rows, std::int64_t features);

/// float64 for float64, and float32 for all else.
constexpr DataType compute_type(DataType stored) {
  return stored == DataType::float64 ? DataType::float64 : DataType::float32;
}

/// Whether a value takes less room than in its compute type.
constexpr bool is_narrow(DataType stored) { return stored != compute_type(stored); }

/// The rows of `view` from `first` on, or its columns.
AnyView rows_of(const AnyView& view, std::int64_t first, std::int64_t count);
AnyView columns_of(const AnyView& view, std::int64_t first, std::int64_t count);

/// Copies a host view into rows that are `row_stride` values apart.
void pack_rows(const AnyView& view, std::byte* rows, std::int64_t row_stride);

/// Calls visit(float{}) or visit(double{}).
template <class Visit>
decltype(auto) with_compute_type(DataType type, Visit&& visit) {
  if (type == DataType::float64) return visit(double{});
  return visit(float{});
}

/// What takes rows to the space that is clustered: at most one of these two.
struct Scaling {
  std::span<const double> means{};  ///< With `scales`, for `standardized`; or else empty.
  std::span<const double> scales{};
  bool to_unit_length = false;
  bool in_float64 = false;  ///< Whether narrower rows are widened first.

  bool standardizes() const { return !means.empty(); }
  bool active() const { return standardizes() || to_unit_length; }
};

/// Consecutive rows in host memory: row-major, unpadded, in the compute type, scaled.
struct RowBlock {
  const void* values = nullptr;
  const double* weights = nullptr;  ///< Null if every row weighs 1.
  std::int64_t first = 0;
  std::int64_t count = 0;

  /// The same rows, numbered otherwise.
  RowBlock from(std::int64_t number) const { return {values, weights, number, count}; }
  const void* row(std::int64_t index, std::int64_t row_bytes) const {
    return static_cast<const std::byte*>(values) + index * row_bytes;
  }
  double weight(std::int64_t index) const { return weights != nullptr ? weights[index] : 1; }
  const double* weight_pointer(std::int64_t index) const {
    return weights != nullptr ? weights + index : nullptr;
  }
};

/// Copies rows of a device view to host memory: row-major, unpadded, in the stored type.
using DeviceRowReader =
    std::function<void(const AnyView& view, std::int64_t first, std::int64_t count, void* out)>;

/// Some of a rank's rows, as a list of their indices: `row(i)` never falls as i rises.
struct Pick {
  std::int64_t count = 0;
  std::function<std::int64_t(std::int64_t)> row{};
  std::int64_t first = 0;  ///< Where they stand among those that all ranks picked.
  std::int64_t total = count;
  std::optional<PickFormula> formula{};  ///< The same list, if a GPU can work it out.
  double least_weight = 0;               ///< A lighter row stands for this much.
};

/// Any `Input`, or a pick of one, presented as `RowBlock`s. Threads may read at the same time.
class Rows {
 public:
  /// Checks the input's shape, pointers and indices; the values are checked by `scan_rows`.
  explicit Rows(const Input& input, DeviceRowReader device_reader = {});

  /// `window` has `from.window_bytes()`, and serves all picks of one input.
  Rows(const Rows& from, const Pick& pick, std::byte* window);

  /// Consecutive rows of `from`, which does the reading. They are of the same kind as it is.
  Rows(const Rows& from, std::int64_t first, std::int64_t count);

  /// The input that these rows were picked from, or else they themselves.
  const Rows& whole() const { return whole_ != nullptr ? *whole_ : *this; }
  /// Of `whole()`; null if that is these rows.
  const Pick* pick() const { return whole_ != nullptr ? &pick_ : nullptr; }
  /// Picks of rows that are not in host memory are read through a window of this many.
  std::int64_t window_rows() const;
  std::int64_t window_bytes() const;

  std::int64_t count() const { return count_; }
  /// Where these rows stand among those of all ranks. Every other index counts this rank's alone.
  std::int64_t first() const { return first_; }
  std::int64_t total() const { return total_; }
  void set_share(std::int64_t first, std::int64_t total) {
    first_ = first;
    total_ = total;
  }

  std::int64_t features() const { return features_; }
  DataType stored_type() const { return stored_type_; }
  DataType type() const {
    return scaling_.in_float64 ? DataType::float64 : compute_type(stored_type_);
  }
  std::int64_t row_bytes() const { return features_ * size_of(type()); }
  bool weighted() const { return reads_weights_ || !weights_.empty(); }

  /// The caller's view, unscaled; null for a `RowSource`, for sparse rows and for a pick.
  const AnyView* view() const {
    return source_ == nullptr && whole_ == nullptr && !sparse_ ? &view_ : nullptr;
  }
  bool on_device() const { return view_.on_device; }
  /// Whether any row can be read at no cost but its own: a host view, or sparse rows.
  bool in_host_memory() const { return source_ == nullptr && whole_ == nullptr && !on_device(); }

  /// Whether `read_sparse` serves. Standardizing leaves no zeros.
  bool is_sparse() const { return whole().sparse_ && !whole().scaling_.standardizes(); }
  /// Of `whole()`; empty unless `is_sparse()`.
  std::optional<SparseSize> sparse_size() const {
    return is_sparse() ? std::optional(whole().sparse_->size()) : std::nullopt;
  }

  Scaling scaling() const { return scaling_; }
  void set_scaling(Scaling scaling) { scaling_ = scaling; }

  /// Whether the input is a view that is row-major and unpadded.
  bool packed_view() const;
  /// Whether it is also in the compute type, and not scaled.
  bool plain_view() const;

  /// Whether blocks point into the caller's memory.
  bool in_place() const;

  /// The scratch that `read` needs for each row; 0 if `in_place()`. `read_sparse` needs no more.
  std::int64_t scratch_bytes_per_row() const;

  /// The block points into the caller's memory or into `scratch`, which is aligned to 8 bytes.
  RowBlock read(std::int64_t first, std::int64_t count, std::byte* scratch) const;

  /// The same, but in the stored type, not scaled and without weights. For narrow rows on the host.
  RowBlock read_stored(std::int64_t first, std::int64_t count, std::byte* scratch) const;

  /// The non-zeros of what `read` would give. `scratch` has room for the longest row.
  SparseRow read_sparse(std::int64_t row, SparseEntry* scratch) const;

  /// Null if every row weighs 1. `scratch` has room for `count` values.
  const double* read_weights(std::int64_t first, std::int64_t count, double* scratch) const;

  /// Widens one row to float64. `scratch` is what `read` needs for it.
  void copy_row(std::int64_t row, std::byte* scratch, double* out) const;

 private:
  bool needs_staging() const;
  AnyView stage(std::int64_t first, std::int64_t count, std::byte* staging) const;
  void gather(std::int64_t first, std::int64_t count, std::byte* out) const;

  AnyView view_;
  std::optional<SparseRows> sparse_;
  RowSource* source_ = nullptr;
  std::span<const double> weights_;
  DeviceRowReader device_reader_;
  std::int64_t count_;
  std::int64_t first_ = 0;
  std::int64_t total_ = count_;
  std::int64_t features_;
  DataType stored_type_;
  bool reads_weights_;
  Scaling scaling_;
  const Rows* whole_ = nullptr;
  Pick pick_;
  std::byte* window_ = nullptr;
  const Rows* sliced_ = nullptr;
  std::int64_t slice_start_ = 0;
  mutable std::mutex reading_;
};

/// Calls visit(row, weight) for consecutive rows.
template <class Visit>
void for_each_weight(const Rows& rows, std::int64_t first, std::int64_t count, Visit visit) {
  std::array<double, 2048> scratch;
  for (std::int64_t done = 0; done < count; done += std::ssize(scratch)) {
    const std::int64_t size = std::min(std::ssize(scratch), count - done);
    const double* weights = rows.read_weights(first + done, size, scratch.data());
    for (std::int64_t i = 0; i < size; ++i) {
      visit(first + done + i, weights != nullptr ? weights[i] : 1.0);
    }
  }
}

}  // namespace tilemeans::detail
