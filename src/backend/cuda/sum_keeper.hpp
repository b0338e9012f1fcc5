#pragma once

#include <cstdint>
#include <optional>

#include "src/backend/cuda/row_feed.hpp"

namespace tilemeans::detail {

/// Keeps the clusters' sums equal to those of the latest labels, by moving only the rows that
/// changed. The sums are on the device if they fit, and so are the labels that they stand for.
class SumKeeper {
 public:
  SumKeeper(const BackendContext& context, const Job& job, const GpuPlan& plan,
            const GpuWorkspace& device, const GpuTransferBuffers& transfer,
            const GpuHostTables& host, const OwnedStream& stream);

  void begin(const ClusterSums& sums);
  /// Queues the device's part for a chunk whose labels are on the device.
  void queue(ChunkSpan span, const Chunk& chunk, const std::int32_t* labels);
  /// Does the host's part, once that has run.
  void complete(ChunkSpan span);
  /// Brings the sums to the host. Returns the changed rows that the device's counters leave out.
  std::int64_t finish();

 private:
  const std::int32_t* load_summed_labels(ChunkSpan span) const;
  void move_rows_on_host(ChunkSpan span);
  void move_row(const RowBlock& block, std::int64_t row, std::int32_t from, std::int32_t to) const;
  void download_touched();

  const BackendContext& context_;
  const Job& job_;
  const GpuPlan& plan_;
  const GpuWorkspace& device_;
  const GpuTransferBuffers& transfer_;
  const GpuHostTables& host_;
  const OwnedStream& stream_;

  std::optional<RowStore> summed_labels_;  ///< If the device does not keep them.
  ClusterSums sums_{};
  bool first_pass_ = true;
  std::int64_t changed_on_host_ = 0;
};

}  // namespace tilemeans::detail
