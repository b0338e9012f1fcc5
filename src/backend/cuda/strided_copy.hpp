#pragma once

#include <cstddef>
#include <cstdint>

#include <tilemeans/input.hpp>

namespace tilemeans::detail {

/// Copies a host view, in its stored type, to rows that start `row_stride` values apart.
void pack_rows(const AnyView& view, std::byte* rows, std::int64_t row_stride);

}  // namespace tilemeans::detail
