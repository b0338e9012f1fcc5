#include "src/backend/cuda/cuda_backend.hpp"

#include <algorithm>
#include <utility>

#include "src/backend/cuda/row_feed.hpp"
#include "src/backend/cuda/search.hpp"
#include "src/backend/cuda/sum_keeper.hpp"

namespace tilemeans::detail {
namespace {

template <class T>
std::span<T> first_of(T* values, std::int64_t count) {
  return {values, static_cast<std::size_t>(count)};
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(BackendContext context, const Job& job, GpuPlan plan,
              std::unique_ptr<Session> session)
      : context_(std::move(context)),
        job_(job),
        plan_(std::move(plan)),
        session_(std::move(session)),
        stream_(session_->stream),
        transfer_memory_(context_.host_memory, bytes_of<GpuTransferBuffers>(job_, plan_)),
        table_memory_(context_.host_memory, bytes_of<GpuHostTables>(job_, plan_)),
        device_(sliced<GpuWorkspace>(job_, plan_, session_->memory.data())),
        transfer_(sliced<GpuTransferBuffers>(job_, plan_, transfer_memory_.data())),
        host_(sliced<GpuHostTables>(job_, plan_, table_memory_.data())),
        feed_(context_, job_, plan_, device_, transfer_, transfer_memory_.pinned(), stream_),
        search_(job_, plan_, device_, host_, context_.host_memory, *session_,
                [this] { context_.poll(0); }),
        sums_(context_, job_, plan_, device_, transfer_, host_, stream_) {}

  AssignmentCounts sum_clusters(Centroids centroids, const ClusterSums& sums) override {
    const Step step(*this);
    stream_.fill(device_.counters, 1);
    search_.begin(centroids, Goal::labels);
    sums_.begin(sums);
    run_pass(
        plan_.keeps_sums,
        [&](ChunkSpan span, const Chunk& chunk) {
          sums_.queue(span, chunk, search_.nearest(chunk));
        },
        [&](ChunkSpan span) { sums_.complete(span); });
    stream_.copy(transfer_.counters, device_.counters, 1);
    const std::int64_t changed_on_host = sums_.finish();
    stream_.wait();
    const PassCounters& counted = *transfer_.counters;
    return {.rows_changed = changed_on_host + static_cast<std::int64_t>(counted.rows_changed),
            .pairs_scored = search_.unpruned_pairs() + static_cast<double>(counted.pairs_scored)};
  }

  void label(Centroids centroids, bool with_distances, const NearestSink& sink) override {
    const Step step(*this);
    search_.begin(centroids, with_distances ? Goal::labels_and_distances : Goal::labels);
    run_pass(
        false,
        [&](ChunkSpan span, const Chunk& chunk) {
          stream_.copy(transfer_.labels[span.slot], search_.nearest(chunk), span.count);
          if (with_distances) download_distances(span);
        },
        [&](ChunkSpan span) {
          sink(span.first, first_of(transfer_.labels[span.slot], span.count),
               first_of(transfer_.distances[span.slot], with_distances ? span.count : 0));
        });
  }

  void lower_distances(Centroids seeds, RowStore& distances) override {
    const Step step(*this);
    search_.begin(seeds, Goal::lower_distances);
    run_pass(
        false,
        [&](ChunkSpan span, const Chunk& chunk) {
          upload_distances(span, distances);
          search_.nearest(chunk);
          download_distances(span);
        },
        [&](ChunkSpan span) {
          distances.store(span.first, span.count, transfer_.distances[span.slot]);
        });
  }

  void sum_gains(Centroids candidates, const RowStore& distances, double unit,
                 std::span<std::uint64_t> gains) override {
    const Step step(*this);
    for (std::int64_t first = 0; first < candidates.count; first += plan_.page_centroids) {
      const std::int64_t count = std::min(plan_.page_centroids, candidates.count - first);
      stream_.fill(device_.gains, count);
      search_.begin(candidates.slice(first, count), Goal::gains);
      run_pass(
          true,
          [&](ChunkSpan span, const Chunk& chunk) {
            upload_distances(span, distances);
            search_.add_gains(chunk, unit);
          },
          [](ChunkSpan /*span*/) {}, first + count == candidates.count);
      stream_.copy_bytes(&gains[first], device_.gains, count * std::int64_t{sizeof(std::uint64_t)});
      stream_.wait();
    }
  }

  void all_distances(Centroids centroids, const AllDistancesSink& sink) override {
    const Step step(*this);
    constexpr std::int64_t bytes = sizeof(double);
    run_pass(
        false,
        [&](ChunkSpan span, const Chunk& chunk) {
          for (std::int64_t first = 0; first < centroids.count; first += plan_.page_centroids) {
            const std::int64_t count = std::min(plan_.page_centroids, centroids.count - first);
            if (count < centroids.count || span.first == 0) {
              stream_.copy(device_.centroids, centroids[first], count * centroids.features);
              context_.poll(0);
            }
            check_launch(
                measure_all_pairs(chunk.rows, device_.centroids, static_cast<std::int32_t>(count),
                                  device_.distances, stream_.get()),
                "measure_all_pairs");
            stream_.copy_lines(transfer_.distances[span.slot] + first, centroids.count * bytes,
                               device_.distances, count * bytes, count * bytes, span.count);
          }
        },
        [&](ChunkSpan span) {
          sink(span.first, first_of(transfer_.distances[span.slot], span.count * centroids.count));
        });
  }

  void forget_centroids() override { search_.forget_centroids(); }

 private:
  /// A step runs on its own GPU, and leaves nothing in flight however it ends.
  struct Step {
    explicit Step(const CudaBackend& backend)
        : scope(backend.session_->spec.ordinal),
          work(backend.stream_),
          uploads(backend.feed_.uploads()) {}

    DeviceScope scope;
    DrainGuard work;
    DrainGuard uploads;
  };

  /// Calls queue(span, chunk) for each chunk, and complete(span) once its kernels have run. While
  /// one chunk computes, the host completes the one before and sends the one after.
  template <class Queue, class Complete>
  void run_pass(bool with_weights, Queue queue, Complete complete, bool reports_rows = true) {
    const std::int64_t chunks = ceil_div(job_.rows, plan_.chunk_rows);
    const auto span = [&](std::int64_t index) {
      const std::int64_t first = index * plan_.chunk_rows;
      return ChunkSpan{first,
                       static_cast<std::int32_t>(std::min(plan_.chunk_rows, job_.rows - first)),
                       static_cast<int>(index % 2)};
    };
    for (std::int64_t index = 0; index <= chunks; ++index) {
      if (index < chunks) {
        const ChunkSpan next = span(index);
        feed_.send(next, with_weights);
        queue(next, feed_.receive(next, with_weights));
        computed_[next.slot].record(stream_.get());
      }
      if (index > 0) {
        const ChunkSpan previous = span(index - 1);
        computed_[previous.slot].wait();
        complete(previous);
        context_.poll(reports_rows ? previous.count : 0);
      }
    }
  }

  void upload_distances(ChunkSpan span, const RowStore& distances) {
    double* buffer = transfer_.distances[span.slot];
    const double* values = distances.load(span.first, span.count, buffer);
    if (values != buffer) std::copy_n(values, span.count, buffer);
    stream_.copy(device_.distances, buffer, span.count);
  }

  void download_distances(ChunkSpan span) {
    stream_.copy(transfer_.distances[span.slot], device_.distances, span.count);
  }

  BackendContext context_;
  Job job_;
  GpuPlan plan_;
  std::unique_ptr<Session> session_;
  const OwnedStream& stream_;
  TransferBuffer transfer_memory_;
  HostArray<std::byte> table_memory_;
  GpuWorkspace device_;
  GpuTransferBuffers transfer_;
  GpuHostTables host_;
  RowFeed feed_;
  Search search_;
  SumKeeper sums_;
  Event computed_[2];
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(const BackendContext& context, const Job& job,
                                           const GpuPlan& plan, std::unique_ptr<Session> session) {
  return std::make_unique<CudaBackend>(context, job, plan, std::move(session));
}

}  // namespace tilemeans::detail
