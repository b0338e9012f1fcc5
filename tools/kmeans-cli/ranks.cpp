#include "ranks.hpp"

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace tilemeans::cli {

bool is_from_another_rank(const std::exception& error) {
  return std::string_view(error.what()).starts_with("rank ");
}

std::string from_rank(int rank, const std::string& text) {
  return "rank " + std::to_string(rank) + ": " + text;
}

std::vector<std::vector<std::string>> gather_texts(ProcessGroup& group,
                                                   const std::vector<std::string>& texts) {
  const std::vector<std::int64_t> counts = group.gather<std::int64_t>(std::ssize(texts));
  std::vector<std::vector<std::string>> all(counts.size());
  all[group.ranks().rank] = texts;
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    all[rank].resize(counts[rank]);
    for (std::string& text : all[rank]) group.broadcast(text, rank);
  }
  return all;
}

void RollCall::answer() {
  // The news comes only once, and the work may have lost it among errors of its own.
  if (heard_) std::rethrow_exception(heard_);
  if (group_.alone() || Clock::now() < next_) return;
  try {
    group_.any(true);
  } catch (...) {
    heard_ = std::current_exception();
    throw;
  }
  next_ = Clock::now() + interval;
}

void RollCall::finish(const Console& console) {
  if (heard_) std::rethrow_exception(heard_);
  while (group_.any(false)) console.throw_if_stopped();
}

}  // namespace tilemeans::cli
