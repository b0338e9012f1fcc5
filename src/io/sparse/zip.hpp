#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "src/io/bytes.hpp"

namespace tilemeans::io::detail {

constexpr std::string_view zip_signature = "PK\x03\x04";

/// A zip archive as NumPy writes it: members that are stored or deflated, of any size.
class ZipArchive {
 public:
  /// What an open member holds.
  static constexpr std::int64_t member_bytes = 96 * kib;

  struct Member {
    std::int64_t offset = 0;  ///< Of its own header.
    std::int64_t packed_bytes = 0;
    std::int64_t bytes = 0;
    std::uint32_t checksum = 0;
    int method = 0;
  };

  ZipArchive(std::shared_ptr<const RandomAccess> file, std::string name);

  std::optional<Member> find(std::string_view name) const;
  /// Reading the last byte throws `BadInput` if the checksum is wrong.
  std::unique_ptr<ByteStream> open(const Member& member) const;

 private:
  /// Throws `BadInput` unless the file has so many bytes there, and they start with `signature`.
  std::string record(std::int64_t offset, std::int64_t bytes, std::string_view signature) const;

  std::shared_ptr<const RandomAccess> file_;
  std::string name_;
  std::int64_t directory_ = 0;
  std::int64_t members_ = 0;
};

}  // namespace tilemeans::io::detail
