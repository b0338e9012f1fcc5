// A row that leaves a cluster stays in its heaps until it comes to a top, and its exits from the
// next cluster are new nodes. When those run out, all is built afresh.

#include "src/algorithms/limits/exits.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tilemeans::detail {

Exits::Tables::Tables(Arena& arena, std::int64_t rows, std::int64_t k, std::int64_t listed)
    : capacity((rows + rows / 4 + 1) * listed),
      exits(arena.take<Exit>(capacity)),
      by_cluster(arena.take<std::int32_t>(rows)),
      ends(arena.take<std::int32_t>(k)),
      firsts(arena.take<std::uint32_t>(k)),
      tops(arena.take<std::uint32_t>(k)) {}

Exits::Exits(Choices choices, std::span<std::int32_t> labels, std::int64_t k, const Tables& tables,
             const std::function<void()>& poll)
    : choices_(choices), labels_(labels), k_(k), at_(tables), poll_(poll) {
  build();
}

void Exits::build() {
  std::fill_n(at_.ends, k_, 0);
  for (const std::int32_t label : labels_) ++at_.ends[label];
  std::exclusive_scan(at_.ends, at_.ends + k_, at_.ends, 0);
  for (std::int32_t row = 0; row < std::ssize(labels_); ++row)
    at_.by_cluster[at_.ends[labels_[row]]++] = row;

  std::fill_n(at_.firsts, k_, none);
  std::fill_n(at_.tops, k_, none);
  used_ = 0;
  constexpr std::int32_t rows_between_polls = 1 << 16;
  for (std::int32_t cluster = 0, done = 0; cluster < k_; ++cluster) {
    while (done < at_.ends[cluster]) {
      const std::int32_t count = std::min(at_.ends[cluster] - done, rows_between_polls);
      add_rows(cluster, std::span(at_.by_cluster + done, count));
      done += count;
      poll_();
    }
  }
}

void Exits::add_rows(std::int32_t cluster, std::span<const std::int32_t> rows) {
  // Each end's first top keeps its place in the list, and is swapped with any better one.
  std::uint32_t* link = &at_.firsts[cluster];
  for (; *link != none; link = &at_.exits[*link].next) at_.tops[at_.exits[*link].to] = *link;
  // Every search reads the tops, so they lie together, and the rest fills the room from its end.
  std::uint32_t next_top = used_;
  used_ += static_cast<std::uint32_t>(std::ssize(rows) * (choices_.per_row - 1));
  std::uint32_t last_below = used_;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    const std::span<Choice> ahead = choices_[rows[std::min(index + 4, rows.size() - 1)]];
    __builtin_prefetch(&ahead.front());
    __builtin_prefetch(&ahead.back());
    const double own = choices_.distance(rows[index], cluster);
    for (const Choice& choice : choices_[rows[index]]) {
      const std::int32_t to = choice.cluster;
      if (to == cluster || choice.distance == HUGE_VAL) continue;
      const std::uint32_t place = at_.tops[to] == none ? next_top++ : --last_below;
      Exit& exit = at_.exits[place] = {choice.distance - own, rows[index], to, none, none};
      if (at_.tops[to] == none) {
        at_.tops[to] = *link = place;
        link = &exit.next;
        continue;
      }
      Exit& top = at_.exits[at_.tops[to]];
      if (exit.added < top.added) {
        std::swap(exit.added, top.added);
        std::swap(exit.row, top.row);
        exit.child = std::exchange(top.child, place);
      } else {
        exit.next = std::exchange(top.child, place);
      }
    }
  }
  for_each_best(cluster, [&](const Exit& exit) { at_.tops[exit.to] = none; });
}

const Exits::Exit* Exits::best(std::int32_t from, std::int32_t to) const {
  std::uint32_t top = at_.firsts[from];
  while (top != none && at_.exits[top].to != to) top = at_.exits[top].next;
  return top != none ? &at_.exits[top] : nullptr;
}

void Exits::move(std::int32_t row, std::int32_t to) {
  const std::int32_t from = std::exchange(labels_[row], to);
  if (used_ + choices_.per_row > at_.capacity) return build();
  add_rows(to, {&row, 1});
  for (std::uint32_t* link = &at_.firsts[from]; *link != none;) {
    Exit& top = at_.exits[*link];
    if (top.row == row) {
      std::uint32_t best = *link;
      while (best != none && labels_[at_.exits[best].row] != from) best = pop(best);
      if (best == none) {
        *link = top.next;
        continue;
      }
      at_.exits[best].next = top.next;
      top = at_.exits[best];
    }
    link = &top.next;
  }
}

/// Only `a` may be none.
std::uint32_t Exits::meld(std::uint32_t a, std::uint32_t b) const {
  if (a == none) return b;
  if (at_.exits[b].added < at_.exits[a].added) std::swap(a, b);
  at_.exits[b].next = std::exchange(at_.exits[a].child, b);
  return a;
}

/// Melds a top's children in pairs, and then those pairs from the last to the first.
std::uint32_t Exits::pop(std::uint32_t top) const {
  std::uint32_t pairs = none;
  for (std::uint32_t child = at_.exits[top].child; child != none;) {
    const std::uint32_t partner = at_.exits[child].next;
    const std::uint32_t rest = partner != none ? at_.exits[partner].next : none;
    const std::uint32_t pair = meld(partner, child);
    at_.exits[pair].next = std::exchange(pairs, pair);
    child = rest;
  }
  std::uint32_t best = none;
  while (pairs != none) best = meld(best, std::exchange(pairs, at_.exits[pairs].next));
  return best;
}

}  // namespace tilemeans::detail
