#include "src/io/sparse/npz.hpp"

#include <algorithm>
#include <vector>

#include <tilemeans/error.hpp>

#include "src/data/rows.hpp"
#include "src/io/arrays/layout.hpp"
#include "src/io/foreign.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

/// An array of the archive, opened at its first value.
struct Array {
  Array(const ZipArchive& archive, const std::string& file, const std::string& array)
      : name(file + ", array '" + array + "'") {
    const std::optional<ZipArchive::Member> member = archive.find(array + ".npy");
    if (!member) throw BadInput(file + " lacks the array '" + array + "' of a CSR matrix");
    stream = archive.open(*member);
    head = npy_head(stream->peek(4 * kib), member->bytes, name);
    if (head.bytes > 4 * kib) throw BadInput(name + " has a damaged .npy header: it is too long");
    stream->read(std::string(head.bytes, '\0').data(), head.bytes);
    bytes = member->bytes - head.bytes;
  }

  std::string name;
  std::unique_ptr<ByteStream> stream;
  NpyHead head;
  std::int64_t bytes;
};

/// An array of one dimension, read from front to back.
class Numbers {
 public:
  Numbers(const ZipArchive& archive, const std::string& file, const std::string& array)
      : array_(archive, file, array), type_(npy_scalar(array_.head.type, array_.name)) {
    const std::vector<std::int64_t>& shape = array_.head.shape;
    if (shape.size() != 1)
      throw BadInput(array_.name + " has " + counted(std::ssize(shape), "dimension") + ", not 1");
    if (array_.bytes % size_of(type_) != 0 || array_.bytes / size_of(type_) != size()) {
      throw BadInput(array_.name + " claims " + counted(size(), "value") + ", but has " +
                     counted(array_.bytes, "byte"));
    }
  }

  Scalar type() const { return type_; }
  std::int64_t size() const { return array_.head.shape[0]; }
  double fraction() const { return array_.stream->fraction(); }

  /// These are called at most `size()` times.
  double next() {
    if (at_ == values_.size()) refill();
    return values_[at_++];
  }
  std::int64_t next_integer() {
    if (type_ == Scalar::float16 || type_ == Scalar::float32 || type_ == Scalar::float64)
      throw BadInput(array_.name + " holds floats, not integers");
    return static_cast<std::int64_t>(std::clamp(next(), -0x1p62, 0x1p62));
  }
  /// Whether the last value is the first integer that float64 rounded.
  bool was_rounded() const { return first_rounded_ == static_cast<std::int64_t>(at_) - 1; }

  /// Has the archive compare its checksum.
  void skip_rest() {
    while (read_ < size()) refill();
  }

 private:
  void refill() {
    const std::int64_t count = std::min<std::int64_t>(size() - read_, 4096);
    stored_.resize(count * size_of(type_));
    values_.resize(count);
    array_.stream->read(stored_.data(), std::ssize(stored_));
    if (array_.head.type.starts_with('>')) swap_bytes(stored_.data(), count, type_);
    first_rounded_ = convert({stored_.data(), type_, size_of(type_)}, count, DataType::float64,
                             values_.data(), 1);
    read_ += count;
    at_ = 0;
  }

  Array array_;
  Scalar type_;
  std::string stored_;
  std::vector<double> values_;
  std::optional<std::int64_t> first_rounded_;
  std::size_t at_ = 0;
  std::int64_t read_ = 0;
};

/// Such as "csr", in bytes or in UTF-32.
std::string format_of(const ZipArchive& archive, const std::string& file) {
  if (!archive.find("format.npy")) refuse_archive_of_arrays(file);
  std::string format(Array(archive, file, "format").stream->peek(64));
  std::erase(format, '\0');
  return format;
}

}  // namespace

SparseNpz::SparseNpz(std::shared_ptr<const RandomAccess> file, const std::string& name)
    : name_(name), archive_(std::move(file), name) {
  if (const std::string format = format_of(archive_, name); format != "csr")
    refuse_sparse_format(name, format);
  Numbers shape(archive_, name, "shape");
  if (shape.size() != 2)
    throw BadInput(name + " has " + counted(shape.size(), "dimension") + ", not rows x features");
  rows_ = shape.next_integer();
  features_ = shape.next_integer();
  if (rows_ < 0 || features_ < 1 || features_ > tilemeans::detail::most_features) {
    throw BadInput(name + " claims " + counted(rows_, "row") + " of " +
                   counted(features_, "feature") + "; there may be 1 to " +
                   counted(tilemeans::detail::most_features, "feature"));
  }
  value_type_ = Numbers(archive_, name, "data").type();
}

void SparseNpz::read(SparseCollector& rows, bool may_round) const {
  Numbers starts(archive_, name_, "indptr");
  Numbers indices(archive_, name_, "indices");
  Numbers values(archive_, name_, "data");
  if (starts.size() != rows_ + 1 || indices.size() != values.size()) {
    throw BadInput(name_ + " has " + counted(rows_, "row") + ", but " +
                   counted(starts.size(), "value") + " in 'indptr', " +
                   std::to_string(indices.size()) + " in 'indices' and " +
                   std::to_string(values.size()) + " in 'data'");
  }
  std::int64_t at = starts.next_integer();
  if (at != 0) throw BadInput(name_ + ": 'indptr' starts at " + std::to_string(at) + ", not at 0");

  std::int64_t row = 0;
  const auto place = [&] { return row_place(name_, row); };
  rows.begin_file(place);
  for (; row < rows_; ++row) {
    const std::int64_t end = starts.next_integer();
    if (end < at || end > values.size()) {
      throw BadInput(place() + ": 'indptr' has it run from " + std::to_string(at) + " to " +
                     std::to_string(end) + ", among " + counted(values.size(), "value"));
    }
    for (; at < end; ++at) {
      const std::int64_t index = indices.next_integer();
      if (index < 0 || index >= features_) {
        throw BadInput(place() + ": the index " + std::to_string(index) + " is not from 0 to " +
                       std::to_string(features_ - 1));
      }
      rows.add(index, values.next());
      if (values.was_rounded() && !may_round) {
        throw BadInput(place() + ", index " + std::to_string(index) +
                       ": the integer is above 2^53; accept its rounding with --dtype float64");
      }
      if (at % 65536 == 0) rows.tick(values.fraction());
    }
    rows.end_row();
    if (row % 65536 == 0) rows.tick(values.fraction());
  }
  indices.skip_rest();
  values.skip_rest();
}

}  // namespace tilemeans::io::detail
