#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include <tilemeans/export.hpp>

struct CUstream_st;

namespace tilemeans {

/// The same type as `cudaStream_t`.
using Stream = CUstream_st*;

/// An IEEE 754 binary16 value, as storage only.
struct Float16 {
  std::uint16_t bits;
};

/// The upper half of a float32, as storage only.
struct BFloat16 {
  std::uint16_t bits;
};

/// How values are stored. Everything narrower than float64 is clustered as float32.
enum class DataType { float32, float64, float16, int8, uint8, bfloat16 };

TILEMEANS_API std::string_view to_string(DataType type) noexcept;

/// Bytes per value.
constexpr std::int64_t size_of(DataType type) noexcept {
  switch (type) {
    case DataType::float64: return 8;
    case DataType::float32: return 4;
    case DataType::float16:
    case DataType::bfloat16: return 2;
    default: return 1;
  }
}

template <class T>
consteval DataType data_type_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DataType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DataType::float64;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DataType::float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DataType::bfloat16;
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return DataType::int8;
  } else {
    static_assert(std::is_same_v<T, std::uint8_t>,
                  "rows must be float, double, Float16, BFloat16, int8_t or uint8_t");
    return DataType::uint8;
  }
}

/// A matrix in host memory, read in place. Strides count elements.
template <class T>
struct MatrixView {
  const T* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t features = 0;
  std::int64_t row_stride = features;
  std::int64_t feature_stride = 1;
};

/// A matrix in GPU memory, read after the work already queued on `stream`.
template <class T>
struct DeviceMatrixView {
  const T* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t features = 0;
  std::int64_t row_stride = features;
  std::int64_t feature_stride = 1;
  Stream stream = nullptr;
};

/// Compressed sparse rows (CSR) in host memory, read in place. Row i has the `values` and `columns`
/// from `row_starts[i]` up to `row_starts[i + 1]`. Columns count from 0 and may come in any order;
/// the values of one that repeats are added up.
template <class T, class Index = std::int32_t>
struct SparseView {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "sparse values must be float or double");
  static_assert(std::is_same_v<Index, std::int32_t> || std::is_same_v<Index, std::int64_t>,
                "sparse indices must be int32_t or int64_t");

  const T* values = nullptr;
  const Index* columns = nullptr;
  const Index* row_starts = nullptr;  ///< `rows` + 1 of them.
  std::int64_t rows = 0;
  std::int64_t features = 0;
};

/// Room for `size` values in GPU memory, written after the work already queued on `stream`.
template <class T>
struct DeviceOutput {
  T* data = nullptr;
  std::int64_t size = 0;
  Stream stream = nullptr;
};

using DeviceLabels = DeviceOutput<std::int32_t>;

/// Rows that are read on demand, any number of times, and are the same each time.
///
/// Calls never overlap but may come from any thread. A pass asks for ranges in roughly ascending
/// order; seeding also asks for single rows. Exceptions reach the caller of `fit` unchanged.
class TILEMEANS_API RowSource {
 public:
  virtual ~RowSource() = default;

  virtual std::int64_t rows() const = 0;
  virtual std::int64_t features() const = 0;
  virtual DataType data_type() const = 0;

  /// Writes `count` x `features()` values of `data_type()`, without padding, to `values`.
  virtual void read(std::int64_t first_row, std::int64_t count, void* values) = 0;

  /// Whether `read` writes column after column instead of row after row.
  virtual bool column_major() const { return false; }

  /// A source with weights overrides both of these.
  virtual bool has_weights() const { return false; }
  virtual void read_weights(std::int64_t /*first_row*/, std::span<double> /*weights*/) {}
};

namespace detail {

/// A host or device view with its element type erased.
struct AnyView {
  const void* data = nullptr;
  DataType type = DataType::float32;
  std::int64_t rows = 0;
  std::int64_t features = 0;
  std::int64_t row_stride = 0;
  std::int64_t feature_stride = 0;
  bool on_device = false;
  Stream stream = nullptr;
};

/// The rest of a `SparseView`, whose values are an `AnyView` with no strides.
struct SparseIndices {
  const void* columns = nullptr;
  const void* row_starts = nullptr;
  int bytes = 0;  ///< Of an index; 0 for rows that are not sparse.
};

struct InputAccess;

}  // namespace detail

/// The rows to work on, with optional weights: one per row, in host memory, none negative.
/// It owns nothing, and converts implicitly: `fit(x, ...)` or `fit({x, weights}, ...)`.
class Input {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  template <class T>
  Input(const MatrixView<T>& x, std::span<const double> weights = {})
      : view_{x.data, data_type_of<T>(), x.rows, x.features, x.row_stride, x.feature_stride},
        weights_(weights) {}

  template <class T>
  Input(const DeviceMatrixView<T>& x, std::span<const double> weights = {})
      : view_{x.data,       data_type_of<T>(), x.rows, x.features,
              x.row_stride, x.feature_stride,  true,   x.stream},
        weights_(weights) {}

  template <class T, class Index>
  Input(const SparseView<T, Index>& x, std::span<const double> weights = {})
      : view_{x.values, data_type_of<T>(), x.rows, x.features},
        sparse_{x.columns, x.row_starts, sizeof(Index)},
        weights_(weights) {}

  Input(RowSource& source, std::span<const double> weights = {})
      : source_(&source), weights_(weights) {}
  // NOLINTEND(google-explicit-constructor)

  std::int64_t rows() const { return source_ != nullptr ? source_->rows() : view_.rows; }
  std::int64_t features() const {
    return source_ != nullptr ? source_->features() : view_.features;
  }
  DataType data_type() const { return source_ != nullptr ? source_->data_type() : view_.type; }
  bool is_sparse() const { return sparse_.bytes != 0; }

 private:
  friend struct detail::InputAccess;

  detail::AnyView view_;
  detail::SparseIndices sparse_;
  RowSource* source_ = nullptr;
  std::span<const double> weights_;
};

}  // namespace tilemeans
