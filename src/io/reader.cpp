#include "src/io/reader.hpp"

#include <algorithm>

#include "src/base/system/spill_file.hpp"

namespace tilemeans::io::detail {

using tilemeans::detail::refuse_spill_to_memory;

ReadContext::ReadContext(const ReadOptions& options, RowStores& stores)
    : ReadContext(options, stores,
                  tilemeans::detail::allot({options.threads, options.host_memory})) {}

ReadContext::ReadContext(const ReadOptions& options, RowStores& stores,
                         tilemeans::detail::Allowance allowed)
    : options_(options),
      collector_(stores, options, memory_.counter()),
      pool_(allowed.threads),
      budget_(allowed.host_bytes),
      spills_to_memory_(tilemeans::detail::spills_to_memory(options.spill_directory)) {}

void ReadContext::charge(std::int64_t bytes) {
  charged_ += bytes;
  memory_.counter().add(bytes);
}

void ReadContext::claim(std::int64_t bytes) {
  if (options_.stretch_budget && options_.host_memory > 0)
    budget_ = std::max(budget_, charged_ + spooled_ + bytes);
  const std::int64_t left = most_to_claim() - bytes;
  // The rows would be part of the minimum, and they cannot be measured without keeping them.
  if (left < 0 && spills_to_memory_) refuse_spill_to_memory(options_.spill_directory);
  if (left < 0) throw BudgetTooSmall();
  collector_.limit_memory(room_for_rows(bytes));
}

std::int64_t ReadContext::room_for_rows(std::int64_t bytes) const {
  const std::int64_t left = most_to_claim() - bytes;
  // The other half is for the fit, unless the rows have nowhere else to go.
  return spills_to_memory_ ? left : std::min(left, budget_ / 2);
}

void ReadContext::add_spooled(std::int64_t bytes) {
  if (!spills_to_memory_) return;
  if (bytes > most_to_claim() - stores().held_bytes())
    refuse_spill_to_memory(options_.spill_directory);
  spooled_ += bytes;
  most_spooled_ = std::max(most_spooled_, spooled_);
  memory_.counter().add(bytes);
}

void ReadContext::remove_spooled(std::int64_t bytes) noexcept {
  if (!spills_to_memory_) return;
  spooled_ -= bytes;
  memory_.counter().remove(bytes);
}

std::int64_t ReadContext::least_budget(std::int64_t minimum) const {
  if (!spills_to_memory_) return minimum;
  const std::int64_t rows =
      stores().held_bytes() + stores().dropped_rows() * stores().bytes_per_row();
  return ((minimum + most_spooled_ + rows) / 7 + 1) * 8;  // Readers plan with an eighth.
}

void ReadContext::begin_file(double start, double span, std::int64_t first_row) {
  file_start_ = start;
  file_span_ = span;
  collector_.begin_file(first_row);
}

void ReadContext::tick(double fraction, std::int64_t rows) {
  check_stop(options_.stop);
  if (!options_.on_progress || std::this_thread::get_id() != caller_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_report_) return;
  next_report_ = now + std::chrono::milliseconds(100);
  ReadProgress progress{.rows = rows};
  if (fraction >= 0 && file_span_ >= 0) {
    progress.fraction = std::min(1.0, file_start_ + fraction * file_span_);
  }
  options_.on_progress(progress);
}

}  // namespace tilemeans::io::detail
