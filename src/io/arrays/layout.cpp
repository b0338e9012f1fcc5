#include "src/io/arrays/layout.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>
#include <vector>

#include <tilemeans/error.hpp>

#include "src/io/schema.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

using NamedType = std::pair<std::string_view, Scalar>;

constexpr NamedType npy_types[] = {
    {"b1", Scalar::boolean}, {"i1", Scalar::int8},    {"u1", Scalar::uint8},
    {"i2", Scalar::int16},   {"u2", Scalar::uint16},  {"i4", Scalar::int32},
    {"u4", Scalar::uint32},  {"i8", Scalar::int64},   {"u8", Scalar::uint64},
    {"f2", Scalar::float16}, {"f4", Scalar::float32}, {"f8", Scalar::float64},
};
constexpr NamedType vector_types[] = {
    {".fvecs", Scalar::float32}, {".ivecs", Scalar::int32}, {".bvecs", Scalar::uint8},
    {".fbin", Scalar::float32},  {".ibin", Scalar::int32},  {".u8bin", Scalar::uint8},
    {".i8bin", Scalar::int8},
};

std::optional<Scalar> look_up(std::span<const NamedType> types, std::string_view name) {
  const auto match = std::ranges::find(types, name, &NamedType::first);
  return match == types.end() ? std::nullopt : std::optional(match->second);
}

std::int64_t read_unsigned(const RandomAccess& file, std::int64_t offset, std::int64_t bytes,
                           const std::string& name) {
  if (offset + bytes > file.size()) throw BadInput(name + " is cut short, within its header");
  std::uint32_t value = 0;
  file.read(offset, bytes, &value);
  return value;
}

void check_columns(const ArrayLayout& layout, const std::string& name) {
  if (layout.columns < 1 || layout.columns > max_features) {
    throw BadInput(name + " claims " + counted(layout.columns, "column") +
                   ", but a file may have from 1 to " + std::to_string(max_features));
  }
}

void check_size(const ArrayLayout& layout, const RandomAccess& file, const std::string& name) {
  check_columns(layout, name);
  const std::int64_t present = file.size() - layout.offset;
  const std::string promise = "its header promises " + counted(layout.rows, "row") + " of " +
                              counted(layout.row_bytes(), "byte") + ", and " +
                              counted(present, "byte") + " follow it";
  if (present / layout.row_bytes() < layout.rows)
    throw BadInput(name + " is cut short: " + promise);
  if (present > layout.rows * layout.row_bytes()) {
    throw BadInput(name + " is longer than one array: " + promise);
  }
}

/// The Python dictionary that heads a .npy file.
class NpyHeader {
 public:
  NpyHeader(std::string text, const std::string& name) : text_(std::move(text)), name_(name) {}

  std::string_view type() const {
    const std::string_view rest = after("descr");
    if (rest.starts_with('[')) {
      throw BadInput(name_ + " holds records with named fields; save a plain numeric array");
    }
    const std::size_t end = rest.find_first_of("'\"", 1);
    if (end == std::string_view::npos || rest[0] != rest[end]) fail("descr");
    return rest.substr(1, end - 1);
  }

  bool column_major() const {
    const std::string_view rest = after("fortran_order");
    if (!rest.starts_with("True") && !rest.starts_with("False")) fail("fortran_order");
    return rest[0] == 'T';
  }

  std::vector<std::int64_t> shape() const {
    std::string_view rest = after("shape");
    if (!rest.starts_with('(')) fail("shape");
    std::vector<std::int64_t> sizes;
    for (rest = trim(rest.substr(1)); !rest.starts_with(')');) {
      std::int64_t size = -1;
      const char* end = std::from_chars(rest.data(), rest.data() + rest.size(), size).ptr;
      if (size < 0) fail("shape");
      sizes.push_back(size);
      rest = trim(rest.substr(end - rest.data()));
      if (rest.starts_with('L')) rest.remove_prefix(1);  // Python 2's long integers.
      if (rest.starts_with(',')) {
        rest = trim(rest.substr(1));
      } else if (!rest.starts_with(')')) {
        fail("shape");
      }
    }
    return sizes;
  }

 private:
  [[noreturn]] void fail(const std::string& key) const {
    throw BadInput(name_ + " has a damaged .npy header: its '" + key + "' cannot be read");
  }

  std::string_view after(const std::string& key) const {
    const std::size_t at = std::min(text_.find("'" + key + "'"), text_.find('"' + key + '"'));
    if (at == std::string::npos) fail(key);
    const std::string_view rest = trim(std::string_view(text_).substr(at + key.size() + 2));
    if (!rest.starts_with(':')) fail(key);
    return trim(rest.substr(1));
  }

  std::string text_;
  const std::string& name_;
};

}  // namespace

NpyHead npy_head(std::string_view start, std::int64_t size, const std::string& name) {
  if (!start.starts_with(npy_signature)) {
    throw BadInput(name + " is not a .npy file: it lacks NumPy's signature");
  }
  const auto require = [&](std::int64_t bytes) {
    if (bytes > size) throw BadInput(name + " is cut short, within its header");
  };
  require(7);
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) {
    throw BadInput(name + " has .npy version " + std::to_string(version) + "; 1 to 3 are known");
  }
  const std::int64_t text_start = version == 1 ? 10 : 12;
  require(text_start);
  std::uint32_t length = 0;
  std::memcpy(&length, &start[8], text_start - 8);
  require(text_start + length);
  const NpyHeader header(std::string(start.substr(text_start, length)), name);
  return {std::string(header.type()), header.column_major(), header.shape(), text_start + length};
}

Scalar npy_scalar(std::string_view type, const std::string& name) {
  if (const auto scalar = look_up(npy_types, type.substr(type.find_first_of("<>|=") == 0)))
    return *scalar;
  throw BadInput(name + " has the dtype " + quote(type) +
                 "; save it as booleans, integers or floats of up to 64 bits");
}

ArrayLayout npy_layout(const RandomAccess& file, const std::string& name) {
  const NpyHead head = npy_head(file.excerpt(0, 64 * kib), file.size(), name);
  const Scalar type = npy_scalar(head.type, name);
  const std::vector<std::int64_t>& shape = head.shape;
  if (shape.empty() || shape.size() > 2) {
    throw BadInput(name + " has " + counted(std::ssize(shape), "dimension") +
                   "; save it as rows x features, as x.reshape(len(x), -1) gives");
  }
  ArrayLayout layout{.format = ".npy",
                     .type = type,
                     .big_endian = head.type.starts_with('>'),
                     .column_major = head.column_major,
                     .rows = shape[0],
                     .columns = shape.size() == 2 ? shape[1] : 1,
                     .offset = head.bytes};
  check_size(layout, file, name);
  return layout;
}

bool is_vector_extension(std::string_view extension) {
  return look_up(vector_types, extension).has_value();
}

ArrayLayout vector_layout(const RandomAccess& file, std::string_view extension,
                          const std::string& name) {
  ArrayLayout layout{.format = std::string(extension),
                     .type = look_up(vector_types, extension).value_or(Scalar::float32)};
  if (extension.ends_with("bin")) {
    layout.rows = read_unsigned(file, 0, 4, name);
    layout.columns = read_unsigned(file, 4, 4, name);
    layout.offset = 8;
    check_size(layout, file, name);
    return layout;
  }
  layout.columns = read_unsigned(file, 0, 4, name);
  layout.row_prefix = 4;
  check_columns(layout, name);
  layout.rows = file.size() / layout.row_bytes();
  if (file.size() % layout.row_bytes() != 0) {
    throw BadInput(
        name + " is cut short, or its vectors differ in length: " + counted(file.size(), "byte") +
        " are not a whole number of vectors of " + counted(layout.columns, "value"));
  }
  return layout;
}

}  // namespace tilemeans::io::detail
