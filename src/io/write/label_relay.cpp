#include "src/io/write/label_relay.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "src/io/dataset_state.hpp"

namespace tilemeans::io::detail {
namespace {

using tilemeans::detail::Team;

constexpr std::int64_t piece_bytes = 128 * kib;

/// Some of one rank's items.
struct Parcel {
  int rank = 0;
  std::int64_t first = 0;  ///< Among that rank's.
  std::int64_t place = 0;  ///< Among all ranks'.
  std::int64_t count = 0;
};

/// Every rank visits every parcel, in order.
template <class Visit>
void for_each_parcel(Team& team, std::int64_t own_items, std::int64_t most,
                     const std::stop_token& stop, Visit visit) {
  std::vector<std::int64_t> items(team.ranks().count);
  items[team.ranks().rank] = own_items;
  team.join(std::span(items));
  std::int64_t before = 0;
  for (int rank = 0; rank < team.ranks().count; before += items[rank++]) {
    for (std::int64_t first = 0; first < items[rank]; first += most) {
      check_stop(stop);
      visit(Parcel{rank, first, before + first, std::min(most, items[rank] - first)});
    }
  }
}

/// Returns the parcel's items on rank 0, after the owner's `adjust` has been over each.
template <class T, class Adjust>
std::span<T> carry(Team& team, const Parcel& parcel, const RowStore& own, std::vector<T>& buffer,
                   Adjust adjust) {
  constexpr std::int64_t size = sizeof(T);
  const std::span<T> items = std::span(buffer).first(parcel.count);
  if (parcel.rank == team.ranks().rank) {
    own.read(parcel.first * size, parcel.count * size, items.data());
    std::ranges::for_each(items, adjust);
  }
  if (parcel.rank != 0) team.broadcast(items, parcel.rank);
  return items;
}

constexpr auto unchanged = [](const auto& /*item*/) {};

/// Lays the ranks' stores end to end in rank 0's `all`.
template <class T, class Adjust>
void gather(Team& team, const RowStore& own, RowStore& all, const DatasetState& state,
            Adjust adjust) {
  constexpr std::int64_t size = sizeof(T);
  const std::int64_t bytes = team.sum(own.size());
  if (team.leads()) all = waiting_room(bytes, state.spill_directory);
  std::vector<T> buffer(piece_bytes / size);
  for_each_parcel(team, own.size() / size, std::ssize(buffer), state.stop,
                  [&](const Parcel& parcel) {
                    const std::span<T> items = carry(team, parcel, own, buffer, adjust);
                    if (team.leads())
                      all.write(parcel.place * size, parcel.count * size, items.data());
                  });
}

}  // namespace

LabelRelay::LabelRelay(const Dataset& own, Team& team) : own_(own), team_(team) {
  const DatasetState& part = DatasetAccess::state(own);
  labels_ = waiting_room(own.rows() * 4, part.spill_directory);
  distances_ = waiting_room(own.rows() * 8, part.spill_directory);

  const Team::Share rows = team.share(own.rows());
  const Team::Share text = team.share(part.stores.kept_text.size());
  auto whole = std::make_unique<DatasetState>();
  whole->kept = part.kept;
  whole->spill_directory = part.spill_directory;
  whole->stop = part.stop;
  whole->stores.kept_columns = part.stores.kept_columns;
  whole->stores.rows = rows.total;
  gather<std::int64_t>(team, part.stores.dropped, whole->stores.dropped, part,
                       [&](std::int64_t& rows_before) { rows_before += rows.first; });
  gather<KeptCell>(team, part.stores.kept_cells, whole->stores.kept_cells, part,
                   [&](KeptCell& cell) { cell.offset += text.first; });
  gather<char>(team, part.stores.kept_text, whole->stores.kept_text, part, unchanged);
  if (team.leads()) all_rows_ = DatasetAccess::make(std::move(whole));
}

void LabelRelay::hold(const LabelBatch& batch) {
  labels_.write(batch.first_row * 4, std::ssize(batch.labels) * 4, batch.labels.data());
  distances_.write(batch.first_row * 8, std::ssize(batch.distances) * 8, batch.distances.data());
}

void LabelRelay::forward(const LabelSink& sink) {
  constexpr std::int64_t most = piece_bytes / 8;
  std::vector<std::int32_t> labels(most);
  std::vector<double> distances(most);
  const std::stop_token& stop = DatasetAccess::state(own_).stop;
  for_each_parcel(team_, own_.rows(), most, stop, [&](const Parcel& parcel) {
    const LabelBatch batch{parcel.place, carry(team_, parcel, labels_, labels, unchanged),
                           carry(team_, parcel, distances_, distances, unchanged)};
    if (team_.leads()) sink(batch);
  });
}

}  // namespace tilemeans::io::detail
