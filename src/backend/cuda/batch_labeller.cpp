#include "src/backend/cuda/batch_labeller.hpp"

#include <algorithm>
#include <utility>

#include "src/backend/cuda/row_feed.hpp"
#include "src/backend/cuda/search.hpp"
#include "src/backend/cuda/strided_copy.hpp"

namespace tilemeans::detail {
namespace {

class BatchLabeller final : public GpuBatchLabeller {
 public:
  BatchLabeller(const PlannedJob& planned, std::unique_ptr<Session> session, Centroids centroids,
                Scaling scaling, HostMemory& host_memory)
      : job_(planned.job),
        plan_(planned.plan),
        session_(std::move(session)),
        stream_(session_->stream),
        standardizes_(scaling.standardizes()),
        to_unit_length_(scaling.to_unit_length),
        transfer_memory_(host_memory, bytes_of<GpuTransferBuffers>(job_, plan_)),
        table_memory_(host_memory, bytes_of<GpuHostTables>(job_, plan_)),
        device_(sliced<GpuWorkspace>(job_, plan_, session_->memory.data())),
        transfer_(sliced<GpuTransferBuffers>(job_, plan_, transfer_memory_.data())),
        host_(sliced<GpuHostTables>(job_, plan_, table_memory_.data())),
        search_(job_, plan_, device_, host_, host_memory, *session_) {
    const DrainGuard drain(stream_);
    if (standardizes_) {
      stream_.copy(device_.means, scaling.means.data(), job_.features);
      stream_.copy(device_.scales, scaling.scales.data(), job_.features);
    }
    search_.begin(centroids, Goal::labels);
    stream_.wait();
  }

  bool label(const AnyView& batch, double largest, std::int32_t* labels, bool labels_on_device,
             Stream labels_stream) override {
    if (batch.rows == 0) return true;
    const int ordinal = session_->spec.ordinal;
    const DeviceScope scope(ordinal);
    const DrainGuard drain(stream_);
    if (batch.on_device) {
      require_on_device(batch.data, ordinal, "the rows");
      caller_ready_.order(batch.stream, stream_);
    }
    if (labels_on_device) {
      require_on_device(labels, ordinal, "the labels");
      caller_ready_.order(labels_stream, stream_);
    }

    stream_.fill(device_.counters, 1);
    const std::int64_t piece_rows = batch.on_device ? plan_.chunk_rows : plan_.staging_rows;
    for (std::int64_t first = 0; first < batch.rows; first += piece_rows) {
      const std::int64_t count = std::min(piece_rows, batch.rows - first);
      const std::int32_t* found =
          search_.nearest(plain_rows(rows_of(batch, first, count), largest));
      stream_.copy(labels_on_device ? labels + first : transfer_.labels[0], found, count);
      stream_.copy(transfer_.counters, device_.counters, 1);
      stream_.wait();
      if (transfer_.counters->values_refused != 0) return false;
      if (!labels_on_device) std::copy_n(transfer_.labels[0], count, labels + first);
    }
    return true;
  }

 private:
  /// Host rows travel in their stored type, so that one kernel converts and checks all batches.
  Chunk plain_rows(AnyView view, double largest) {
    if (!view.on_device) {
      pack_rows(view, transfer_.rows[0], view.features);
      stream_.copy(device_.rows[1], transfer_.rows[0],
                   view.rows * view.features * size_of(view.type));
      view.data = device_.rows[1];
      view.row_stride = view.features;
      view.feature_stride = 1;
    }
    check_launch(convert_rows({.view = view,
                               .means = standardizes_ ? device_.means : nullptr,
                               .scales = standardizes_ ? device_.scales : nullptr,
                               .to_unit_length = to_unit_length_,
                               .largest = largest,
                               .counters = device_.counters,
                               .rows = device_.rows[0]},
                              stream_.get()),
                 "convert_rows");
    return {.rows = {device_.rows[0], view.features, static_cast<std::int32_t>(view.rows),
                     view.type == DataType::float64}};
  }

  Job job_;
  GpuPlan plan_;
  std::unique_ptr<Session> session_;
  const OwnedStream& stream_;
  bool standardizes_;
  bool to_unit_length_;
  TransferBuffer transfer_memory_;
  HostArray<std::byte> table_memory_;
  GpuWorkspace device_;
  GpuTransferBuffers transfer_;
  GpuHostTables host_;
  Search search_;
  Event caller_ready_;
};

}  // namespace

std::unique_ptr<GpuBatchLabeller> make_batch_labeller(const PlannedJob& planned,
                                                      std::unique_ptr<Session> session,
                                                      Centroids centroids, Scaling scaling,
                                                      HostMemory& host_memory) {
  return std::make_unique<BatchLabeller>(planned, std::move(session), centroids, scaling,
                                         host_memory);
}

}  // namespace tilemeans::detail
