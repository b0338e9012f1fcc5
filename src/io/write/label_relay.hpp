#pragma once

#include <cstdint>
#include <optional>

#include <tilemeans/io/dataset.hpp>

#include "src/base/team.hpp"
#include "src/data/row_store.hpp"
#include "src/io/bytes.hpp"

namespace tilemeans::io::detail {

/// Lets rank 0 write tables about all ranks' rows with the writers of a single process. What is
/// not small waits in spill files, and travels in pieces.
class LabelRelay {
 public:
  static constexpr std::int64_t held_bytes = 512 * kib;

  /// Collective: it brings rank 0 every rank's kept cells and the places of its dropped rows.
  LabelRelay(const Dataset& own, tilemeans::detail::Team& team);

  /// On rank 0, all ranks' rows as the writers need them: without their values.
  const Dataset& all_rows() const { return *all_rows_; }

  /// Takes the answers for this rank's rows.
  void hold(const LabelBatch& batch);
  /// Collective: it gives rank 0's `sink` all ranks' answers, in order.
  void forward(const LabelSink& sink);

 private:
  const Dataset& own_;
  tilemeans::detail::Team& team_;
  std::optional<Dataset> all_rows_;
  tilemeans::detail::RowStore labels_;
  tilemeans::detail::RowStore distances_;
};

}  // namespace tilemeans::io::detail
