#pragma once

#include <cstdint>
#include <string_view>

namespace tilemeans::detail {

/// Continues the CRC-32 of zlib and PNG, which any language's standard library can check.
std::uint32_t crc32(std::string_view bytes, std::uint32_t so_far = 0) noexcept;

}  // namespace tilemeans::detail
