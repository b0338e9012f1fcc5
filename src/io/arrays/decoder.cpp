#include "src/io/arrays/decoder.hpp"

#include <algorithm>
#include <cstring>

#include <tilemeans/error.hpp>

namespace tilemeans::io::detail {

ArrayDecoder::ArrayDecoder(ArrayLayout layout, const std::vector<Piece>& pieces, DataType type,
                           std::string name, OnRounding on_rounding)
    : layout_(std::move(layout)),
      type_(type),
      name_(std::move(name)),
      on_rounding_(std::move(on_rounding)),
      features_(std::ssize(pieces)),
      value_bytes_(size_of(scalar_of(type))) {
  for (const Piece& piece : pieces) {
    if (!layout_.column_major && !runs_.empty() &&
        runs_.back().column + runs_.back().width == piece.column) {
      ++runs_.back().width;
    } else {
      runs_.push_back(piece);
    }
  }
}

std::int64_t ArrayDecoder::scratch_bytes() const { return std::max(64 * kib, layout_.row_bytes()); }

void ArrayDecoder::decode(const RandomAccess& file, std::int64_t first, std::int64_t rows,
                          char* scratch, void* out) const {
  if (layout_.type == scalar_of(type_) && !layout_.big_endian && layout_.row_prefix == 0 &&
      runs_[0].width == layout_.columns) {
    file.read(layout_.offset + first * layout_.row_bytes(), rows * layout_.row_bytes(), out);
    return;
  }
  const std::int64_t step =
      scratch_bytes() / (layout_.column_major ? size_of(layout_.type) : layout_.row_bytes());
  for (std::int64_t done = 0; done < rows; done += step) {
    char* target = static_cast<char*>(out) + done * features_ * value_bytes_;
    const std::int64_t count = std::min(step, rows - done);
    if (layout_.column_major) {
      decode_columns(file, first + done, count, scratch, target);
    } else {
      decode_rows(file, first + done, count, scratch, target);
    }
  }
}

void ArrayDecoder::decode_rows(const RandomAccess& file, std::int64_t first, std::int64_t rows,
                               char* scratch, char* out) const {
  const std::int64_t stride = layout_.row_bytes();
  file.read(layout_.offset + first * stride, rows * stride, scratch);
  if (layout_.big_endian) swap_bytes(scratch, rows * layout_.columns, layout_.type);
  for (std::int64_t r = 0; layout_.row_prefix > 0 && r < rows; ++r) {
    std::int32_t length = 0;
    std::memcpy(&length, scratch + r * stride, sizeof length);
    if (length != layout_.columns) {
      throw BadInput(name_ + ", row " + std::to_string(first + r) +
                     " (counted from 0) has length " + std::to_string(length) +
                     ", but the first has " + std::to_string(layout_.columns));
    }
  }
  for (const Piece& run : runs_) {
    const char* start = scratch + layout_.row_prefix + run.column * size_of(layout_.type);
    convert_run({start, layout_.type, stride, run.width}, first, rows, run.feature, out);
  }
}

void ArrayDecoder::decode_columns(const RandomAccess& file, std::int64_t first, std::int64_t rows,
                                  char* scratch, char* out) const {
  const std::int64_t size = size_of(layout_.type);
  for (const Piece& run : runs_) {
    file.read(layout_.offset + (run.column * layout_.rows + first) * size, rows * size, scratch);
    if (layout_.big_endian) swap_bytes(scratch, rows, layout_.type);
    convert_run({scratch, layout_.type, size}, first, rows, run.feature, out);
  }
}

void ArrayDecoder::convert_run(const Strip& strip, std::int64_t first, std::int64_t rows,
                               std::int64_t feature, char* out) const {
  if (value_bytes_ < 4) {
    for (std::int64_t r = 0; r < rows; ++r) {
      std::memcpy(out + (r * features_ + feature) * value_bytes_, strip.data + r * strip.row_stride,
                  strip.width * value_bytes_);
    }
    return;
  }
  const auto row = convert(strip, rows, type_, out + feature * value_bytes_, features_);
  for (std::int64_t j = 0; row && on_rounding_ && j < strip.width; ++j) {
    double value = 0;
    const char* cell = strip.data + *row * strip.row_stride + j * size_of(strip.type);
    if (convert({cell, strip.type}, 1, DataType::float64, &value, 0)) {
      return on_rounding_(first + *row, feature + j);
    }
  }
}

}  // namespace tilemeans::io::detail
