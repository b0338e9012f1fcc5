#include "src/io/sparse/collector.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <tilemeans/error.hpp>

#include "src/data/rows.hpp"
#include "src/io/csv/cells.hpp"

namespace tilemeans::io::detail {
namespace {

/// Seven tails of twice this fit in `held_bytes`.
constexpr std::int64_t tail_bytes = 32 * kib;

}  // namespace

SparseCollector::SparseCollector(RowStores& stores, ReadContext& context, RowRange wanted)
    : stores_(stores),
      context_(context),
      wanted_(wanted),
      needs_direction_((context.options().model ? context.options().model->metric()
                                                : context.options().metric) == Metric::cosine) {
  append(row_starts_, entries_);
}

void SparseCollector::add(std::int64_t index, double value) {
  if (index > highest_.index) {
    if (index > tilemeans::detail::most_features) {
      throw BadInput(locate_() + ": the index " + std::to_string(index) +
                     " is too high; there may be at most " +
                     counted(tilemeans::detail::most_features, "feature") +
                     ", so number them consecutively, or hash them");
    }
    highest_.index = index;
    row_has_highest_ = true;
  }
  if (index == 0 && !place_of_index_0_) place_of_index_0_ = locate_();

  const bool is_narrow = stores_.type == DataType::float32;
  if (is_narrow) value = static_cast<float>(value);
  if (!std::isfinite(value)) {
    find_fault(", index " + std::to_string(index) + ": the value is " +
               (std::isnan(value)
                    ? "NaN"
                    : "infinite, or too large for " + std::string(to_string(stores_.type))));
  }
  if (value == 0) return;
  row_has_value_ = true;
  if (!is_wanted()) return;
  is_narrow ? append(values_, static_cast<float>(value)) : append(values_, value);
  append(indices_, index);
}

void SparseCollector::end_row(std::string_view label) {
  if (std::exchange(row_has_highest_, false)) highest_.place = locate_();
  if (!std::exchange(row_has_value_, false) && needs_direction_)
    find_fault(" is all zeros, so it has no direction for the cosine metric");
  const double weight = stores_.weighted ? weight_from(label) : 1;
  const bool is_usable = std::exchange(row_is_usable_, true);
  const bool is_own = is_wanted();
  ++rows_seen_;
  if (!is_own) return;

  if (stores_.kept_columns > 0) {
    append(kept_cells_,
           label.empty() ? KeptCell{} : KeptCell{kept_text_.size(), std::ssize(label)});
    append_bytes(kept_text_, label.data(), std::ssize(label));
  }
  if (!is_usable) {
    values_.cut_to(entries_ * stores_.value_bytes());
    indices_.cut_to(entries_ * 8);
    return append(dropped_, stores_.rows);
  }
  entries_ = indices_.size() / 8;
  append(row_starts_, entries_);
  if (stores_.weighted) append(weights_, weight);
  ++stores_.rows;
}

double SparseCollector::weight_from(std::string_view label) {
  const double weight = parse_cell(label, '.').value_or(NAN);
  if (!(weight >= 0 && weight < HUGE_VAL))
    find_fault(": the label " + quote(label) + " is no weight, which is a number of 0 or more");
  return weight;
}

void SparseCollector::find_fault(const std::string& problem) {
  if (context_.options().missing == Missing::error)
    throw BadInput(locate_() + problem + "; pass --missing drop to skip such rows");
  row_is_usable_ = false;
}

void SparseCollector::Tail::cut_to(std::int64_t bytes) {
  stored_ = std::min(stored_, bytes);
  waiting_.resize(bytes - stored_);
}

void SparseCollector::append_bytes(Tail& tail, const void* data, std::int64_t bytes) {
  if (std::ssize(tail.waiting_) + bytes > tail_bytes) flush(tail);
  tail.waiting_.append(static_cast<const char*>(data), bytes);
}

void SparseCollector::flush(Tail& tail) {
  resize(tail.store_, tail.size());
  tail.store_.write(tail.stored_, std::ssize(tail.waiting_), tail.waiting_.data());
  tail.stored_ = tail.size();
  tail.waiting_.clear();
}

void SparseCollector::resize(RowStore& store, std::int64_t bytes) {
  if (store.in_memory()) {
    const std::int64_t more = bytes - store.size();
    if (stores_.held_bytes() + more <= context_.room_for_rows() && store.resize(bytes))
      return context_.memory().counter().add(more);
    spill();
  }
  store.resize(bytes);
}

void SparseCollector::spill() {
  context_.memory().counter().remove(stores_.held_bytes());
  stores_.move_to_disk(context_.options().spill_directory, context_.options().stop);
}

void SparseCollector::finish(std::int64_t first_index) {
  for (Tail* tail :
       {&values_, &indices_, &row_starts_, &weights_, &kept_cells_, &kept_text_, &dropped_}) {
    flush(*tail);
  }
  std::array<std::int64_t, 2048> scratch;
  for (std::int64_t done = 0; first_index != 0 && done < entries_; done += std::ssize(scratch)) {
    check_stop(context_.options().stop);
    const std::int64_t count = std::min(std::ssize(scratch), entries_ - done);
    std::int64_t* const indices = stores_.indices.load(done, count, scratch.data());
    for (std::int64_t& index : std::span(indices, count)) index -= first_index;
    stores_.indices.store(done, count, indices);
  }
  stores_.map_sparse_rows();
}

}  // namespace tilemeans::io::detail
