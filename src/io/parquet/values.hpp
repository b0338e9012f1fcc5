#pragma once

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include <cmath>
#include <optional>

#include "src/io/arrow_support.hpp"
#include "src/io/csv/cells.hpp"
#include "src/io/parquet/file.hpp"
#include "src/io/text.hpp"

// Arrow's arrays as numbers and as text. Only file.cpp includes this, as Arrow compiles slowly.

namespace tilemeans::io::detail {

inline const arrow::DataType& plain_type(const arrow::Field& field) {
  const arrow::DataType& type = *field.type();
  if (type.id() == arrow::Type::EXTENSION) {
    return *static_cast<const arrow::ExtensionType&>(type).storage_type();
  }
  if (type.id() == arrow::Type::DICTIONARY) {
    return *static_cast<const arrow::DictionaryType&>(type).value_type();
  }
  return type;
}

inline std::shared_ptr<arrow::Array> storage_of(std::shared_ptr<arrow::Array> array) {
  if (array->type_id() != arrow::Type::EXTENSION) return array;
  return static_cast<const arrow::ExtensionArray&>(*array).storage();
}

inline bool is_list(const arrow::DataType& type) {
  return type.id() == arrow::Type::LIST || type.id() == arrow::Type::LARGE_LIST ||
         type.id() == arrow::Type::FIXED_SIZE_LIST;
}

/// The type that holds a value as it is decoded; nothing if it is no number.
inline std::optional<Scalar> scalar_of(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::BOOL: return Scalar::boolean;
    case arrow::Type::INT8: return Scalar::int8;
    case arrow::Type::UINT8: return Scalar::uint8;
    case arrow::Type::INT16: return Scalar::int16;
    case arrow::Type::UINT16: return Scalar::uint16;
    case arrow::Type::INT32: return Scalar::int32;
    case arrow::Type::UINT32: return Scalar::uint32;
    case arrow::Type::INT64: return Scalar::int64;
    case arrow::Type::UINT64: return Scalar::uint64;
    case arrow::Type::HALF_FLOAT: return Scalar::float16;
    case arrow::Type::FLOAT: return Scalar::float32;
    case arrow::Type::DOUBLE: return Scalar::float64;
    default: return arrow::is_decimal(type.id()) ? std::optional(Scalar::float64) : std::nullopt;
  }
}

/// Calls `visit` with a list array as its own type.
template <class Visit>
auto with_list(const arrow::Array& array, Visit visit) {
  if (array.type_id() == arrow::Type::LIST)
    return visit(static_cast<const arrow::ListArray&>(array));
  if (array.type_id() == arrow::Type::LARGE_LIST) {
    return visit(static_cast<const arrow::LargeListArray&>(array));
  }
  return visit(static_cast<const arrow::FixedSizeListArray&>(array));
}

inline std::string decimal_text(const arrow::Array& array, std::int64_t i) {
  switch (array.type_id()) {
    case arrow::Type::DECIMAL32:
      return static_cast<const arrow::Decimal32Array&>(array).FormatValue(i);
    case arrow::Type::DECIMAL64:
      return static_cast<const arrow::Decimal64Array&>(array).FormatValue(i);
    case arrow::Type::DECIMAL128:
      return static_cast<const arrow::Decimal128Array&>(array).FormatValue(i);
    default: return static_cast<const arrow::Decimal256Array&>(array).FormatValue(i);
  }
}

/// Whether the values lie in the array as a `Strip` describes them.
inline bool is_plain(const arrow::Array& array) {
  return array.type_id() != arrow::Type::BOOL && !arrow::is_decimal(array.type_id());
}

inline Strip plain_strip(const arrow::Array& array, std::int64_t start, std::int64_t width) {
  const Scalar type = scalar_of(*array.type()).value_or(Scalar::uint8);
  const char* data = array.data()->GetValues<char>(1, (array.offset() + start) * size_of(type));
  return {data, type, width * size_of(type), width};
}

inline void to_doubles(const arrow::Array& array, std::int64_t start, std::int64_t count,
                       double* out) {
  if (is_plain(array)) {
    convert(plain_strip(array, start, count), 1, DataType::float64, out, 0);
  } else if (array.type_id() == arrow::Type::BOOL) {
    const auto& flags = static_cast<const arrow::BooleanArray&>(array);
    for (std::int64_t i = 0; i < count; ++i) out[i] = flags.Value(start + i) ? 1 : 0;
  } else {
    // Through text, a decimal is rounded once, to the very number that CSV would give.
    for (std::int64_t i = 0; i < count; ++i) {
      out[i] = parse_cell(decimal_text(array, start + i), '.').value_or(NAN);
    }
  }
  if (array.null_count() == 0) return;
  for (std::int64_t i = 0; i < count; ++i) {
    if (array.IsNull(start + i)) out[i] = NAN;
  }
}

inline FieldType kept_type(const arrow::DataType& type) {
  const std::optional<Scalar> scalar = scalar_of(type);
  if (!scalar || arrow::is_decimal(type.id())) return FieldType::text;
  return scalar == Scalar::boolean ? FieldType::boolean : field_type_of(*scalar);
}

inline std::string readable(std::string_view bytes) {
  if (is_utf8(bytes)) return std::string(bytes);
  std::string hexadecimal;
  for (const char c : bytes) {
    hexadecimal += "0123456789abcdef"[(c >> 4) & 15];
    hexadecimal += "0123456789abcdef"[c & 15];
  }
  return hexadecimal;
}

inline void keep_cell(const arrow::Array& array, std::int64_t i, KeptText& text, KeptCell& cell,
                      const std::string& damaged) {
  const FieldType type = kept_type(*array.type());
  if (array.IsNull(i)) {
    cell = {};
  } else if (array.type_id() == arrow::Type::DICTIONARY) {
    const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
    const std::int64_t code = coded.GetValueIndex(i);
    if (code < 0 || code >= coded.dictionary()->length()) throw BadInput(damaged);
    keep_cell(*coded.dictionary(), code, text, cell, damaged);
  } else if (array.type_id() == arrow::Type::UINT64) {
    text.add_number(cell, static_cast<const arrow::UInt64Array&>(array).Value(i));
  } else if (array.type_id() == arrow::Type::INT64) {
    text.add_number(cell, static_cast<const arrow::Int64Array&>(array).Value(i));
  } else if (type != FieldType::text) {
    double value = 0;
    to_doubles(array, i, 1, &value);
    if (type == FieldType::float32 || type == FieldType::float64) {
      text.add_number(cell, value);
    } else {
      text.add_number(cell, static_cast<std::int64_t>(value));
    }
  } else if (arrow::is_binary_like(array.type_id())) {
    text.add(cell, readable(static_cast<const arrow::BinaryArray&>(array).GetView(i)));
  } else {
    const auto scalar = unwrap(array.GetScalar(i), damaged);
    const auto* bytes = dynamic_cast<const arrow::BaseBinaryScalar*>(scalar.get());
    text.add(cell, readable(bytes != nullptr ? std::string(bytes->view()) : scalar->ToString()));
  }
}

}  // namespace tilemeans::io::detail
