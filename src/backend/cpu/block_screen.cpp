// Each row has an upper bound on its nearest distance, and from it a threshold: a centroid that
// scores less is strictly farther. Those that reach it go on the row's shortlist; all others only
// lower the bound of their group.

#include "src/backend/cpu/block_screen.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/common/canonical.hpp"

namespace tilemeans::detail {

BlockScreen::BlockScreen(const Setting& setting, const RowBlock& block)
    : setting_(setting),
      screen_(setting.screen),
      centroids_(setting.centroids),
      at_(setting.buffers),
      rows_(setting.grid_rows),
      block_(block),
      count_(static_cast<int>(block.count)),
      row_bytes_(screen_.grid.features * size_of(setting.type)),
      kernels_(screen_kernels(setting.type, screen_.grid.bits)),
      distance_(row_kernels(setting.type).distance) {
  std::fill_n(at_.best, round_up(count_, screen_row_multiple), no_score);
}

Panel BlockScreen::panel_at(std::int64_t position, int size) const {
  const std::int64_t words = screen_.grid.words;
  return {centroids_.at.panels + position * words, centroids_.at.biases + position,
          ceil_div(size, strip_centroids), words};
}

void BlockScreen::round_row(int row) {
  if (setting_.grid_rows_ready) return;
  const Grid& grid = screen_.grid;
  const GridPoint point =
      kernels_.quantize(block_.row(row, row_bytes_), grid, rows_.words + row * grid.words);
  // Storing centroids plus 128 adds 128 times the row's sum to each of its scores.
  rows_.norms[row] = point.square + (grid.bits == 8 ? 256 * point.sum : 0);
  rows_.margins[row] = screen_.margin(point);
  rows_.clipped[row] = point.clipped;
}

double BlockScreen::canonical(int row, std::int32_t centroid) const {
  return distance_(block_.row(row, row_bytes_), centroids_.exact[centroid], screen_.grid.features);
}

/// Needs the centroid's upper margin added.
float BlockScreen::grid_distance_above(int row, std::int32_t score) const {
  if (rows_.clipped[row]) return HUGE_VALF;
  return std::sqrt(static_cast<float>(rows_.norms[row] - 2 * std::int64_t{score} + 1)) +
         rows_.margins[row];
}

/// A centroid that scores less is strictly farther than `upper`.
double BlockScreen::threshold_for(int row, float upper) const {
  const double farthest = double{upper} + rows_.margins[row] + centroids_.margin;
  return (rows_.norms[row] - farthest * farthest) / 2 - 1;
}

/// No centroid with that score or less is nearer.
Bound BlockScreen::bound_below(int row, std::int32_t score) const {
  const auto squared =
      static_cast<float>(std::max<std::int64_t>(0, rows_.norms[row] - 2 * std::int64_t{score}));
  const float lower =
      (std::sqrt(squared) - (rows_.margins[row] + centroids_.margin)) * screen_.unit;
  return static_cast<Bound>(std::clamp<float>(lower, 0, no_bound));
}

void BlockScreen::tighten(int row, float upper) {
  if (!(upper < at_.uppers[row])) return;
  at_.uppers[row] = upper;
  at_.reach[row] = screen_.bound_above(upper);
  at_.thresholds[row] =
      static_cast<std::int32_t>(std::max(threshold_for(row, upper), no_score + 1.0));
}

void BlockScreen::start_afresh(int row) {
  round_row(row);
  at_.uppers[row] = HUGE_VALF;
  at_.reach[row] = no_bound + 1;
  at_.thresholds[row] = no_score + 1;
  at_.shortlists[row].size = 0;
  at_.shortlists[row].settled = no_cluster;
}

void BlockScreen::start_from_history() {
  std::fill_n(at_.least, round_up(count_, screen_row_multiple), no_bound);
  for (std::int64_t group = 0; group < centroids_.groups; ++group) {
    kernels_.take_least(history_.bounds + group * history_.stride,
                        centroids_.at.groups[group].drift, count_, at_.least);
  }
  const std::int64_t words = screen_.grid.words;
  for (int row = 0; row < count_; ++row) {
    const std::int32_t label = history_.labels[row];
    const CentroidFacts& own = centroids_.at.facts[label];
    const bool moved = own.drift > 0;
    const float upper =
        moved ? (history_.uppers[row] + own.drift) * (1 + 0x1p-22F) : history_.uppers[row];
    at_.own_moved[row] = moved ? 0xffff : 0;
    at_.reach[row] = screen_.bound_above(upper);
    if (at_.reach[row] < at_.least[row]) {  // No group will list this row, so it is never read.
      at_.uppers[row] = upper;
      at_.shortlists[row].size = 0;
      continue;
    }
    start_afresh(row);
    const std::int32_t score = own.bias + kernels_.dot(rows_.words + row * words,
                                                       centroids_.at.words + label * words, words);
    tighten(row, std::min(upper, grid_distance_above(row, score) + own.upper_margin));
    shortlist(row, {label, score});
  }
}

template <class OnHit>
void BlockScreen::score(std::int64_t first, std::int64_t count, const std::uint16_t* list, int rows,
                        OnHit on_hit) {
  if (rows == 0) return;
  const std::int64_t words = screen_.grid.words;
  for (std::int64_t position = first; position < first + count; position += panel_centroids) {
    const auto size =
        static_cast<int>(std::min<std::int64_t>(panel_centroids, first + count - position));
    const Panel panel = panel_at(position, size);
    for (int done = 0; done < rows; done += ScreenBuffers::hit_rows) {
      const int hits = kernels_.score_panel(panel, rows_.words, list + done,
                                            std::min(ScreenBuffers::hit_rows, rows - done),
                                            at_.thresholds, at_.best, at_.hits);
      for (int h = 0; h < hits; ++h)
        on_hit(at_.hits[h], panel.strips, centroids_.at.order + position);
    }
    counts_.pairs_scored += static_cast<Limb>(rows) * size;
    work_since_poll_ += rows * (words + 16);
    if (work_since_poll_ > 1 << 18) {
      work_since_poll_ = 0;
      setting_.poll(0);
    }
  }
}

void BlockScreen::visit_group(std::int64_t group, bool remembered) {
  RowLists lists{count_, 0};
  if (remembered) {
    const GroupFacts& facts = centroids_.at.groups[group];
    const bool all_moved = round_up(facts.movers, strip_centroids) >= centroids_.members(group);
    lists = kernels_.list_rows({history_.bounds + group * history_.stride, at_.reach, at_.own_moved,
                                facts.drift, all_moved, count_},
                               at_.whole_group, at_.movers_only);
  }
  score_group(group, lists);
}

void BlockScreen::score_group(std::int64_t group, RowLists lists) {
  if (lists.whole_group + lists.movers_only == 0) return;
  const GroupFacts& facts = centroids_.at.groups[group];
  const int members = centroids_.members(group);
  const int movers = std::min(members, round_up(facts.movers, strip_centroids));
  const auto on_hit = [&](const Hit& hit, int strips, const std::int32_t* centroid_at) {
    const int row = hit.row;
    tighten(row, grid_distance_above(row, hit.top) + facts.upper_margin);
    const Sifted sifted = kernels_.sift(hit, strips, at_.thresholds[row]);
    at_.best[row] = std::max(at_.best[row], sifted.best_of_rest);
    for (std::uint64_t kept = sifted.kept; kept != 0; kept &= kept - 1) {
      const int lane = std::countr_zero(kept);
      shortlist(row, {centroid_at[lane], hit.scores[lane]});
    }
  };
  score(group * centroids_.group_size, members, at_.whole_group, lists.whole_group, on_hit);
  score(group * centroids_.group_size, movers, at_.movers_only, lists.movers_only, on_hit);
  if (history_.labels != nullptr) {
    kernels_.lower_bounds(at_.best, rows_.norms, rows_.margins, centroids_.margin, screen_.unit,
                          count_, history_.bounds + group * history_.stride);
  }
}

void BlockScreen::shortlist(int row, Candidate candidate) {
  Shortlist& list = at_.shortlists[row];
  for (int i = 0; i < list.size; ++i) {
    if (list.entries[i].centroid == candidate.centroid) return;
  }
  if (list.size == Shortlist::capacity) drop_beaten(row);
  if (list.size == Shortlist::capacity) settle(row);
  list.entries[list.size++] = candidate;
}

void BlockScreen::remember_loser(int row, Candidate loser) {
  if (history_.labels == nullptr) return;
  Bound& bound = history_.bounds[centroids_.at.facts[loser.centroid].group * history_.stride + row];
  bound = std::min(bound, bound_below(row, loser.score));
}

/// Leaves the best score first.
void BlockScreen::drop_beaten(int row) {
  Shortlist& list = at_.shortlists[row];
  std::iter_swap(list.entries, std::ranges::max_element(list.entries, list.entries + list.size, {},
                                                        &Candidate::score));
  int kept = 1;
  for (int i = 1; i < list.size; ++i) {
    if (list.entries[i].score >= at_.thresholds[row]) {
      list.entries[kept++] = list.entries[i];
    } else {
      remember_loser(row, list.entries[i]);
    }
  }
  list.size = kept;
}

/// Leaves only the nearest, with its canonical distance.
void BlockScreen::settle(int row) {
  Shortlist& list = at_.shortlists[row];
  const auto distance_of = [&](Candidate candidate) {
    const double distance =
        candidate.centroid == list.settled ? list.distance : canonical(row, candidate.centroid);
    tighten(row, screen_.at_least(distance));
    return distance;
  };
  Candidate& winner = list.entries[0];
  double least = distance_of(winner);
  for (int i = 1; i < list.size; ++i) {
    Candidate& rival = list.entries[i];
    if (rival.score >= at_.thresholds[row]) {
      const double distance = distance_of(rival);
      if (is_nearer(distance, rival.centroid, least, winner.centroid)) {
        std::swap(winner, rival);
        least = distance;
      }
    }
    remember_loser(row, rival);
  }
  list.size = 1;
  list.settled = winner.centroid;
  list.distance = least;
}

void BlockScreen::finish_row(int row, bool remembered, const BlockOutput& output) {
  Shortlist& list = at_.shortlists[row];
  if (list.size > 1) drop_beaten(row);
  if (list.size > 1) settle(row);
  const std::int32_t before = remembered ? history_.labels[row] : no_cluster;
  const std::int32_t label = list.size > 0 ? list.entries[0].centroid : before;

  if (history_.labels != nullptr) {
    history_.labels[row] = label;
    history_.uppers[row] = at_.uppers[row];
  }
  deliver(row, before, label, output);
}

inline void BlockScreen::deliver(int row, std::int32_t before, std::int32_t label,
                                 const BlockOutput& output) {
  if (label != before) ++counts_.rows_changed;
  if (output.labels != nullptr) output.labels[row] = label;
  if (output.distances != nullptr) {
    const Shortlist& list = at_.shortlists[row];
    output.distances[row] =
        list.size > 0 && list.settled == label ? list.distance : canonical(row, label);
  }
  if (output.sums != nullptr && output.sums->needs(before, label)) {
    output.sums->move(block_.row(row, row_bytes_), block_.weight_pointer(row), before, label);
  }
}

/// Whether scoring a row against every centroid costs less than keeping its shortlist.
bool BlockScreen::has_few_centroids() const {
  const std::int64_t count = centroids_.exact.count;
  return count <= panel_centroids &&
         ceil_div<std::int64_t>(count, strip_centroids) * screen_.grid.words <= 160;
}

void BlockScreen::assign_among_few(bool remembered, const BlockOutput& output) {
  if (output.distances != nullptr) {
    for (int row = 0; row < count_; ++row) at_.shortlists[row].size = 0;
  }
  if (!remembered) std::iota(at_.whole_group, at_.whole_group + count_, 0);
  const int undecided =
      decide_by_leaders(remembered ? list_unbounded_rows(output) : count_, remembered, output);
  for (int i = 0; i < undecided; ++i) {
    start_afresh(at_.whole_group[i]);
    if (history_.labels != nullptr) history_.bounds[at_.whole_group[i]] = no_bound;
  }
  score_group(0, {undecided, 0});
  for (int i = 0; i < undecided; ++i) finish_row(at_.whole_group[i], remembered, output);
}

/// Brings the history up to date, and delivers the rows whose bounds keep their label.
int BlockScreen::list_unbounded_rows(const BlockOutput& output) {
  const bool delivers_all =
      output.labels != nullptr || (output.sums != nullptr && output.sums->needs(0, 0));
  const Bound drift = centroids_.at.groups[0].drift;
  // Copies that no store can alias.
  const Screen screen = screen_;
  const BlockHistory history = history_;
  const CentroidFacts* const facts = centroids_.at.facts;
  std::uint16_t* const list = at_.whole_group;
  int listed = 0;
  for (int row = 0, count = count_; row < count; ++row) {
    const std::int32_t label = history.labels[row];
    const float upper = history.uppers[row] =
        (history.uppers[row] + facts[label].drift) * (1 + 0x1p-22F);
    const int lower = std::max(history.bounds[row] - drift, 0);
    history.bounds[row] = static_cast<Bound>(lower);
    const bool kept = screen.bound_above(upper) < lower;
    list[listed] = static_cast<std::uint16_t>(row);
    listed += kept ? 0 : 1;
    if (delivers_all && kept) deliver(row, label, label, output);
  }
  return listed;
}

/// Delivers the listed rows that have a clear winner, and leaves the others listed.
int BlockScreen::decide_by_leaders(int listed, bool remembered, const BlockOutput& output) {
  const auto centroids = static_cast<int>(centroids_.exact.count);
  counts_.pairs_scored += static_cast<Limb>(listed) * centroids;
  for (int i = 0; i < listed && !setting_.grid_rows_ready; ++i) round_row(at_.whole_group[i]);
  int undecided = 0;
  std::array<Leaders, 240> leaders;
  for (int done = 0; done < listed; done += std::ssize(leaders)) {
    const int size = std::min<int>(std::ssize(leaders), listed - done);
    kernels_.lead_panel(panel_at(0, centroids), rows_.words, at_.whole_group + done, size,
                        leaders.data());
    for (int i = 0; i < size; ++i) {
      const std::uint16_t row = at_.whole_group[done + i];
      const std::int32_t label = centroids_.at.order[leaders[i].lane];
      const float upper =
          grid_distance_above(row, leaders[i].best) + centroids_.at.facts[label].upper_margin;
      if (!(leaders[i].second < threshold_for(row, upper))) {
        at_.whole_group[undecided++] = row;
        continue;
      }
      deliver(row, remembered ? history_.labels[row] : no_cluster, label, output);
      if (history_.labels == nullptr) continue;
      history_.labels[row] = label;
      history_.uppers[row] = upper;
      history_.bounds[row] = bound_below(row, leaders[i].second);
    }
  }
  return undecided;
}

PassCounts BlockScreen::assign(const BlockHistory& history, bool remembered,
                               const BlockOutput& output) {
  history_ = history;
  if (has_few_centroids()) {
    assign_among_few(remembered, output);
    return counts_;
  }
  if (remembered) {
    start_from_history();
  } else {
    for (int row = 0; row < count_; ++row) start_afresh(row);
    std::iota(at_.whole_group, at_.whole_group + count_, 0);
    if (history.labels != nullptr)
      std::fill_n(history.bounds, centroids_.groups * history.stride, no_bound);
  }
  for (std::int64_t group = 0; group < centroids_.groups; ++group) visit_group(group, remembered);
  for (int row = 0; row < count_; ++row) finish_row(row, remembered, output);
  return counts_;
}

/// Calls visit(row, centroid, canonical distance) at least for every pair nearer than `distances`.
template <class Visit>
void BlockScreen::for_each_within(const double* distances, Visit visit) {
  int listed = 0;
  for (int row = 0; row < count_; ++row) {
    if (distances[row] == 0) {
      round_row(row);  // Later passes may rely on the copy.
      continue;
    }
    start_afresh(row);
    tighten(row, screen_.at_least(distances[row]));
    at_.whole_group[listed++] = static_cast<std::uint16_t>(row);
  }
  score(0, centroids_.exact.count, at_.whole_group, listed,
        [&](const Hit& hit, int strips, const std::int32_t* centroid_at) {
          for (std::uint64_t kept = kernels_.sift(hit, strips, at_.thresholds[hit.row]).kept;
               kept != 0; kept &= kept - 1) {
            const int lane = std::countr_zero(kept);
            if (hit.scores[lane] < at_.thresholds[hit.row]) continue;
            visit(hit.row, centroid_at[lane], canonical(hit.row, centroid_at[lane]));
          }
        });
}

void BlockScreen::lower_distances(double* distances) {
  for_each_within(distances, [&](int row, std::int32_t /*centroid*/, double distance) {
    if (distance >= distances[row]) return;
    distances[row] = distance;
    tighten(row, screen_.at_least(distance));
  });
}

void BlockScreen::add_gains(const double* distances, const Jury& jury, Limb* gains) {
  for_each_within(distances, [&](int row, std::int32_t centroid, double distance) {
    gains[centroid] +=
        seeding_gain(distances[row], distance, jury.say(distances[row], block_.weight(row)));
  });
}

}  // namespace tilemeans::detail
