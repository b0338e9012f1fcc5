#include "src/backend/passes.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "src/backend/smallest_keys.hpp"

namespace tilemeans::detail {
namespace {

constexpr std::int64_t stretch_rows = 2048;

void add_weighted(ExactSum& sum, const Rows& rows, std::int64_t first,
                  std::span<const double> values) {
  if (!rows.weighted()) {
    for (const double value : values) sum.add(value);
    return;
  }
  for_each_weight(rows, first, std::ssize(values), [&](std::int64_t row, double weight) {
    sum.add_product(values[row - first], weight);
  });
}

/// `distances` is null if they are all 1.
void offer_rows(SmallestKeys& keys, const RowRanking& ranking, const Rows& rows, std::int64_t first,
                std::int64_t count, const double* distances) {
  for_each_weight(rows, first, count, [&](std::int64_t row, double weight) {
    const double distance = distances != nullptr ? distances[row - first] : 1;
    const double key = ranking.key(rows.first() + row, distance, weight, keys.limit());
    if (key < HUGE_VAL) keys.offer({key, rows.first() + row, distance});
  });
}

}  // namespace

Passes::Passes(BackendContext context, const Rows& rows, const Job& job,
               bool seed_distances_on_disk)
    : context_(std::move(context)),
      rows_(&rows),
      most_new_seeds_(std::max<std::int64_t>(job.candidates, 1)),
      seed_distances_on_disk_(seed_distances_on_disk) {}

void Passes::label(Centroids centroids, const LabelOutputs& outputs) {
  std::ranges::fill(outputs.sizes, 0);
  if (outputs.inertia != nullptr) *outputs.inertia = {};
  deliver_nearest(centroids, outputs.sink_takes_distances || outputs.inertia != nullptr,
                  [&](std::int64_t first, auto labels, auto distances) {
                    if (outputs.inertia != nullptr)
                      add_weighted(*outputs.inertia, rows(), first, distances);
                    if (!outputs.sizes.empty()) {
                      for (const std::int32_t label : labels) ++outputs.sizes[label];
                    }
                    if (const DeviceLabels& out = outputs.device_labels; out.data != nullptr) {
                      context_.write_to_device(out.data + first, labels.data(),
                                               4 * std::ssize(labels), out.stream);
                    }
                    if (outputs.sink) outputs.sink(first, labels, distances);
                  });
}

void Passes::lower_distances(Centroids /*seeds*/, RowStore& /*distances*/) { refuse(); }

void Passes::weigh_candidates(Centroids /*candidates*/, const RowStore& /*distances*/,
                              const Jury& /*jury*/, Limb* /*gains*/) {
  refuse();
}

void Passes::forget_seeds() {
  seed_distances_.reset();
  seeds_counted_ = 0;
}

void Passes::count_seeds(Centroids seeds, const std::function<void(Centroids)>& lower) {
  // On a new back end all seeds are new, and no pass may take more than a round's candidates.
  while (seeds_counted_ < seeds.count) {
    const std::int64_t size = std::min(most_new_seeds_, seeds.count - seeds_counted_);
    lower(seeds.slice(seeds_counted_, size));
    seeds_counted_ += size;
  }
}

const RowStore& Passes::distances_to(Centroids seeds) {
  if (!seed_distances_) {
    RowStore& store = seed_distances_on_disk_
                          ? seed_distances_.emplace(context_.spill_directory)
                          : seed_distances_.emplace(context_.host_memory, 8 * rows().count());
    std::array<double, stretch_rows> far{};
    far.fill(HUGE_VAL);
    for (std::int64_t first = 0; first < rows().count(); first += stretch_rows) {
      store.store(first, std::min(stretch_rows, rows().count() - first), far.data());
      context_.poll(0);
    }
  }
  RowStore& store = *seed_distances_;
  count_seeds(seeds, [&](Centroids some) { lower_distances(some, store); });
  return store;
}

void Passes::draw_rows(Centroids seeds, RandomStream random, std::span<Ranked> drawn) {
  const RowStore* const distances = seeds.count > 0 ? &distances_to(seeds) : nullptr;
  const std::int64_t count = rows().count();
  std::ranges::fill(drawn, Ranked::nobody());
  SmallestKeys soonest(drawn);
  const int workers = count < 8 * stretch_rows ? 1 : context_.pool.threads();
  context_.pool.run(ceil_div(count, stretch_rows), workers, [&](std::int64_t index, int) {
    const std::int64_t first = index * stretch_rows;
    const std::int64_t size = std::min(stretch_rows, count - first);
    std::array<double, stretch_rows> scratch;
    offer_rows(soonest, {.random = random}, rows(), first, size,
               distances != nullptr ? distances->load(first, size, scratch.data()) : nullptr);
    context_.poll(0);
  });
  soonest.sort();
}

void Passes::sum_gains(Centroids seeds, Centroids candidates, const Jury* jury, Limb* gains) {
  weigh_candidates(candidates, distances_to(seeds), *jury, gains);
}

void Passes::find_farthest_rows(Centroids centroids, std::span<Ranked> farthest) {
  std::ranges::fill(farthest, Ranked::nobody());
  SmallestKeys keys(farthest);
  deliver_nearest(centroids, true, [&](std::int64_t first, auto /*labels*/, auto distances) {
    offer_rows(keys, {.by_chance = false}, rows(), first, std::ssize(distances), distances.data());
  });
  keys.sort();
}

void Passes::gather_rows(std::span<const Ranked> wanted, double* out) {
  const HostArray<std::byte> scratch(context_.host_memory, rows().scratch_bytes_per_row());
  std::array<std::uint16_t, 4096> places;  // A source is quicker to read in ascending order.
  for (std::size_t done = 0; done < wanted.size(); done += places.size()) {
    const std::span order(places.data(), std::min(places.size(), wanted.size() - done));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t place) { return wanted[done + place].index; });
    for (const std::size_t place : order) {
      double* const values = out + (done + place) * rows().features();
      const std::int64_t row = wanted[done + place].index - rows().first();
      if (row >= 0 && row < rows().count()) {
        rows().copy_row(row, scratch.data(), values);
      } else {
        std::fill_n(values, rows().features(), 0.0);
      }
      context_.poll(0);
    }
  }
}

}  // namespace tilemeans::detail
