#include "src/backend/cuda/method_race.hpp"

#include <algorithm>
#include <utility>

namespace tilemeans::detail {
namespace {

/// A few milliseconds of a large card, and rows enough to fill it. A lap fits into one pass.
std::int32_t slice_rows(const Job& job, const GpuPlan& plan) {
  const std::int64_t timeable = (std::int64_t{1} << 39) / job.features / job.k;
  const std::int64_t wanted = std::min(std::max<std::int64_t>(timeable, 8192), job.rows / 8);
  const std::int64_t slices = ceil_div(plan.chunk_rows, std::max<std::int64_t>(wanted, 1));
  return static_cast<std::int32_t>(plan.chunk_rows / slices);
}

}  // namespace

MethodRace::MethodRace(const BackendContext& context, const Job& job, const GpuPlan& plan,
                       const GpuWorkspace& device, const GpuTransferBuffers& transfer,
                       Session& session)
    : context_(context),
      device_(device),
      transfer_(transfer),
      session_(session),
      centroids_(job.k),
      slice_rows_(plan.races() ? slice_rows(job, plan) : 0),
      leader_(plan.method) {
  for (const GpuMethod method : plan.contenders.members()) {
    // cuBLAS loads a kernel when it first meets a shape.
    if (uses_cublas(method)) heats_.emplace_back(method, true);
    heats_.emplace_back(method, false);
  }
  if (plan.races()) session.stream.fill(device.unsettled, 1);
}

void MethodRace::begin_pass(bool is_typical) {
  is_on_ = is_typical && !heats_.empty();
  if (is_on_ && !is_in_lap()) watch_share();
}

void MethodRace::run(std::int32_t rows, const std::function<void(GpuMethod)>& prepare,
                     const std::function<void(GpuMethod, std::int32_t, std::int32_t)>& search) {
  std::int32_t done = 0;
  for (; is_on_ && is_in_lap() && rows - done >= slice_rows_; done += slice_rows_) {
    const Heat& heat = heats_[next_heat_++];
    prepare(heat.method);
    heat.start.record(session_.stream.get());
    search(heat.method, done, slice_rows_);
    heat.end.record(session_.stream.get());
    if (!is_in_lap()) end_lap();
  }
  if (done < rows) search(leader_, done, rows - done);
  if (is_on_) rows_counted_ += rows - done;
}

void MethodRace::end_lap() {
  session_.stream.fill(device_.unsettled, 1);
  session_.wait();
  rows_counted_ = 0;
  share_after_lap_.reset();

  std::vector<MethodRate> rates;
  for (const Heat& heat : heats_) {
    if (heat.is_warm_up) continue;
    const double seconds = std::max(heat.end.seconds_since(heat.start), 1e-9);
    // The leader keeps its place in a tie.
    rates.insert(heat.method == leader_ ? rates.begin() : rates.end(),
                 {std::string(to_string(heat.method)),
                  static_cast<double>(slice_rows_ * centroids_) / seconds});
  }
  std::ranges::stable_sort(rates, std::greater{}, &MethodRate::pairs_per_second);
  leader_ = gpu_method_named(rates.front().method).value();
  if (context_.report_race) context_.report_race(rates);
}

/// Never waits: a count is looked at once the host has waited for later work anyway.
void MethodRace::watch_share() {
  if (reading_ && session_.last_reached() >= reading_->mark) {
    const double share =
        static_cast<double>(*transfer_.unsettled) / static_cast<double>(reading_->rows);
    reading_.reset();
    const double before = share_after_lap_.value_or(share);
    share_after_lap_ = before;
    if (std::max(share, before) > 3 * std::min(share, before) + 0.02) next_heat_ = 0;
  }
  if (reading_ || is_in_lap() || rows_counted_ == 0) return;
  session_.stream.copy(transfer_.unsettled, device_.unsettled, 1);
  session_.stream.fill(device_.unsettled, 1);
  reading_ = {session_.next_mark(), std::exchange(rows_counted_, 0)};
}

}  // namespace tilemeans::detail
