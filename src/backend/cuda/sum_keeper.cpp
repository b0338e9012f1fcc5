#include "src/backend/cuda/sum_keeper.hpp"

#include <algorithm>

#include "kernels/cuda/row_terms.hpp"

namespace tilemeans::detail {
namespace {

/// Copying this much that has not changed is faster than starting another copy.
constexpr std::int64_t bridged_bytes = std::int64_t{128} << 10;

constexpr unsigned char no_label_byte = 0xff;

}  // namespace

SumKeeper::SumKeeper(const BackendContext& context, const Job& job, const GpuPlan& plan,
                     const GpuWorkspace& device, const GpuTransferBuffers& transfer,
                     const GpuHostTables& host, const OwnedStream& stream)
    : context_(context),
      job_(job),
      plan_(plan),
      device_(device),
      transfer_(transfer),
      host_(host),
      stream_(stream) {
  if (job.task != Task::fit || plan.keeps_row_state || plan.chunk_rows >= job.rows) return;
  if (plan.spills_labels) {
    summed_labels_.emplace(context.spill_directory);
  } else {
    summed_labels_.emplace(context.host_memory, job.rows * std::int64_t{sizeof(std::int32_t)});
  }
}

void SumKeeper::begin(const ClusterSums& sums) {
  sums_ = sums;
  changed_on_host_ = 0;
  if (plan_.keeps_sums) stream_.fill(device_.touched, job_.k);
  if (!first_pass_) return;
  const std::int64_t limbs = job_.k * job_.sums.record_limbs();
  std::fill_n(sums.limbs, limbs, Limb{0});
  std::fill_n(sums.touched, job_.k, std::uint8_t{1});
  if (plan_.keeps_sums) stream_.fill(device_.sums, limbs);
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

void SumKeeper::queue(ChunkSpan span, const Chunk& chunk, const std::int32_t* labels) {
  if (!plan_.keeps_row_state) stream_.copy(transfer_.labels[span.slot], labels, span.count);
  if (!plan_.keeps_sums) return;
  if (!plan_.keeps_row_state) {
    stream_.copy(device_.summed_labels, load_summed_labels(span), span.count);
  }
  check_launch(move_changed_rows({.rows = chunk.rows,
                                  .weights = chunk.weights,
                                  .labels = labels,
                                  .summed_labels = device_.summed_labels +
                                                   (plan_.keeps_row_state ? span.first : 0),
                                  .layout = job_.sums,
                                  .sums = device_.sums,
                                  .touched = device_.touched,
                                  .counters = device_.counters},
                                 stream_.get()),
               "move_changed_rows");
}

void SumKeeper::complete(ChunkSpan span) {
  if (plan_.keeps_row_state) return;
  if (!plan_.keeps_sums) move_rows_on_host(span);
  const std::int32_t* labels = transfer_.labels[span.slot];
  if (summed_labels_) {
    summed_labels_->store(span.first, span.count, labels);
  } else {
    std::copy_n(labels, span.count, transfer_.summed_labels[span.slot]);
  }
}

void SumKeeper::move_rows_on_host(ChunkSpan span) {
  const std::int32_t* from = load_summed_labels(span);
  const std::int32_t* to = transfer_.labels[span.slot];
  for (std::int64_t row = 0; row < span.count;) {
    if (from[row] == to[row]) {
      ++row;
      continue;
    }
    std::int64_t count = std::min(plan_.staging_rows, span.count - row);
    while (from[row + count - 1] == to[row + count - 1]) --count;
    const RowBlock block = context_.rows.read(span.first + row, count, host_.row_scratch);
    for (std::int64_t offset = 0; offset < count; ++offset, ++row) {
      if (from[row] == to[row]) continue;
      move_row(block, offset, from[row], to[row]);
      ++changed_on_host_;
    }
    context_.poll(0);
  }
}

void SumKeeper::move_row(const RowBlock& block, std::int64_t row, std::int32_t from,
                         std::int32_t to) const {
  sums_.touched[to] = 1;
  if (from >= 0) sums_.touched[from] = 1;
  with_compute_type(context_.rows.type(), [&]<class Row>(Row) {
    const Row* values = static_cast<const Row*>(block.values) + row * job_.features;
    for (std::int64_t term = 0; term <= job_.features; ++term) {
      split_row_term(job_.sums, term, term < job_.features ? values[term] : 0,
                     block.weights != nullptr ? block.weights + row : nullptr,
                     [&](std::int64_t place, Limb piece) {
                       sums_.record(to)[place] += piece;
                       if (from >= 0) sums_.record(from)[place] -= piece;
                     });
    }
  });
}

std::int64_t SumKeeper::finish() {
  if (plan_.keeps_sums) download_touched();
  first_pass_ = false;
  return changed_on_host_;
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
