// Each row has an upper bound on its nearest distance, and from it a threshold: a centroid that
// scores less is strictly farther. Those that reach it go on the row's shortlist; all others only
// lower the bound of their group.

#include "src/backend/cpu/screen/block_screen.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/common/canonical.hpp"

namespace tilemeans::detail {
namespace {

std::span<std::uint16_t> first_of(std::uint16_t* list, int count) { return {list, list + count}; }

}  // namespace

BlockScreen::BlockScreen(const Setting& setting, const RowBlock& block)
    : setting_(setting),
      screen_(setting.screen),
      centroids_(setting.centroids),
      at_(setting.buffers),
      rows_(setting.rows),
      grid_{rows_.grid.norms, rows_.grid.margins, centroids_.margin, 1, screen_.unit},
      bytes_{rows_.bytes.norms, rows_.bytes.margins, centroids_.byte_margin, 1, 1},
      block_(block),
      count_(static_cast<int>(block.count)),
      row_bytes_(screen_.grid.features * size_of(setting.type)),
      kernels_(screen_kernels(setting.type)),
      distance_(row_kernels(setting.type).distance) {
  std::fill_n(at_.best, round_up(count_, screen_row_multiple), no_score);
  if (setting.bytes == nullptr) return;
  bytes_.steps = setting.bytes->steps();
  bytes_.unit = screen_.unit / bytes_.steps;
}

void BlockScreen::round_rows(const std::uint16_t* list, int count) {
  if (setting_.keeps_rows) {
    list = nullptr;
    count = count_;
  }
  const Grid& grid = screen_.grid;
  for (int i = 0; i < count && !setting_.has_grid_rows; ++i) {
    const int row = list != nullptr ? list[i] : i;
    const GridPoint point =
        kernels_.quantize(block_.row(row, row_bytes_), grid, rows_.grid.words + row * grid.words);
    rows_.grid.norms[row] = point.square;
    rows_.grid.margins[row] = screen_.margin(point.residual);
    rows_.clipped[row] = point.clipped;
    rows_.hashes[row] = hash_of(point);
  }
  if (setting_.bytes != nullptr && !setting_.has_byte_rows) round_to_bytes(list, count);
}

double BlockScreen::canonical(int row, std::int32_t centroid) const {
  return distance_(block_.row(row, row_bytes_), centroids_.exact[centroid], screen_.grid.features);
}

void BlockScreen::start_afresh(int row) {
  at_.uppers[row] = HUGE_VALF;
  at_.reach[row] = no_bound + 1;
  at_.thresholds[row] = no_score + 1;
  at_.shortlists[row].size = 0;
  at_.shortlists[row].settled = no_cluster;
  if (setting_.bytes == nullptr) return;
  at_.byte_thresholds[row] = least_byte_score;
  at_.byte_records[row] = no_score;
}

int BlockScreen::list_all_rows() {
  std::iota(at_.whole_group, at_.whole_group + count_, 0);
  return count_;
}

/// No group will list the others, so they are never read.
int BlockScreen::list_unpruned_rows() {
  std::fill_n(at_.least, round_up(count_, screen_row_multiple), no_bound);
  bool any_moved = false;
  for (std::int64_t group = 0; group < centroids_.groups; ++group) {
    const Bound drift = centroids_.at.groups[group].drift;
    kernels_.bounds.take_least(history_.bounds + group * history_.stride, drift, count_, at_.least);
    any_moved = any_moved || drift > 0;
  }
  int listed = 0;
  for (int row = 0; row < count_; ++row) {
    const float drift = centroids_.at.facts[history_.labels[row]].drift;
    const float upper = history_.uppers[row];
    at_.uppers[row] = drift > 0 ? (upper + drift) * (1 + 0x1p-22F) : upper;
    at_.own_moved[row] = drift > 0 ? 0xffff : 0;
    at_.reach[row] = screen_.bound_above(at_.uppers[row]);
    at_.shortlists[row].size = 0;
    at_.whole_group[listed] = static_cast<std::uint16_t>(row);
    listed += at_.reach[row] < at_.least[row] ? 0 : 1;
  }
  return any_moved ? listed : 0;
}

/// Takes rows off the list that equal an earlier one, whose answer they will get. Returns how many
/// stay.
int BlockScreen::set_copies_aside(int listed) {
  std::fill_n(at_.by_hash, listed, at_.whole_group[0]);
  int kept = 0;
  for (const std::uint16_t row : std::span(at_.whole_group, listed)) {
    std::uint16_t& earlier = at_.by_hash[slot_of(rows_.hashes[row], listed)];
    if (rows_.hashes[earlier] != rows_.hashes[row] || earlier == row ||
        std::memcmp(block_.row(earlier, row_bytes_), block_.row(row, row_bytes_), row_bytes_) !=
            0) {
      at_.whole_group[kept++] = earlier = row;
      continue;
    }
    if (!std::exchange(has_copies_, true)) std::iota(at_.originals, at_.originals + count_, 0);
    at_.originals[row] = earlier;
    at_.reach[row] = 0;
    at_.thresholds[row] = INT32_MAX;
    if (setting_.bytes != nullptr) at_.byte_thresholds[row] = INT32_MAX;
  }
  return kept;
}

void BlockScreen::start_from_own_centroid(int row) {
  const std::int32_t label = history_.labels[row];
  const float drifted = at_.uppers[row];
  start_afresh(row);
  if (setting_.bytes != nullptr) at_.byte_records[row] = INT32_MAX;
  if (at_.own_moved[row] == 0) {  // The bound still holds, so the row need not be read.
    shortlist(row, {label, INT32_MAX});
    return tighten(row, drifted);
  }
  const std::int32_t score = grid_score(row, label);
  shortlist(row, {label, score});
  tighten(row, std::min(drifted,
                        grid_distance_above(row, score) + centroids_.at.facts[label].upper_margin));
  if (screen_.grid.folds) settle(row);
}

/// A folded grid gives no upper bounds, and far centroids would all pass until a near one came. So
/// each row first takes its canonical distance from the best of every panel.
void BlockScreen::aim(int listed) {
  for_each_panel(
      centroids_.at.grid, screen_.grid.words, {0, centroids_.exact.count}, listed,
      [&](const Panel& panel, const std::int32_t* centroid_at) {
        for_each_leader(kernels_.lead_panel, panel, listed, [&](int row, const Leaders& leaders) {
          if (leaders.best >= at_.thresholds[row])
            tighten(row, screen_.at_least(canonical(row, centroid_at[leaders.lane])));
        });
      });
}

template <class Lead, class Points, class Visit>
void BlockScreen::for_each_leader(Lead lead, const Points& centroids, int listed, Visit visit) {
  std::array<Leaders, 288> leaders;
  for (int done = 0; done < listed; done += std::ssize(leaders)) {
    const int size = std::min<int>(std::ssize(leaders), listed - done);
    lead(centroids, rows_.grid.words, at_.whole_group + done, size, leaders.data());
    for (int i = 0; i < size; ++i) visit(at_.whole_group[done + i], leaders[i]);
  }
}

RowLists BlockScreen::list_rows_for(std::int64_t group) {
  const GroupFacts& facts = centroids_.at.groups[group];
  const bool all_moved = round_up(facts.movers, strip_centroids) >= centroids_.members(group);
  return kernels_.bounds.list_rows(
      {history_.bounds + group * history_.stride, at_.reach, at_.own_moved, facts.drift,
       facts.lesser_drift, all_moved, count_},
      {first_of(at_.whole_group, 0), first_of(at_.movers_only, 0),
       first_of(at_.far_movers_only, 0)});
}

void BlockScreen::score_group(std::int64_t group, const RowLists& lists) {
  if (lists.whole_group.empty() && lists.movers.empty() && lists.far_movers.empty()) return;
  const GroupFacts& facts = centroids_.at.groups[group];
  const Stretch members = members_of(group);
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
  const bool in_bytes = bytes_pay();
  const auto score_first = [&](std::int64_t count, std::span<const std::uint16_t> list) {
    const Stretch some{members.first,
                       std::min(round_up<std::int64_t>(count, strip_centroids / 2), members.count)};
    const auto rows = static_cast<int>(list.size());
    in_bytes ? screen_bytes(some, list.data(), rows) : score(some, list.data(), rows, on_hit);
  };
  if (in_bytes && next_tops_ != nullptr) {
    screen_scouted(members);
  } else {
    score_first(members.count, lists.whole_group);
    score_first(facts.movers, lists.movers);
    score_first(std::min(facts.movers, facts.far_movers), lists.far_movers);
  }
  if (history_.labels == nullptr) return;
  const Level& level = in_bytes ? bytes_ : grid_;
  kernels_.bounds.lower_bounds(at_.best, level.norms, level.margins, level.centroid_margin,
                               level.unit, count_, history_.bounds + group * history_.stride);
}

void BlockScreen::shortlist(int row, Candidate candidate) {
  Shortlist& list = at_.shortlists[row];
  if (list.has(candidate.centroid)) return;
  if (list.size == Shortlist::capacity) drop_beaten(row);
  if (list.size == Shortlist::capacity) settle(row);
  list.entries[list.size++] = candidate;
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
      remember_loser(grid_, row, list.entries[i]);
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
    remember_loser(grid_, row, rival);
  }
  list.size = 1;
  list.settled = winner.centroid;
  list.distance = least;
}

void BlockScreen::finish_row(int row, bool remembered, const BlockOutput& output) {
  Shortlist& list = at_.shortlists[row];
  if (const int original = has_copies_ ? at_.originals[row] : row; original != row) {
    list = at_.shortlists[original];
    at_.uppers[row] = at_.uppers[original];
    for (std::int64_t group = 0; history_.labels != nullptr && group < centroids_.groups; ++group) {
      Bound* const bounds = history_.bounds + group * history_.stride;
      bounds[row] = bounds[original];
    }
  }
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
  if (setting_.bytes != nullptr || screen_.grid.folds) return false;
  // A history has a bound for each group, and leaders tell of only one.
  if (has_short_points() && history_.labels == nullptr) return count <= 1024;
  return count <= panel_centroids &&
         ceil_div<std::int64_t>(count, strip_centroids) * screen_.grid.words <= 160;
}

void BlockScreen::assign_among_few(bool remembered, const BlockOutput& output) {
  if (output.distances != nullptr) {
    for (int row = 0; row < count_; ++row) at_.shortlists[row].size = 0;
  }
  const int undecided = decide_by_leaders(
      remembered ? list_unbounded_rows(output) : list_all_rows(), remembered, output);
  for (int i = 0; i < undecided; ++i) {
    start_afresh(at_.whole_group[i]);
    if (history_.labels != nullptr) history_.bounds[at_.whole_group[i]] = no_bound;
  }
  for (std::int64_t group = 0; group < centroids_.groups; ++group)
    score_group(group, {first_of(at_.whole_group, undecided), {}, {}});
  for (int i = 0; i < undecided; ++i) finish_row(at_.whole_group[i], remembered, output);
}

/// Brings the history up to date, and delivers the rows whose bounds keep their label.
int BlockScreen::list_unbounded_rows(const BlockOutput& output) {
  const bool delivers_all = output.takes_every_row();
  std::array<float, panel_centroids> drifts{};
  for (std::int64_t c = 0; c < centroids_.exact.count; ++c)
    drifts[c] = centroids_.at.facts[c].drift;
  const int listed = kernels_.bounds.list_unbounded(
      {history_.labels, history_.uppers, history_.bounds, drifts.data(),
       centroids_.at.groups[0].drift, screen_.unit, count_},
      at_.whole_group);
  for (int row = 0, next = 0; delivers_all && row < count_; ++row) {
    if (next < listed && at_.whole_group[next] == row) {
      ++next;
    } else {
      deliver(row, history_.labels[row], history_.labels[row], output);
    }
  }
  return listed;
}

/// Delivers the listed rows that have a clear winner, and leaves the others listed.
int BlockScreen::decide_by_leaders(int listed, bool remembered, const BlockOutput& output) {
  round_rows(at_.whole_group, listed);
  int undecided = 0;
  // Most rows of a fit's later passes have nothing to deliver.
  const bool delivers_all = !remembered || output.takes_every_row();
  // It takes copies, which no store can alias.
  const auto decide = [&, grid = grid_, history = history_, order = centroids_.at.order,
                       facts = centroids_.at.facts,
                       delivers_all](std::uint16_t row, const Leaders& leaders) {
    const std::int32_t label = order[leaders.lane];
    const float upper = grid_distance_above(row, leaders.best) + facts[label].upper_margin;
    const float lower = grid.distance_below(row, leaders.second);
    if (!(upper < lower)) {
      at_.whole_group[undecided++] = row;
      return;
    }
    if (delivers_all || history.labels[row] != label)
      deliver(row, remembered ? history.labels[row] : no_cluster, label, output);
    if (history.labels == nullptr) return;
    history.labels[row] = label;
    history.uppers[row] = upper;
    history.bounds[row] = static_cast<Bound>(std::min<float>(lower * grid.unit, no_bound));
  };
  if (has_short_points()) {
    const LevelCentroids& grid = centroids_.at.grid;
    const ShortPoints all{grid.words, centroids_.at.order, grid.biases,
                          static_cast<int>(centroids_.exact.count),
                          static_cast<int>(screen_.grid.words)};
    for_each_leader(kernels_.lead_short, all, listed, decide);
    counts_.pairs_scored += static_cast<Limb>(listed) * all.count;
    return undecided;
  }
  for_each_panel(centroids_.at.grid, screen_.grid.words, {0, centroids_.exact.count}, listed,
                 [&](const Panel& panel, const std::int32_t* /*centroid_at*/) {
                   for_each_leader(kernels_.lead_panel, panel, listed, decide);
                 });
  return undecided;
}

PassCounts BlockScreen::assign(const BlockHistory& history, bool remembered,
                               const BlockOutput& output) {
  history_ = history;
  if (has_few_centroids()) {
    assign_among_few(remembered, output);
    return counts_;
  }
  int listed = remembered ? list_unpruned_rows() : list_all_rows();
  round_rows(at_.whole_group, listed);
  listed = set_copies_aside(listed);
  for (const int row : std::span(at_.whole_group, listed))
    remembered ? start_from_own_centroid(row) : start_afresh(row);
  if (!remembered && history.labels != nullptr)
    std::fill_n(history.bounds, centroids_.groups * history.stride, no_bound);
  // A tile of a single row would be mostly padding.
  if (!remembered && listed == 1 && screen_.grid.words >= 16 && !screen_.grid.folds) {
    for (std::int32_t c = 0; c < centroids_.exact.count; ++c) check_on_grid(0, c);
    counts_.pairs_scored += centroids_.exact.count;
    listed = 0;
  }
  if (!remembered && screen_.grid.folds) aim(listed);
  if (!remembered && listed > 0 && setting_.bytes != nullptr && setting_.bytes->is_prefix())
    scout(listed);

  for (std::int64_t group = 0; group < centroids_.groups; ++group)
    score_group(group, remembered ? list_rows_for(group)
                                  : RowLists{first_of(at_.whole_group, listed), {}, {}});
  close_pairs();
  for (int row = 0; row < count_; ++row) finish_row(row, remembered, output);
  return counts_;
}

/// Calls visit(row, centroid, canonical distance) at least for every pair nearer than `distances`.
template <class Visit>
void BlockScreen::for_each_within(const double* distances, Visit visit) {
  int listed = 0;
  for (int row = 0; row < count_; ++row) {
    if (distances[row] != 0) at_.whole_group[listed++] = static_cast<std::uint16_t>(row);
  }
  round_rows(at_.whole_group, listed);
  for (const int row : std::span(at_.whole_group, listed)) {
    start_afresh(row);
    tighten(row, screen_.at_least(distances[row]));
  }
  const auto visit_measured = [&](int row, std::int32_t c) { visit(row, c, canonical(row, c)); };
  const auto on_hit = [&](const Hit& hit, int strips, const std::int32_t* centroid_at) {
    for (std::uint64_t kept = kernels_.sift(hit, strips, at_.thresholds[hit.row]).kept; kept != 0;
         kept &= kept - 1) {
      const int lane = std::countr_zero(kept);
      if (hit.scores[lane] >= at_.thresholds[hit.row]) visit_measured(hit.row, centroid_at[lane]);
    }
  };
  for (std::int64_t group = 0; group < centroids_.groups; ++group) {
    const Stretch members = members_of(group);
    if (bytes_pay()) {
      visit_through_bytes(members, listed, std::cref(visit_measured));
    } else {
      score(members, at_.whole_group, listed, on_hit);
    }
  }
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
