#include "src/backend/cuda/sum_keeper.hpp"

#include <algorithm>
#include <atomic>

#include "src/backend/sum_writer.hpp"

namespace tilemeans::detail {
namespace {

/// Copying this much that has not changed is faster than starting another copy.
constexpr std::int64_t bridged_bytes = std::int64_t{128} << 10;

constexpr unsigned char no_label_byte = 0xff;

}  // namespace

SumKeeper::SumKeeper(const BackendContext& context, const Job& job, const GpuPlan& plan,
                     const GpuWorkspace& device, const GpuTransferBuffers& transfer,
                     const GpuHostTables& host, Session& session)
    : context_(context),
      job_(job),
      plan_(plan),
      device_(device),
      transfer_(transfer),
      host_(host),
      session_(session),
      stream_(session.stream) {
  if (job.task != Task::fit || plan.keeps_row_state || plan.chunk_rows >= job.rows) return;
  if (plan.spills_labels) {
    summed_labels_.emplace(context.spill_directory);
  } else {
    summed_labels_.emplace(context.host_memory, job.rows * std::int64_t{sizeof(std::int32_t)});
  }
}

void SumKeeper::begin(const ClusterSums& sums, PassCounts* counts) {
  const bool on_host = !plan_.residents.has_arrays();
  sums_ = sums;
  on_device_ = on_host ? ClusterSums{sums.layout, sums.count, device_.sums, device_.touched} : sums;
  device_counts_ = counts;
  host_counts_ = {};
  if (on_host && plan_.keeps_sums) stream_.fill(on_device_.touched, sums.count);
  if (!first_pass_) return;
  const std::int64_t limbs = sums.count * sums.layout.record_limbs();
  if (on_host) {
    std::fill_n(sums.limbs, limbs, Limb{0});
    std::fill_n(sums.touched, sums.count, std::uint8_t{1});
  } else {
    stream_.fill(sums.touched, sums.count, 1);
  }
  if (plan_.keeps_sums) stream_.fill(on_device_.limbs, limbs);
  if (plan_.keeps_row_state) stream_.fill(device_.summed_labels, job_.rows, no_label_byte);
}

/// With a single chunk there is no store, and the labels simply stay in the transfer buffer.
const std::int32_t* SumKeeper::load_summed_labels(ChunkSpan span) const {
  std::int32_t* buffer = transfer_.summed_labels[span.slot];
  if (first_pass_) {
    std::fill_n(buffer, span.count, -1);
  } else if (summed_labels_) {
    return summed_labels_->load(span.first, span.count, buffer);
  }
  return buffer;
}

void SumKeeper::queue(ChunkSpan span, const Chunk& chunk, const std::int32_t* labels,
                      Limb uncounted_pairs) {
  if (!plan_.keeps_row_state) stream_.copy(transfer_.labels[span.slot], labels, span.count);
  if (!plan_.keeps_sums) {
    host_counts_.pairs_scored += uncounted_pairs;
    return;
  }
  if (!plan_.keeps_row_state) {
    stream_.copy(device_.summed_labels, load_summed_labels(span), span.count);
  }
  check_launch(move_changed_rows({.rows = chunk.rows,
                                  .weights = chunk.weights,
                                  .labels = labels,
                                  .summed_labels = device_.summed_labels +
                                                   (plan_.keeps_row_state ? span.first : 0),
                                  .layout = job_.sums,
                                  .sums = on_device_.limbs,
                                  .touched = on_device_.touched,
                                  .counters = device_counts_,
                                  .uncounted_pairs = uncounted_pairs},
                                 stream_.get()),
               "move_changed_rows");
}

void SumKeeper::complete(const Rows& rows, ChunkSpan span) {
  if (!plan_.keeps_sums) move_rows_on_host(rows, span);
  const std::int32_t* labels = transfer_.labels[span.slot];
  if (summed_labels_) {
    summed_labels_->store(span.first, span.count, labels);
  } else {
    std::copy_n(labels, span.count, transfer_.summed_labels[span.slot]);
  }
}

void SumKeeper::move_rows_on_host(const Rows& rows, ChunkSpan span) {
  const std::int32_t* from = load_summed_labels(span);
  const std::int32_t* to = transfer_.labels[span.slot];
  const auto workers = static_cast<int>(std::min<std::int64_t>(job_.threads, plan_.staging_rows));
  const std::int64_t piece = plan_.staging_rows / workers;
  SumLocks locks;
  std::atomic<Limb> changed = 0;
  const auto move_piece = [&](std::int64_t index, int worker) {
    std::int64_t first = index * piece;
    std::int64_t end = std::min<std::int64_t>(first + piece, span.count);
    while (first < end && from[first] == to[first]) ++first;
    while (first < end && from[end - 1] == to[end - 1]) --end;
    if (first == end) return;
    const RowBlock block =
        rows.read(span.first + first, end - first,
                  host_.row_scratch + worker * piece * job_.scratch_bytes_per_row);
    SumWriter writer(sums_, rows.type(), !first_pass_, nullptr, &locks);
    Limb moved = 0;
    for (std::int64_t row = first; row < end; ++row) {
      if (from[row] == to[row]) continue;
      writer.move(block.row(row - first, rows.row_bytes()), block.weight_pointer(row - first),
                  from[row], to[row]);
      ++moved;
    }
    changed += moved;
    context_.poll(0);
  };
  context_.pool.run(ceil_div<std::int64_t>(span.count, piece), workers, move_piece);
  host_counts_.rows_changed += changed;
}

void SumKeeper::finish(PassCounts* counts) {
  first_pass_ = false;
  if (plan_.residents.has_arrays()) return;
  stream_.copy(&transfer_.totals->counts, device_counts_, 1);
  session_.wait();
  if (plan_.keeps_sums) download_touched();
  *counts += host_counts_;
  *counts += transfer_.totals->counts;
}

void SumKeeper::download_touched() {
  stream_.copy(host_.touched, device_.touched, job_.k);
  stream_.wait();
  const std::int64_t limbs = job_.sums.record_limbs();
  const std::int64_t bridged = bridged_bytes / (limbs * std::int64_t{sizeof(Limb)});
  for (std::int64_t first = 0; first < job_.k; ++first) {
    if (host_.touched[first] == 0) continue;
    std::int64_t last = first;
    for (std::int64_t next = first; next < job_.k && next <= last + bridged + 1; ++next) {
      if (host_.touched[next] == 0) continue;
      sums_.touched[next] = 1;
      last = next;
    }
    stream_.copy(sums_.record(first), device_.sums + first * limbs, (last + 1 - first) * limbs);
    first = last;
  }
  stream_.wait();
}

}  // namespace tilemeans::detail
