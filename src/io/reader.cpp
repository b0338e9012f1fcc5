#include "src/io/reader.hpp"

#include <algorithm>

#include "src/base/system/limits.hpp"

namespace tilemeans::io::detail {

ReadContext::ReadContext(const ReadOptions& options, RowStores& stores)
    : options_(options),
      collector_(stores, options, memory_.counter()),
      pool_(options.threads > 0 ? options.threads : tilemeans::detail::usable_threads()),
      budget_(options.host_memory > 0 ? options.host_memory
                                      : tilemeans::detail::available_host_memory()) {}

void ReadContext::charge(std::int64_t bytes) {
  charged_ += bytes;
  memory_.counter().add(bytes);
}

void ReadContext::claim(std::int64_t bytes) {
  const std::int64_t left = budget_ - charged_ - bytes;
  if (left < 0) throw BudgetTooSmall();
  collector_.limit_memory(std::min(left, budget_ / 2));
}

void ReadContext::begin_file(double start, double span, std::int64_t first_row) {
  file_start_ = start;
  file_span_ = span;
  collector_.begin_file(first_row);
}

void ReadContext::tick(double fraction) {
  check_stop(options_.stop);
  if (!options_.on_progress || std::this_thread::get_id() != caller_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_report_) return;
  next_report_ = now + std::chrono::milliseconds(100);
  ReadProgress progress{.rows = collector_.rows()};
  if (fraction >= 0 && file_span_ >= 0) {
    progress.fraction = std::min(1.0, file_start_ + fraction * file_span_);
  }
  options_.on_progress(progress);
}

}  // namespace tilemeans::io::detail
