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

void Uploader::send(const Rows& rows, DataType type, std::int64_t first, std::int64_t count,
                    std::byte* values, double* weights) {
  for (std::int64_t done = 0; done < count; done += staging_.count) {
    const std::int64_t size = std::min(staging_.count, count - done);
    session_.wait_for(staging_free_[next_]);
    if (values != nullptr)
      send_values(rows, type, first + done, size, values + done * rows.features() * size_of(type));
    if (weights != nullptr) {
      double* const staged = staging_.weights[next_];
      if (const double* read = rows.read_weights(first + done, size, staged); read != staged)
        std::copy_n(read, size, staged);
      session_.uploads.copy(weights + done, staged, size);
    }
    staging_free_[next_].record(session_.uploads.get());
    if (staging_.rows[1] != nullptr || staging_.weights[1] != nullptr) next_ = 1 - next_;
    context_.poll(0);
  }
}

void Uploader::send_values(const Rows& rows, DataType type, std::int64_t first, std::int64_t count,
                           std::byte* to) {
  const std::int64_t row_bytes = rows.features() * size_of(type);
  const std::int64_t most_parts = rows.whole().view() == nullptr
                                      ? 1
                                      : std::min<std::int64_t>(context_.pool.threads(), max_parts);
  const std::int64_t part_rows =
      std::max(ceil_div(count, most_parts), ceil_div(smallest_part_bytes, row_bytes));
  const std::int64_t parts = ceil_div(count, part_rows);

  std::array<RowBlock, max_parts> blocks;
  const auto stage = [&](std::int64_t part, int /*worker*/) {
    const std::int64_t offset = part * part_rows;
    std::byte* scratch = staging_.rows[next_] + offset * staging_.row_bytes;
    const auto read = is_narrow(type) ? &Rows::read_stored : &Rows::read;
    RowBlock& block = blocks[part] =
        (rows.*read)(first + offset, std::min(part_rows, count - offset), scratch);
    if (checks_) context_.check(block);
    if (rows.in_place()) block.values = std::memcpy(scratch, block.values, block.count * row_bytes);
  };
  context_.pool.run(parts, static_cast<int>(parts), std::cref(stage));
  for (const RowBlock& block : std::span(blocks).first(parts)) {
    session_.uploads.copy_bytes(to + (block.first - first) * row_bytes, block.values,
                                block.count * row_bytes);
  }
}

RowFeed::RowFeed(const BackendContext& context, const Job& job, const GpuPlan& plan,
                 const GpuWorkspace& device, const GpuTransferBuffers& staging,
                 const GpuHostTables& host, Session& session, const AnyView* copy)
    : job_(job),
      plan_(plan),
      device_(device),
      host_(host),
      session_(session),
      copy_(copy),
      uploader_(context, session,
                {{staging.rows[0], staging.rows[1]},
                 {staging.weights[0], staging.weights[1]},
                 plan.staging_rows,
                 staged_row_bytes(job)},
                job.serves) {
  if (const Scaling scaling = context.all_rows.scaling();
      scaling.standardizes() && device.means != nullptr) {
    session.stream.copy(device.means, scaling.means.data(), job.features);
    session.stream.copy(device.scales, scaling.scales.data(), job.features);
  }
}

void RowFeed::select(const Rows& rows) {
  const bool is_first = rows_ == nullptr;
  rows_ = &rows;
  resident_rows_ = resident_weights_ = 0;
  // A job that serves has room for the widest type, and takes any.
  type_ = job_.serves ? rows.type() : type_on_gpu(job_);
  origin_ = copy_ != nullptr ? copy_ : rows.whole().on_device() ? rows.whole().view() : nullptr;
  if (origin_ == nullptr || origin_ == copy_ || !(is_first || job_.serves)) return;
  if (origin_->rows > 0) require_on_device(origin_->data, session_.spec.ordinal, "the rows");
  arrived_.order(origin_->stream, session_.stream);
}

std::byte* RowFeed::rows_place(ChunkSpan span) const {
  if (plan_.supply == RowSupply::resident)
    return device_.rows[0] + span.first * device_row_bytes(job_);
  return device_.rows[origin_ != nullptr ? 0 : span.slot];
}

double* RowFeed::weights_place(ChunkSpan span) const {
  return plan_.keeps_row_state ? device_.weights[0] + span.first : device_.weights[span.slot];
}

Chunk RowFeed::bring(ChunkSpan span, bool with_values, bool with_weights) {
  with_weights = with_weights && job_.weighted;
  const bool in_place = plan_.supply == RowSupply::in_place;
  const bool needs_rows = with_values && !in_place && span.first >= resident_rows_;
  const bool sends_rows = needs_rows && origin_ == nullptr;
  const bool sends_weights = with_weights && span.first >= resident_weights_;
  if (sends_rows || sends_weights) {
    released_[span.slot].hold_back(session_.uploads);
    uploader_.send(*rows_, type_, span.first, span.count, sends_rows ? rows_place(span) : nullptr,
                   sends_weights ? weights_place(span) : nullptr);
    arrived_.order(session_.uploads.get(), session_.stream);
  }
  if (needs_rows && !sends_rows) convert(span);

  const std::int64_t end = span.first + span.count;
  if (needs_rows && plan_.supply == RowSupply::resident) resident_rows_ = end;
  if (sends_weights && plan_.keeps_row_state) resident_weights_ = end;
  return {.rows = {in_place ? rows_of(*origin_, span.first, span.count).data : rows_place(span),
                   job_.features, span.count, type_},
          .weights = with_weights ? weights_place(span) : nullptr,
          .first = span.first};
}

void RowFeed::release(ChunkSpan span) {
  if (job_.weighted || !stays_on_device()) released_[span.slot].record(session_.stream.get());
}

const std::int64_t* RowFeed::list_picks(const Pick& pick, ChunkSpan span) {
  if (pick.formula) {
    check_launch(
        list_picked(*pick.formula, span.first, span.count, device_.picked, session_.stream.get()),
        "list_picked");
    return device_.picked;
  }
  for (std::int64_t done = 0; done < span.count; done += plan_.staging_rows) {
    const std::int64_t size = std::min(plan_.staging_rows, span.count - done);
    for (std::int64_t i = 0; i < size; ++i) host_.picked[i] = pick.row(span.first + done + i);
    session_.stream.copy(device_.picked + done, host_.picked, size);
    session_.wait();  // Before the list is overwritten.
  }
  return device_.picked;
}

void RowFeed::convert(ChunkSpan span) {
  const Pick* const pick = rows_->pick();
  const bool is_scaled = origin_ == copy_ && !is_narrow(copy_->type);
  const Scaling scaling = is_scaled ? Scaling{} : rows_->whole().scaling();
  check_launch(
      convert_rows({.view = rows_of(*origin_, pick != nullptr ? 0 : span.first, span.count),
                    .picked = pick != nullptr ? list_picks(*pick, span) : nullptr,
                    .means = scaling.standardizes() ? device_.means : nullptr,
                    .scales = scaling.standardizes() ? device_.scales : nullptr,
                    .to_unit_length = scaling.to_unit_length,
                    .in_float64 = scaling.in_float64,
                    .largest = largest_safe_value(job_.features),
                    .refused = job_.serves ? &device_.totals->refused : nullptr,
                    .rows = rows_place(span)},
                   session_.stream.get()),
      "convert_rows");
}

}  // namespace tilemeans::detail
