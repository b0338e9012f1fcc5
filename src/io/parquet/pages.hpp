#pragma once

#include <cstdint>
#include <stop_token>
#include <string>

#include "src/io/bytes.hpp"

namespace tilemeans::io::detail {

/// The largest pages of a column chunk, in bytes. A reader holds whole pages, and the footer gives
/// only their sum, so the memory for a huge row group is known only from the pages' own headers.
struct PageSizes {
  std::int64_t packed = 0;
  std::int64_t data = 0;
  std::int64_t dictionary = 0;
  std::int64_t value = 0;  ///< The mean within the page where that is largest.
};

/// Walks the page headers of the chunk at `offset`. Throws `BadInput` starting with `damaged`.
PageSizes measure_pages(const RandomAccess& file, std::int64_t offset, std::int64_t bytes,
                        const std::stop_token& stop, const std::string& damaged);

}  // namespace tilemeans::io::detail
