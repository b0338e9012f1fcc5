#include "src/backend/split_passes.hpp"

#include <algorithm>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>

#include "src/backend/smallest_keys.hpp"

namespace tilemeans::detail {
namespace {

/// Of one task of merging sums, and of one delivery of buffered labels.
constexpr std::int64_t piece_size = 1 << 16;

}  // namespace

SplitPasses::SplitPasses(const BackendContext& context, const Rows& rows, const Job& job,
                         std::span<const Job> shares, bool buffers_labels, const LayOut& lay_out)
    : Passes(context, rows, job, false),
      most_rows_(job.rows),
      buffers_labels_(buffers_labels),
      drivers_(static_cast<int>(shares.size())) {
  for (const Job& share : shares) shares_.emplace_back(share);
  cut(rows);
  for (std::size_t index = 0; index < shares_.size(); ++index) {
    Share& share = shares_[index];
    if (job.task == Task::fit) {
      share.limbs = {context.host_memory, job.k * job.sums.record_limbs()};
      share.touched = {context.host_memory, job.k, 0};
    }
    const BackendContext own{
        .all_rows = context.all_rows,
        .facts = context.facts,
        .host_memory = context.host_memory,
        .pool = share.pool,
        .spill_directory = context.spill_directory,
        .poll =
            [this](std::int64_t rows_done) {
              if (has_failed_) throw OtherShareFailed{};
              this->context().poll(rows_done);
            },
        .warn = context.warn,
        .write_to_device = context.write_to_device,
        .report_race = [&share](const std::vector<MethodRate>& rates) { share.race = rates; }};
    share.passes = lay_out(index, own, share.rows.value());
    if (!share.passes) return;
  }
}

std::int64_t SplitPasses::bytes_per_share(const Job& job) {
  if (job.task != Task::fit) return 0;
  return job.k * (8 * job.sums.record_limbs() + 1) +
         std::max(job.k, job.candidates) * std::int64_t{sizeof(Ranked)};
}

// Rounding each boundary up from the rows that are left keeps every share within its most.
void SplitPasses::cut(const Rows& rows) {
  std::int64_t first = 0;
  std::int64_t room = most_rows_;
  for (Share& share : shares_) {
    const auto count = static_cast<std::int64_t>(
        ceil_div<Int128>(Int128{rows.count() - first} * share.most_rows, room));
    share.first_row = first;
    share.rows.emplace(rows, first, count);
    first += count;
    room -= share.most_rows;
  }
}

void SplitPasses::swap_rows(const Rows& rows) {
  Passes::swap_rows(rows);
  cut(rows);
  for (Share& share : shares_) share.passes->swap_rows(share.rows.value());
}

Passes& SplitPasses::passes_of(Share& share) const {
  const std::int32_t* const labels = imposed_labels();
  share.passes->impose_labels(labels != nullptr ? labels + share.first_row : nullptr);
  return *share.passes;
}

void SplitPasses::side_by_side(const std::function<void(Share&)>& work) {
  const std::int64_t count = std::ssize(shares_);
  std::atomic<std::int64_t> begun = 0;
  std::atomic<std::int64_t> ended = 0;
  std::exception_ptr callers_failure;
  const auto drive = [&](std::int64_t index, int worker) {
    ++begun;
    try {
      work(shares_[index]);
      ++ended;
      // Only the calling thread tells of progress.
      for (; worker == 0 && begun == count && ended < count && !has_failed_; context().poll(0))
        std::this_thread::sleep_for(std::chrono::microseconds(20));
    } catch (const OtherShareFailed&) {
      // Ignored: that share's exception is the one to act on.
    } catch (...) {
      has_failed_ = true;
      if (worker == 0) callers_failure = std::current_exception();
      throw;
    }
  };
  try {
    drivers_.run(count, static_cast<int>(count), drive);
  } catch (...) {
    // That of the calling thread goes first, since it may come from a callback.
    if (callers_failure) std::rethrow_exception(callers_failure);
    throw;
  }
  if (auto& race = shares_.front().race; !race.empty() && context().report_race)
    context().report_race(std::exchange(race, {}));
}

void SplitPasses::sum_clusters(Centroids centroids, const ClusterSums& sums, PassCounts* counts) {
  std::mutex counting;
  side_by_side([&](Share& share) {
    PassCounts own{};
    passes_of(share).sum_clusters(
        centroids, {sums.layout, sums.count, share.limbs.data(), share.touched.data()}, &own);
    const std::scoped_lock lock(counting);
    *counts += own;
  });
  merge_sums(sums);
}

void SplitPasses::merge_sums(const ClusterSums& sums) {
  const std::int64_t limbs = sums.layout.record_limbs();
  const std::int64_t clusters = ceil_div(piece_size, limbs);
  const auto merge = [&](std::int64_t piece, int /*worker*/) {
    for (std::int64_t c = piece * clusters; c < std::min((piece + 1) * clusters, sums.count); ++c) {
      std::uint8_t touched = 0;
      for (const Share& share : shares_) touched |= std::exchange(share.touched[c], 0);
      if (touched == 0) continue;
      sums.touched[c] = 1;
      Limb* const record = sums.record(c);
      std::fill_n(record, limbs, 0);
      for (const Share& share : shares_)
        std::transform(record, record + limbs, &share.limbs[c * limbs], record, std::plus());
    }
    context().poll(0);
  };
  context().pool.run(ceil_div(sums.count, clusters), context().pool.threads(), merge);
}

void SplitPasses::deliver_nearest(Centroids centroids, bool with_distances,
                                  const NearestSink& sink) {
  const auto deliver = [&](Share& share, const NearestSink& to) {
    const auto renumbered = [&](std::int64_t first, auto labels, auto distances) {
      to(share.first_row + first, labels, distances);
    };
    passes_of(share).label(centroids, {.sink = renumbered, .sink_takes_distances = with_distances});
  };
  if (!buffers_labels_) {
    for (Share& share : shares_) deliver(share, sink);
    return;
  }
  const std::int64_t count = rows().count();
  const HostArray<std::int32_t> labels(context().host_memory, count);
  const HostArray<double> distances(context().host_memory, with_distances ? count : 0);
  side_by_side([&](Share& share) {
    deliver(share, [&](std::int64_t first, auto some_labels, auto some_distances) {
      std::ranges::copy(some_labels, &labels[first]);
      if (with_distances) std::ranges::copy(some_distances, &distances[first]);
    });
  });
  for (std::int64_t first = 0; first < count; first += piece_size) {
    const std::int64_t size = std::min(piece_size, count - first);
    sink(first, labels.span().subspan(first, size),
         with_distances ? distances.span().subspan(first, size) : std::span<double>());
    context().poll(0);
  }
}

// A sink takes rows in order, and what these two passes give is too much to hold back.

void SplitPasses::all_distances(Centroids centroids, const AllDistancesSink& sink) {
  for (Share& share : shares_) {
    share.passes->all_distances(centroids, [&](std::int64_t first, std::span<double> distances) {
      sink(share.first_row + first, distances);
    });
  }
}

void SplitPasses::list_nearest(Centroids centroids, const double* prices,
                               const NeighbourSink& sink) {
  for (Share& share : shares_) {
    share.passes->list_nearest(centroids, prices,
                               [&](std::int64_t first, std::span<const Neighbour> lists) {
                                 sink(share.first_row + first, lists);
                               });
  }
}

void SplitPasses::rank(std::span<Ranked> ranking,
                       const std::function<void(Passes&, std::span<Ranked>)>& each) {
  std::ranges::fill(ranking, Ranked::nobody());
  SmallestKeys keys(ranking);
  side_by_side([&](Share& share) {
    const HostArray<Ranked> own(context().host_memory, std::ssize(ranking));
    each(passes_of(share), own.span());
    for (const Ranked& entry : own) keys.offer(entry);
  });
  keys.sort();
}

void SplitPasses::draw_rows(Centroids seeds, RandomStream random, std::span<Ranked> drawn) {
  rank(drawn, [&](Passes& passes, std::span<Ranked> own) { passes.draw_rows(seeds, random, own); });
}

void SplitPasses::find_farthest_rows(Centroids centroids, std::span<Ranked> farthest) {
  rank(farthest,
       [&](Passes& passes, std::span<Ranked> own) { passes.find_farthest_rows(centroids, own); });
}

void SplitPasses::sum_gains(Centroids seeds, Centroids candidates, const Jury* jury, Limb* gains) {
  std::fill_n(gains, candidates.count, 0);
  std::mutex adding;
  side_by_side([&](Share& share) {
    const HostArray<Limb> own(context().host_memory, candidates.count);
    share.passes->sum_gains(seeds, candidates, jury, own.data());
    const std::scoped_lock lock(adding);
    std::transform(own.begin(), own.end(), gains, gains, std::plus());
  });
}

void SplitPasses::forget_centroids() {
  for (const Share& share : shares_) share.passes->forget_centroids();
}

void SplitPasses::forget_seeds() {
  for (const Share& share : shares_) share.passes->forget_seeds();
}

}  // namespace tilemeans::detail
