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
            const GpuHostTables& host, Session& session);

  /// For other rows.
  void start_afresh() { first_pass_ = true; }

  /// Kernels add to `counts`.
  void begin(const ClusterSums& sums, PassCounts* counts);
  /// Queues the device's part for a chunk whose labels are on the device.
  void queue(ChunkSpan span, const Chunk& chunk, const std::int32_t* labels, Limb uncounted_pairs);
  /// Without row state: does the host's part, once that has run.
  void complete(const Rows& rows, ChunkSpan span);
  /// If the fit's arrays are on the host, brings the sums and the counts there.
  void finish(PassCounts* counts);

 private:
  const std::int32_t* load_summed_labels(ChunkSpan span) const;
  void move_rows_on_host(const Rows& rows, ChunkSpan span);
  void download_touched();

  const BackendContext& context_;
  const Job& job_;
  const GpuPlan& plan_;
  const GpuWorkspace& device_;
  const GpuTransferBuffers& transfer_;
  const GpuHostTables& host_;
  Session& session_;
  const OwnedStream& stream_;

  std::optional<RowStore> summed_labels_;  ///< If the device does not keep them.
  ClusterSums sums_{};
  ClusterSums on_device_{};
  PassCounts* device_counts_ = nullptr;
  bool first_pass_ = true;
  PassCounts host_counts_{};
};

}  // namespace tilemeans::detail
