#include "src/backend/cuda/row_feed.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace tilemeans::detail {
namespace {

/// One thread cannot keep up with the bus, so several fill a staging buffer, a part each.
constexpr std::int64_t max_parts = 8;
constexpr std::int64_t smallest_part_bytes = std::int64_t{1} << 19;

}  // namespace

AnyView rows_of(const AnyView& view, std::int64_t first, std::int64_t count) {
  AnyView part = view;
  part.data =
      static_cast<const std::byte*>(view.data) + first * view.row_stride * size_of(view.type);
  part.rows = count;
  return part;
}

RowFeed::RowFeed(const BackendContext& context, const Job& job, const GpuPlan& plan,
                 const GpuWorkspace& device, const GpuTransferBuffers& staging, bool pinned,
                 const OwnedStream& work)
    : context_(context),
      job_(job),
      plan_(plan),
      device_(device),
      staging_(staging),
      pinned_(pinned),
      work_(work) {
  if (job.place != RowPlace::device_view) return;
  arrived_[0].order(context.rows.view()->stream, work);
  if (const Scaling scaling = context.rows.scaling(); scaling.standardizes()) {
    work.copy(device.means, scaling.means.data(), job.features);
    work.copy(device.scales, scaling.scales.data(), job.features);
  }
}

std::byte* RowFeed::rows_place(ChunkSpan span) const {
  if (plan_.supply == RowSupply::resident)
    return device_.rows[0] + span.first * device_row_bytes(job_);
  return device_.rows[job_.place == RowPlace::device_view ? 0 : span.slot];
}

double* RowFeed::weights_place(ChunkSpan span) const {
  return plan_.keeps_row_state ? device_.weights[0] + span.first : device_.weights[span.slot];
}

void RowFeed::send(ChunkSpan span, bool with_weights) {
  const bool sends_rows = job_.place != RowPlace::device_view && span.first >= resident_rows_;
  const bool sends_weights = with_weights && job_.weighted && span.first >= resident_weights_;
  if (!sends_rows && !sends_weights) return;
  for (std::int64_t done = 0; done < span.count; done += plan_.staging_rows) {
    const std::int64_t first = span.first + done;
    const std::int64_t count = std::min(plan_.staging_rows, span.count - done);
    staging_free_[next_staging_].wait();
    if (sends_rows) upload_rows(first, count, rows_place(span) + done * device_row_bytes(job_));
    if (sends_weights) {
      uploads_.copy(weights_place(span) + done,
                    context_.rows.read_weights(first, count, staging_.weights[next_staging_]),
                    count);
    }
    staging_free_[next_staging_].record(uploads_.get());
    if (plan_.staging_rows < job_.rows) next_staging_ = 1 - next_staging_;
    context_.poll(0);
  }
  arrived_[span.slot].record(uploads_.get());
  if (sends_weights && plan_.keeps_row_state) resident_weights_ = span.first + span.count;
}

void RowFeed::upload_rows(std::int64_t first, std::int64_t count, std::byte* destination) {
  const std::int64_t row_bytes = device_row_bytes(job_);
  const std::int64_t most_parts =
      job_.place == RowPlace::source ? 1 : std::min<std::int64_t>(job_.threads, max_parts);
  const std::int64_t part_rows =
      std::max(ceil_div(count, most_parts), ceil_div(smallest_part_bytes, row_bytes));
  const std::int64_t parts = ceil_div(count, part_rows);

  std::array<RowBlock, max_parts> blocks;
  context_.pool.run(parts, static_cast<int>(parts), [&](std::int64_t part, int /*worker*/) {
    const std::int64_t offset = part * part_rows;
    std::byte* scratch = staging_.rows[next_staging_] + offset * staged_row_bytes(job_);
    RowBlock& block = blocks[part] =
        context_.rows.read(first + offset, std::min(part_rows, count - offset), scratch);
    if (pinned_ && context_.rows.in_place()) {
      block.values = std::memcpy(scratch, block.values, block.count * row_bytes);
    }
  });
  for (const RowBlock& block : std::span(blocks).first(parts)) {
    uploads_.copy_bytes(destination + (block.first - first) * row_bytes, block.values,
                        block.count * row_bytes);
  }
}

Chunk RowFeed::receive(ChunkSpan span, bool with_weights) {
  arrived_[span.slot].hold_back(work_);
  Chunk chunk{.rows = {nullptr, job_.features, span.count, job_.stored_type == DataType::float64},
              .weights = with_weights && job_.weighted ? weights_place(span) : nullptr,
              .first = span.first};
  if (plan_.supply == RowSupply::in_place) {
    chunk.rows.values = rows_of(*context_.rows.view(), span.first, span.count).data;
    return chunk;
  }
  chunk.rows.values = rows_place(span);
  if (span.first < resident_rows_) return chunk;
  if (job_.place == RowPlace::device_view) {
    const bool scales = context_.rows.scaling().standardizes();
    check_launch(convert_rows({.view = rows_of(*context_.rows.view(), span.first, span.count),
                               .means = scales ? device_.means : nullptr,
                               .scales = scales ? device_.scales : nullptr,
                               .to_unit_length = context_.rows.scaling().to_unit_length,
                               .largest = 0,
                               .counters = nullptr,
                               .rows = rows_place(span)},
                              work_.get()),
                 "convert_rows");
  }
  if (plan_.supply == RowSupply::resident) resident_rows_ = span.first + span.count;
  return chunk;
}

}  // namespace tilemeans::detail
