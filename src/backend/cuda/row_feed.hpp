#pragma once

#include <cstdint>

#include "src/backend/backend.hpp"
#include "src/backend/cuda/search.hpp"

namespace tilemeans::detail {

/// A chunk's place among the rows, and which of each pair of buffers it uses.
struct ChunkSpan {
  std::int64_t first;
  std::int32_t count;
  int slot;
};

/// The rows of `view` from `first` on.
AnyView rows_of(const AnyView& view, std::int64_t first, std::int64_t count);

/// Brings chunks of any input to the kernels. Uploads run on a stream of their own, through two
/// staging buffers, so reading, copying and computing all overlap.
class RowFeed {
 public:
  RowFeed(const BackendContext& context, const Job& job, const GpuPlan& plan,
          const GpuWorkspace& device, const GpuTransferBuffers& staging, bool pinned,
          const OwnedStream& work);

  /// Starts the chunk's upload, if it needs one. No kernel may still be reading its slot.
  void send(ChunkSpan span, bool with_weights);

  /// A chunk that was sent, for kernels queued on the work stream from now on.
  Chunk receive(ChunkSpan span, bool with_weights);

  const OwnedStream& uploads() const { return uploads_; }

 private:
  std::byte* rows_place(ChunkSpan span) const;
  double* weights_place(ChunkSpan span) const;
  void upload_rows(std::int64_t first, std::int64_t count, std::byte* destination);

  const BackendContext& context_;
  const Job& job_;
  const GpuPlan& plan_;
  const GpuWorkspace& device_;
  const GpuTransferBuffers& staging_;
  bool pinned_;
  const OwnedStream& work_;

  OwnedStream uploads_;
  Event arrived_[2];
  Event staging_free_[2];
  int next_staging_ = 0;
  std::int64_t resident_rows_ = 0;
  std::int64_t resident_weights_ = 0;
};

}  // namespace tilemeans::detail
