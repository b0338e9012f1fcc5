#include "src/io/strip.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

#include <tilemeans/error.hpp>

namespace tilemeans::io::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Flag {
  std::uint8_t byte;
};

template <class Visit>
auto with_type(Scalar type, Visit visit) {
  switch (type) {
    case Scalar::boolean: return visit(Flag{});
    case Scalar::int8: return visit(std::int8_t{});
    case Scalar::uint8: return visit(std::uint8_t{});
    case Scalar::int16: return visit(std::int16_t{});
    case Scalar::uint16: return visit(std::uint16_t{});
    case Scalar::int32: return visit(std::int32_t{});
    case Scalar::uint32: return visit(std::uint32_t{});
    case Scalar::int64: return visit(std::int64_t{});
    case Scalar::uint64: return visit(std::uint64_t{});
    case Scalar::float16: return visit(Float16{});
    case Scalar::float32: return visit(float{});
    case Scalar::float64: break;
  }
  return visit(double{});
}

double widen(Flag value) { return value.byte != 0 ? 1 : 0; }

double widen(Float16 value) {
  const std::uint64_t rest = value.bits & 0x7FFFU;
  double magnitude = static_cast<double>(rest) * 0x1p-24;  // Right for subnormals.
  if (rest >= 0x400) {
    const std::uint64_t bias = rest >= 0x7C00 ? 2047 - 31 : 1023 - 15;
    magnitude = std::bit_cast<double>((rest << 42U) + (bias << 52U));
  }
  return value.bits >= 0x8000 ? -magnitude : magnitude;
}

template <class From>
double widen(From value) {
  return static_cast<double>(value);
}

/// Returns whether it met an integer that is large enough to be rounded.
template <class From, class To>
bool convert_rows(const Strip& strip, std::int64_t rows, To* out, std::int64_t out_stride) {
  std::uint64_t seen = 0;
  const auto load = [&](const char* at) {
    From value;
    std::memcpy(&value, at, sizeof value);
    if constexpr (std::is_same_v<From, std::int64_t>) seen |= value ^ (value >> 63);
    if constexpr (std::is_same_v<From, std::uint64_t>) seen |= value;
    return static_cast<To>(widen(value));
  };
  const char* in = strip.data;
  const std::int64_t in_stride = strip.row_stride;
  const std::int64_t width = strip.width;
  if (width == 1) {
    for (std::int64_t r = 0; r < rows; ++r) out[r * out_stride] = load(in + r * in_stride);
    return seen >> 53U != 0;
  }
  for (std::int64_t r = 0; r < rows; ++r, in += in_stride, out += out_stride) {
    if constexpr (std::is_same_v<From, To>) {
      std::memcpy(out, in, width * sizeof(To));
    } else {
      for (std::int64_t j = 0; j < width; ++j) out[j] = load(in + j * sizeof(From));
    }
  }
  return seen >> 53U != 0;
}

template <class Integer>
std::optional<std::int64_t> first_rounded(const Strip& strip, std::int64_t rows) {
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t j = 0; j < strip.width; ++j) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, strip.data + r * strip.row_stride + j * 8, 8);
      const std::uint64_t size = static_cast<Integer>(bits) > 0 ? bits : 0 - bits;
      if (size >> 53U != 0 && size >> std::countr_zero(size) >> 53U != 0) return r;
    }
  }
  return std::nullopt;
}

}  // namespace

Scalar scalar_of(DataType type) {
  switch (type) {
    case DataType::float32: return Scalar::float32;
    case DataType::float16: return Scalar::float16;
    case DataType::int8: return Scalar::int8;
    case DataType::uint8: return Scalar::uint8;
    case DataType::bfloat16: throw InvalidArgument("no format that is read has bfloat16");
    case DataType::float64: break;
  }
  return Scalar::float64;
}

std::int64_t size_of(Scalar type) {
  return with_type(type, [](auto value) { return std::int64_t{sizeof value}; });
}

bool fits_float32(Scalar type) { return type == Scalar::float32 || size_of(type) <= 2; }

FieldType field_type_of(Scalar type) {
  using enum FieldType;
  constexpr FieldType of_scalar[] = {boolean, int8,  uint8,  int16,   uint16,  int32,
                                     uint32,  int64, uint64, float32, float32, float64};
  return of_scalar[static_cast<std::size_t>(type)];
}

std::optional<std::int64_t> convert(const Strip& strip, std::int64_t rows, DataType type, void* out,
                                    std::int64_t out_stride) {
  const bool large = with_type(strip.type, [&]<class From>(From) {
    return type == DataType::float64
               ? convert_rows<From>(strip, rows, static_cast<double*>(out), out_stride)
               : convert_rows<From>(strip, rows, static_cast<float*>(out), out_stride);
  });
  if (!large) return std::nullopt;
  return strip.type == Scalar::int64 ? first_rounded<std::int64_t>(strip, rows)
                                     : first_rounded<std::uint64_t>(strip, rows);
}

void swap_bytes(char* data, std::int64_t count, Scalar type) {
  with_type(type, [&](auto value) {
    for (std::int64_t i = 0; i < count; ++i, data += sizeof value) {
      std::reverse(data, data + sizeof value);
    }
  });
}

}  // namespace tilemeans::io::detail
