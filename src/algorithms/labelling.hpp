#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include <tilemeans/model.hpp>

#include "src/runtime/ladder.hpp"

namespace tilemeans::detail {

/// Calls visit(row, weight) for consecutive rows.
template <class Visit>
void for_each_weight(const Rows& rows, std::int64_t first, std::int64_t count, Visit visit) {
  std::array<double, 2048> scratch;
  for (std::int64_t done = 0; done < count; done += std::ssize(scratch)) {
    const std::int64_t size = std::min(std::ssize(scratch), count - done);
    const double* weights = rows.read_weights(first + done, size, scratch.data());
    for (std::int64_t i = 0; i < size; ++i) {
      visit(first + done + i, weights != nullptr ? weights[i] : 1.0);
    }
  }
}

/// What to keep of a labelling pass. Any part may be empty.
struct LabelRequest {
  std::span<std::int32_t> labels{};
  std::span<std::int64_t> sizes{};  ///< Zero at first. They count the rows of all ranks.
  const LabelSink* sink = nullptr;
  bool inertia = false;
};

/// Labels the ladder's rows; returns the inertia of all ranks' rows, or NaN if it was not asked
/// for.
double label_rows(Call& call, Ladder& ladder, Centroids centroids, const LabelRequest& request);

}  // namespace tilemeans::detail
