#pragma once

#include <cstdint>

#include "src/backend/cuda/chunk.hpp"
#include "src/backend/cuda/plan/gpu_workspace.hpp"
#include "src/backend/cuda/session.hpp"
#include "src/backend/passes.hpp"

namespace tilemeans::detail {

/// A chunk's place among the rows, and which of each pair of buffers it uses.
struct ChunkSpan {
  std::int64_t first;
  std::int32_t count;
  int slot;
};

/// Sends rows and weights from the host on the session's upload stream, through two staging
/// buffers, so that reading, copying and computing all overlap.
class Uploader {
 public:
  struct Staging {
    std::byte* rows[2];  ///< The second is null if one buffer takes all rows.
    double* weights[2];
    std::int64_t count;  ///< Rows in each.
    std::int64_t row_bytes;
  };

  /// With `checks`, every block of rows goes through the context's check.
  Uploader(const BackendContext& context, Session& session, const Staging& staging, bool checks)
      : context_(context), session_(session), staging_(staging), checks_(checks) {}

  /// Either destination may be null. In a narrow `type`, rows go as they are stored.
  void send(const Rows& rows, DataType type, std::int64_t first, std::int64_t count,
            std::byte* values, double* weights);

 private:
  void send_values(const Rows& rows, DataType type, std::int64_t first, std::int64_t count,
                   std::byte* to);

  const BackendContext& context_;
  Session& session_;
  Staging staging_;
  bool checks_;
  Event staging_free_[2];
  int next_ = 0;
};

/// Brings chunks of any rows to the kernels: in place, converted or gathered on the device, or
/// uploaded.
class RowFeed {
 public:
  /// `copy` is that of all the call's rows, if the GPU holds one and the job's rows are among them.
  RowFeed(const BackendContext& context, const Job& job, const GpuPlan& plan,
          const GpuWorkspace& device, const GpuTransferBuffers& staging, const GpuHostTables& host,
          Session& session, const AnyView* copy);

  void select(const Rows& rows);

  /// For kernels queued on the work stream from now on, until `release`.
  Chunk bring(ChunkSpan span, bool with_weights) { return bring(span, true, with_weights); }
  void release(ChunkSpan span);
  /// A chunk without values, for a plan that keeps its weights.
  Chunk bring_weights(ChunkSpan span) { return bring(span, false, true); }

  /// Whether all rows can be had without crossing the bus.
  bool stays_on_device() const { return origin_ != nullptr || resident_rows_ == rows_->count(); }

 private:
  Chunk bring(ChunkSpan span, bool with_values, bool with_weights);
  std::byte* rows_place(ChunkSpan span) const;
  double* weights_place(ChunkSpan span) const;
  const std::int64_t* list_picks(const Pick& pick, ChunkSpan span);
  void convert(ChunkSpan span);

  const Job& job_;
  const GpuPlan& plan_;
  const GpuWorkspace& device_;
  const GpuHostTables& host_;
  Session& session_;
  const AnyView* copy_;
  Uploader uploader_;

  const Rows* rows_ = nullptr;
  const AnyView* origin_ = nullptr;  ///< What the rows are on the device, or are picked from there.
  DataType type_ = DataType::float32;  ///< As kernels read them.
  Event arrived_;
  Event released_[2];
  std::int64_t resident_rows_ = 0;
  std::int64_t resident_weights_ = 0;
};

}  // namespace tilemeans::detail
