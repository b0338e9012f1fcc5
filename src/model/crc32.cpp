#include "src/model/crc32.hpp"

#include <array>
#include <cstring>

namespace tilemeans::detail {
namespace {

/// tables[n][b] is the remainder of byte b followed by n zero bytes, so a step takes 8 bytes.
constexpr auto tables = [] {
  std::array<std::array<std::uint32_t, 256>, 8> result{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t remainder = byte;
    for (auto& table : result) {
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ (remainder % 2 * 0xEDB88320);
      table[byte] = remainder;
    }
  }
  return result;
}();

}  // namespace

std::uint32_t crc32(std::string_view bytes, std::uint32_t so_far) noexcept {
  std::uint32_t state = ~so_far;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    word ^= state;
    state = 0;
#pragma GCC unroll 8
    for (int at = 0; at < 8; ++at) state ^= tables[7 - at][(word >> (8 * at)) & 0xFF];
  }
  for (const char byte : bytes) {
    state = (state >> 8) ^ tables[0][(state ^ static_cast<unsigned char>(byte)) & 0xFF];
  }
  return ~state;
}

}  // namespace tilemeans::detail
