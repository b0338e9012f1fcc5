#include "src/python/rows.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>
#include <utility>

#include <tilemeans/error.hpp>

namespace tilemeans::python {
namespace {

namespace nb = nanobind;

constexpr nb::dlpack::dtype float16{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float), 16,
                                    1};
constexpr nb::dlpack::dtype bfloat16{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat), 16,
                                     1};

/// Calls `use` with a null pointer to whichever of `Types` is `type`. Returns whether one is.
template <class... Types, class Use>
bool with_type(nb::dlpack::dtype type, const Use& use) {
  return ((type == nb::dtype<Types>() && (use(static_cast<const Types*>(nullptr)), true)) || ...);
}

template <class Out>
void convert(const Chunk& chunk, std::int64_t first, std::int64_t count, Out* out) {
  const bool known = with_type<double, float, std::int64_t, std::int32_t, std::int16_t, std::int8_t,
                               std::uint64_t, std::uint32_t, std::uint16_t, std::uint8_t>(
      chunk.dtype(), [&]<class In>(const In* /*type*/) {
        const std::int64_t stride = chunk.stride(0);
        const In* in = static_cast<const In*>(chunk.data()) + first * stride;
        for (std::int64_t i = 0; i < count; ++i) out[i] = static_cast<Out>(in[i * stride]);
      });
  if (!known) throw BadInput("a column is neither of integers nor of float32 or float64");
}

class ColumnSource final : public RowSource {
 public:
  ColumnSource(std::vector<std::vector<Chunk>> columns, bool as_float32) : as_float32_(as_float32) {
    for (std::vector<Chunk>& chunks : columns) {
      std::vector<std::int64_t> starts{0};
      for (const Chunk& chunk : chunks) starts.push_back(starts.back() + chunk.shape_ptr()[0]);
      if (!columns_.empty() && starts.back() != rows_) throw BadInput("columns differ in length");
      rows_ = starts.back();
      columns_.push_back({std::move(chunks), std::move(starts)});
    }
  }

  std::int64_t rows() const override { return rows_; }
  std::int64_t features() const override { return std::ssize(columns_); }
  DataType data_type() const override {
    return as_float32_ ? DataType::float32 : DataType::float64;
  }
  bool column_major() const override { return true; }

  void read(std::int64_t first_row, std::int64_t count, void* values) override {
    if (as_float32_) {
      read_as(first_row, first_row + count, static_cast<float*>(values));
    } else {
      read_as(first_row, first_row + count, static_cast<double*>(values));
    }
  }

 private:
  struct Column {
    std::vector<Chunk> chunks;
    std::vector<std::int64_t> starts;  ///< Each chunk's first row, then the end.
  };

  template <class Out>
  void read_as(std::int64_t first, std::int64_t end, Out* out) const {
    for (const auto& [chunks, starts] : columns_) {
      auto chunk = std::ranges::upper_bound(starts, first) - starts.begin() - 1;
      for (std::int64_t row = first; row < end; ++chunk) {
        const std::int64_t count = std::min(end, starts[chunk + 1]) - row;
        convert(chunks[chunk], row - starts[chunk], count, out);
        out += count;
        row += count;
      }
    }
  }

  std::vector<Column> columns_;
  std::int64_t rows_ = 0;
  bool as_float32_;
};

class SliceSource final : public RowSource {
 public:
  SliceSource(nb::callable read, std::int64_t rows, std::int64_t features, DataType type)
      : read_(std::move(read)), rows_(rows), features_(features), type_(type) {}

  std::int64_t rows() const override { return rows_; }
  std::int64_t features() const override { return features_; }
  DataType data_type() const override { return type_; }

  void read(std::int64_t first_row, std::int64_t count, void* values) override {
    const std::int64_t row_bytes = features_ * size_of(type_);
    const std::int64_t most = std::max<std::int64_t>(1, most_slice_bytes / row_bytes);
    const nb::gil_scoped_acquire acquire;
    for (std::int64_t done = 0; done < count; done += most) {
      const std::int64_t size = std::min(most, count - done);
      const auto slice = nb::cast<Bytes>(read_(first_row + done, first_row + done + size));
      if (std::cmp_not_equal(slice.size(), size * row_bytes))
        throw BadInput("X changed its shape while it was being read");
      std::memcpy(static_cast<std::byte*>(values) + done * row_bytes, slice.data(), slice.size());
    }
  }

 private:
  using Bytes = nb::ndarray<const std::uint8_t, nb::c_contig, nb::device::cpu>;
  /// No budget counts what Python allocates for a slice.
  static constexpr std::int64_t most_slice_bytes = 1 << 20;

  nb::callable read_;
  std::int64_t rows_;
  std::int64_t features_;
  DataType type_;
};

template <class T>
Input view_of(const Matrix& matrix, std::span<const double> weights) {
  const auto* data = static_cast<const T*>(matrix.data());
  const std::int64_t* shape = matrix.shape_ptr();
  const std::int64_t* strides = matrix.stride_ptr();
  switch (matrix.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return {MatrixView<T>{data, shape[0], shape[1], strides[0], strides[1]}, weights};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return {DeviceMatrixView<T>{data, shape[0], shape[1], strides[0], strides[1]}, weights};
    default:
      throw BadInput("the array is on DLPack device type " + std::to_string(matrix.device_type()) +
                     "; copy it to the host or to a CUDA device");
  }
}

template <class T, class Index>
Input view_of(const SparseArrays& sparse, std::span<const double> weights) {
  return {SparseView<T, Index>{static_cast<const T*>(sparse.values.data()),
                               static_cast<const Index*>(sparse.columns.data()),
                               static_cast<const Index*>(sparse.row_starts.data()),
                               sparse.row_starts.shape_ptr()[0] - 1, sparse.features},
          weights};
}

template <class T>
Input view_of(const SparseArrays& sparse, std::span<const double> weights) {
  return sparse.columns.itemsize() == 4 ? view_of<T, std::int32_t>(sparse, weights)
                                        : view_of<T, std::int64_t>(sparse, weights);
}

}  // namespace

Rows::Rows(Matrix matrix, bool holds_bfloat16)
    : matrix_(std::move(matrix)), holds_bfloat16_(holds_bfloat16) {}

Rows::Rows(std::vector<std::vector<Chunk>> columns, bool as_float32)
    : source_(std::make_shared<ColumnSource>(std::move(columns), as_float32)) {}

Rows::Rows(nb::callable read, std::int64_t rows, std::int64_t features, DataType type)
    : source_(std::make_shared<SliceSource>(std::move(read), rows, features, type)) {}

Rows::Rows(SparseArrays sparse) : sparse_(std::move(sparse)) {}

Input Rows::input(std::span<const double> weights) const {
  if (source_) return {*source_, weights};
  if (sparse_) {
    return sparse_->values.itemsize() == 4 ? view_of<float>(*sparse_, weights)
                                           : view_of<double>(*sparse_, weights);
  }
  const nb::dlpack::dtype type = holds_bfloat16_ ? bfloat16 : matrix_.dtype();
  if (type == nb::dtype<float>()) return view_of<float>(matrix_, weights);
  if (type == nb::dtype<double>()) return view_of<double>(matrix_, weights);
  if (type == float16) return view_of<Float16>(matrix_, weights);
  if (type == bfloat16) return view_of<BFloat16>(matrix_, weights);
  if (type == nb::dtype<std::int8_t>()) return view_of<std::int8_t>(matrix_, weights);
  if (type == nb::dtype<std::uint8_t>() || type == nb::dtype<bool>()) {
    return view_of<std::uint8_t>(matrix_, weights);
  }
  throw BadInput(
      "this array must be of float64, float32, float16, bfloat16, int8, uint8 or bool; convert it "
      "first");
}

void bind_rows(nb::module_& module) {
  nb::enum_<DataType>(module, "DataType")
      .value("float64", DataType::float64)
      .value("float32", DataType::float32)
      .value("float16", DataType::float16)
      .value("bfloat16", DataType::bfloat16)
      .value("int8", DataType::int8)
      .value("uint8", DataType::uint8);

  nb::class_<Rows>(module, "Rows")
      .def(nb::init<Matrix>())
      .def(nb::init<std::vector<std::vector<Chunk>>, bool>())
      .def(nb::init<nb::callable, std::int64_t, std::int64_t, DataType>())
      .def_static("of_bfloat16", [](Matrix bits) { return Rows(std::move(bits), true); })
      .def_static("of_sparse",
                  [](Flat values, Flat columns, Flat row_starts, std::int64_t features) {
                    return Rows(SparseArrays{std::move(values), std::move(columns),
                                             std::move(row_starts), features});
                  })
      .def_rw("names", &Rows::names)
      .def_prop_ro("is_sparse", [](const Rows& rows) { return rows.input().is_sparse(); })
      .def_prop_ro("count", [](const Rows& rows) { return rows.input().rows(); })
      .def_prop_ro("features", [](const Rows& rows) { return rows.input().features(); })
      .def_prop_ro("dtype", [](const Rows& rows) {
        return rows.input().data_type() == DataType::float64 ? "float64" : "float32";
      });
}

}  // namespace tilemeans::python
