#pragma once

#include <memory>
#include <optional>

#include <tilemeans/io/dataset.hpp>

#include "src/io/bytes.hpp"

namespace tilemeans::io::detail {

/// Drops any byte-order mark and turns UTF-16 into UTF-8. Windows-1252 passes unchanged: it agrees
/// with ASCII on all that parsing looks at, so only names and kept cells are converted, later.
std::unique_ptr<ByteStream> decode_text(std::unique_ptr<ByteStream> stream,
                                        std::optional<Encoding> encoding, const std::string& name);

}  // namespace tilemeans::io::detail
