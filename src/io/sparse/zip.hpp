#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "src/io/bytes.hpp"

namespace tilemeans::io::detail {

constexpr std::string_view zip_signature = "PK\x03\x04";

/// A zip archive, read by libzip. It and its open members are for one thread at a time.
class ZipArchive {
 public:
  /// What an open member holds, if it is stored or deflated.
  static constexpr std::int64_t member_bytes = 96 * kib;

  struct Member {
    std::uint64_t index = 0;
    std::int64_t bytes = 0;
  };

  ZipArchive(std::shared_ptr<const RandomAccess> file, std::string name);

  std::optional<Member> find(const std::string& name) const;
  /// Reading the last byte throws `BadInput` if the checksum is wrong.
  std::unique_ptr<ByteStream> open(const Member& member) const;

 private:
  struct State;
  class MemberStream;

  std::shared_ptr<State> state_;
};

}  // namespace tilemeans::io::detail
