#include "src/backend/cuda/cuda_passes.hpp"

#include <algorithm>
#include <exception>

namespace tilemeans::detail {
namespace {

template <class T>
std::span<T> first_of(T* values, std::int64_t count) {
  return {values, static_cast<std::size_t>(count)};
}

std::optional<RowSample> own_sample(const BackendContext& context, const Job& job,
                                    const GpuPlan& plan) {
  if (!samples_rows(job, plan)) return std::nullopt;
  return RowSample(context.all_rows, context.all_rows.view() != nullptr, context.host_memory);
}

}  // namespace

/// A pass runs on its own GPU, and leaves nothing in flight if it fails.
class CudaPasses::InPass : Immovable {
 public:
  explicit InPass(const CudaPasses& passes)
      : passes_(passes), scope_(passes.session_.spec.ordinal) {}
  ~InPass() {
    if (std::uncaught_exceptions() > exceptions_) passes_.end_failed_work();
  }

 private:
  const CudaPasses& passes_;
  DeviceScope scope_;
  int exceptions_ = std::uncaught_exceptions();
};

CudaPasses::CudaPasses(const BackendContext& context, const Rows& rows, const Job& job,
                       const GpuPlan& plan, Session& session, const ResidentViews& residents)
    : Passes(context, rows, job, plan.seed_distances_on_disk),
      job_(as_met_on_gpu(job, plan.residents)),
      plan_(plan),
      session_(session),
      stream_(session.stream),
      table_memory_(context.host_memory, bytes_of<GpuHostTables>(job_, plan_)),
      device_(sliced<GpuWorkspace>(job_, plan_, session.workspace.value().data())),
      transfer_(sliced<GpuTransferBuffers>(job_, plan_, session.transfer.value().data())),
      host_(sliced<GpuHostTables>(job_, plan_, table_memory_.data())),
      sample_(own_sample(context, job_, plan_)),
      feed_(this->context(), job_, plan_, device_, transfer_, host_, session,
            job.of_call ? residents.rows : nullptr),
      search_(this->context(), job_, plan_, device_, transfer_, host_, session,
              sample_ ? sample_->rows() : residents.frame_sample),
      sums_(this->context(), job_, plan_, device_, transfer_, host_, session) {
  stream_.fill(device_.abandoned, 1);
  feed_.select(rows);
}

// Without a failure, the fit goes on from whatever is still queued.
CudaPasses::~CudaPasses() {
  if (std::uncaught_exceptions() > exceptions_at_start_) end_failed_work();
  session_.drain();
}

/// Passes that serve outlive a refused batch, so their session must stay of use.
void CudaPasses::end_failed_work() const noexcept {
  if (job_.serves) return session_.drain();
  session_.wind_down();
}

void CudaPasses::swap_rows(const Rows& rows) {
  const InPass pass(*this);
  Passes::swap_rows(rows);
  feed_.select(rows);
  sums_.start_afresh();
}

/// Calls queue(span, chunk) for each chunk. Only with `complete` does the host wait for a chunk's
/// kernels, and it completes that chunk while the next one computes.
template <class Queue, class Complete>
void CudaPasses::run_pass(bool with_weights, Queue queue, Complete complete) {
  const std::int64_t chunks = ceil_div(rows().count(), plan_.chunk_rows);
  const auto span = [&](std::int64_t index) {
    const std::int64_t first = index * plan_.chunk_rows;
    return ChunkSpan{first,
                     static_cast<std::int32_t>(std::min(plan_.chunk_rows, rows().count() - first)),
                     static_cast<int>(index % 2)};
  };
  constexpr bool completes = !std::is_null_pointer_v<Complete>;
  for (std::int64_t index = 0; index <= chunks; ++index) {
    if (index < chunks) {
      const ChunkSpan next = span(index);
      queue(next, feed_.bring(next, with_weights));
      feed_.release(next);
      if (completes) computed_[next.slot].record(stream_.get());
    }
    if (index == 0) continue;
    const ChunkSpan previous = span(index - 1);
    if constexpr (completes) {
      session_.wait_for(computed_[previous.slot]);
      complete(previous);
    }
    context().poll(previous.count);
  }
}

const std::int32_t* CudaPasses::label_chunk(const Chunk& chunk) {
  if (imposed_labels() == nullptr) return search_.nearest(chunk, device_.distances);
  return search_.follow(chunk, imposed_labels() + chunk.first, device_.distances);
}

void CudaPasses::sum_clusters(Centroids centroids, const ClusterSums& sums, PassCounts* counts) {
  const InPass pass(*this);
  PassCounts* const on_device = has_arrays() ? counts : &device_.totals->counts;
  if (!has_arrays()) stream_.fill(on_device, 1);
  search_.begin(centroids, Goal::labels, on_device);
  sums_.begin(sums, on_device);
  const auto queue = [&](ChunkSpan span, const Chunk& chunk) {
    const std::int32_t* const labels = label_chunk(chunk);
    sums_.queue(span, chunk, labels, search_.take_uncounted_pairs());
  };
  if (plan_.keeps_row_state) {
    run_pass(true, queue);
  } else {
    run_pass(plan_.keeps_sums, queue, [&](ChunkSpan span) { sums_.complete(rows(), span); });
  }
  sums_.finish(counts);
}

void CudaPasses::label(Centroids centroids, const LabelOutputs& outputs) {
  const DeviceLabels& device_labels = outputs.device_labels;
  const bool go_to_another_gpu =
      device_labels.data != nullptr && !job_.serves &&
      device_holding(device_labels.data, "the labels") != session_.spec.ordinal;
  if (go_to_another_gpu || (!outputs.sizes.empty() && device_.sizes == nullptr))
    return Passes::label(centroids, outputs);
  const InPass pass(*this);
  if (device_labels.data != nullptr) {
    require_on_device(device_labels.data, session_.spec.ordinal, "the labels");
    caller_ready_.order(device_labels.stream, stream_);
  }
  const bool sums = outputs.inertia != nullptr;
  if (sums) *outputs.inertia = {};
  stream_.fill(device_.totals, 1);
  if (!outputs.sizes.empty()) stream_.fill(device_.sizes, centroids.count);
  search_.begin(centroids,
                sums || outputs.sink_takes_distances ? Goal::labels_and_distances : Goal::labels,
                &device_.totals->counts);

  const auto queue = [&](ChunkSpan span, const Chunk& chunk) {
    const std::int32_t* const labels = label_chunk(chunk);
    if (!outputs.sizes.empty()) {
      check_launch(count_sizes(labels, span.count, centroids.count, device_.sizes, stream_.get()),
                   "count_sizes");
    }
    if (sums) {
      check_launch(add_exactly(device_.distances, chunk.weights, span.count,
                               &device_.totals->inertia[0], stream_.get()),
                   "add_exactly");
      // The limbs carry on the host.
      if (span.first >> 29 != (span.first + span.count) >> 29) download_totals(outputs.inertia);
    }
    if (device_labels.data != nullptr)
      stream_.copy(device_labels.data + span.first, labels, span.count);
    if (!outputs.sink) return;
    stream_.copy(transfer_.labels[span.slot], labels, span.count);
    if (outputs.sink_takes_distances)
      stream_.copy(transfer_.distances[span.slot], device_.distances, span.count);
  };
  if (outputs.sink) {
    run_pass(sums, queue, [&](ChunkSpan span) {
      outputs.sink(
          span.first, first_of(transfer_.labels[span.slot], span.count),
          first_of(transfer_.distances[span.slot], outputs.sink_takes_distances ? span.count : 0));
    });
  } else {
    run_pass(sums, queue);
  }

  const bool may_refuse = job_.serves && rows().on_device();
  if (!outputs.sizes.empty()) stream_.copy(transfer_.sizes, device_.sizes, centroids.count);
  if (sums || may_refuse || !outputs.sink || !outputs.sizes.empty())
    download_totals(outputs.inertia);
  std::copy_n(transfer_.sizes, outputs.sizes.size(), outputs.sizes.begin());
  if (may_refuse && transfer_.totals->refused != 0) name_refused_row();
}

void CudaPasses::download_totals(ExactSum* inertia) {
  stream_.copy(transfer_.totals, device_.totals, 1);
  stream_.fill(device_.totals, 1);
  session_.wait();
  if (inertia != nullptr) inertia->merge(&transfer_.totals->inertia[0]);
}

void CudaPasses::name_refused_row() const {
  for (std::int64_t first = 0; first < rows().count(); first += plan_.staging_rows) {
    context().check(rows().read(first, std::min(plan_.staging_rows, rows().count() - first),
                                transfer_.rows[0]));
  }
}

void CudaPasses::deliver_nearest(Centroids centroids, bool with_distances,
                                 const NearestSink& sink) {
  label(centroids, {.sink = std::cref(sink), .sink_takes_distances = with_distances});
}

void CudaPasses::all_distances(Centroids centroids, const AllDistancesSink& sink) {
  const InPass pass(*this);
  constexpr std::int64_t bytes = sizeof(double);
  run_pass(
      false,
      [&](ChunkSpan span, const Chunk& chunk) {
        for (std::int64_t first = 0; first < centroids.count; first += plan_.page_centroids) {
          const std::int64_t count = std::min(plan_.page_centroids, centroids.count - first);
          if (count < centroids.count || span.first == 0) {
            stream_.copy(device_.centroids, centroids[first], count * centroids.features);
            context().poll(0);
          }
          check_launch(
              measure_all_pairs(chunk.rows, device_.centroids, static_cast<std::int32_t>(count),
                                device_.distances, stream_.get()),
              "measure_all_pairs");
          stream_.copy_lines(transfer_.distances[span.slot] + first, centroids.count * bytes,
                             device_.distances, count * bytes, count * bytes, span.count);
          session_.pace(0x1p8 * span.count * static_cast<double>(count * centroids.features));
        }
      },
      [&](ChunkSpan span) {
        sink(span.first, first_of(transfer_.distances[span.slot], span.count * centroids.count));
      });
}

void CudaPasses::list_nearest(Centroids centroids, const double* prices,
                              const NeighbourSink& sink) {
  const InPass pass(*this);
  search_.begin_listing(centroids, prices);
  run_pass(
      false,
      [&](ChunkSpan span, const Chunk& chunk) {
        stream_.copy(transfer_.neighbours[span.slot], search_.list(chunk),
                     span.count * job_.listed);
      },
      [&](ChunkSpan span) {
        sink(span.first, first_of(transfer_.neighbours[span.slot], span.count * job_.listed));
      });
}

// Seeding and rankings, where the arrays are on the device.

void CudaPasses::update_seed_distances(Centroids seeds) {
  if (!has_seed_distances()) {
    check_launch(set_infinite(device_.seed_distances, rows().count(), stream_.get()),
                 "set_infinite");
  }
  count_seeds(seeds, [&](Centroids some) {
    search_.begin(some, Goal::lower_distances, &device_.totals->counts);
    run_pass(false, [&](ChunkSpan span, const Chunk& chunk) {
      search_.nearest(chunk, device_.seed_distances + span.first);
    });
  });
}

void CudaPasses::rank_chunk(const Chunk& chunk, RowRanking rule, const double* distances,
                            std::span<Ranked> ranking) {
  check_launch(improve_ranking({.ranking = ranking.data(),
                                .size = std::ssize(ranking),
                                .has_entries = chunk.first > 0,
                                .sort = device_.sort,
                                .rows = chunk.rows.count,
                                .first_row = rows().first() + chunk.first,
                                .rule = rule,
                                .distances = distances,
                                .weights = chunk.weights},
                               stream_.get()),
               "improve_ranking");
}

void CudaPasses::draw_rows(Centroids seeds, RandomStream random, std::span<Ranked> drawn) {
  if (!has_arrays()) return Passes::draw_rows(seeds, random, drawn);
  const InPass pass(*this);
  if (seeds.count > 0) update_seed_distances(seeds);
  // A draw reads no values.
  for (std::int64_t first = 0; first < rows().count(); first += plan_.chunk_rows) {
    const auto count =
        static_cast<std::int32_t>(std::min(plan_.chunk_rows, rows().count() - first));
    rank_chunk(feed_.bring_weights({first, count, 0}), {.random = random},
               seeds.count > 0 ? device_.seed_distances + first : nullptr, drawn);
    session_.pace(0x1p16 * static_cast<double>(count + std::ssize(drawn)));
  }
}

void CudaPasses::find_farthest_rows(Centroids centroids, std::span<Ranked> farthest) {
  if (!has_arrays()) return Passes::find_farthest_rows(centroids, farthest);
  const InPass pass(*this);
  search_.begin(centroids, Goal::labels_and_distances, &device_.totals->counts);
  run_pass(true, [&](ChunkSpan /*span*/, const Chunk& chunk) {
    search_.nearest(chunk, device_.distances);
    rank_chunk(chunk, {.by_chance = false}, device_.distances, farthest);
  });
}

void CudaPasses::gather_rows(std::span<const Ranked> wanted, double* out) {
  if (!has_arrays()) return Passes::gather_rows(wanted, out);
  const InPass pass(*this);
  const std::int64_t features = job_.features;
  if (feed_.stays_on_device()) {
    stream_.fill(out, std::ssize(wanted) * features);
    run_pass(false, [&](ChunkSpan span, const Chunk& chunk) {
      check_launch(gather_ranked(chunk.rows, rows().first() + span.first, wanted.data(),
                                 std::ssize(wanted), out, stream_.get()),
                   "gather_ranked");
    });
    return;
  }
  // A few rows are not worth streaming all of them for.
  for (std::size_t done = 0; done < wanted.size(); done += transfer_.wanted_count) {
    const auto count =
        std::min<std::int64_t>(transfer_.wanted_count, std::ssize(wanted.subspan(done)));
    stream_.copy(transfer_.wanted, wanted.data() + done, count);
    session_.wait();
    Passes::gather_rows(first_of(transfer_.wanted, count), transfer_.gathered);
    stream_.copy(out + done * features, transfer_.gathered, count * features);
  }
}

void CudaPasses::weigh_on_chunk(const Chunk& chunk, const double* distances, const Jury* jury,
                                Limb* gains) {
  check_launch(seat_jurors({jury, chunk.rows.count, rows().first() + chunk.first, distances,
                            chunk.weights, device_.distances},
                           stream_.get()),
               "seat_jurors");
  search_.add_gains(chunk, device_.distances, jury, gains);
}

void CudaPasses::sum_gains(Centroids seeds, Centroids candidates, const Jury* jury, Limb* gains) {
  if (!has_arrays()) return Passes::sum_gains(seeds, candidates, jury, gains);
  const InPass pass(*this);
  update_seed_distances(seeds);
  stream_.fill(gains, candidates.count);
  search_.begin(candidates, Goal::gains, &device_.totals->counts);
  run_pass(true, [&](ChunkSpan span, const Chunk& chunk) {
    weigh_on_chunk(chunk, device_.seed_distances + span.first, jury, gains);
  });
}

// Seeding where they are on the host.

void CudaPasses::upload_distances(ChunkSpan span, const RowStore& distances) {
  double* buffer = transfer_.distances[span.slot];
  const double* values = distances.load(span.first, span.count, buffer);
  if (values != buffer) std::copy_n(values, span.count, buffer);
  stream_.copy(device_.distances, buffer, span.count);
}

void CudaPasses::lower_distances(Centroids seeds, RowStore& distances) {
  const InPass pass(*this);
  search_.begin(seeds, Goal::lower_distances, &device_.totals->counts);
  run_pass(
      false,
      [&](ChunkSpan span, const Chunk& chunk) {
        upload_distances(span, distances);
        search_.nearest(chunk, device_.distances);
        stream_.copy(transfer_.distances[span.slot], device_.distances, span.count);
      },
      [&](ChunkSpan span) {
        distances.store(span.first, span.count, transfer_.distances[span.slot]);
      });
}

void CudaPasses::weigh_candidates(Centroids candidates, const RowStore& distances, const Jury& jury,
                                  Limb* gains) {
  const InPass pass(*this);
  stream_.copy(device_.jury, &jury, 1);
  for (std::int64_t first = 0; first < candidates.count; first += plan_.page_centroids) {
    const std::int64_t count = std::min(plan_.page_centroids, candidates.count - first);
    stream_.fill(device_.gains, count);
    search_.begin(candidates.slice(first, count), Goal::gains, &device_.totals->counts);
    run_pass(
        true,
        [&](ChunkSpan span, const Chunk& chunk) {
          upload_distances(span, distances);
          weigh_on_chunk(chunk, device_.distances, device_.jury, device_.gains);
        },
        [](ChunkSpan /*span*/) {});
    stream_.copy(gains + first, device_.gains, count);
    stream_.wait();
  }
}

}  // namespace tilemeans::detail
