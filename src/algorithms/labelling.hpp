#pragma once

#include <cstdint>
#include <span>

#include <tilemeans/model.hpp>

#include "src/runtime/ladder.hpp"

namespace tilemeans::detail {

/// A labelling pass, and what to keep of it. Any part may be empty.
struct Labelling {
  std::span<std::int32_t> labels{};
  DeviceLabels device_labels{};
  std::span<std::int64_t> sizes{};  ///< They count the rows of all ranks.
  const LabelSink* sink = nullptr;
  bool inertia = false;
  std::int64_t delivered = 0;  ///< A pass that is taken again skips these rows.

  /// Labels the selected rows; returns the inertia of all ranks' rows, or NaN if it was not asked
  /// for.
  double run(Call& call, Ladder& ladder, Centroids centroids);
};

}  // namespace tilemeans::detail
