// Deals blocks of rows out to threads; an `Assigner` does the comparing.

#include "src/backend/cpu/cpu_passes.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "src/backend/cpu/assigner.hpp"
#include "src/backend/cpu/plan/cpu_workspace.hpp"

namespace tilemeans::detail {
namespace {

class CpuPasses final : public Passes {
 public:
  CpuPasses(const BackendContext& context, const Rows& rows, const Job& job, const CpuPlan& plan)
      : Passes(context, rows, job, plan.seed_distances_on_disk),
        context_{context, &rows},
        plan_(plan),
        checks_rows_(job.serves),
        listed_(job.listed),
        workspace_(context.host_memory, cpu_workspace_bytes(job, plan)),
        arena_(workspace_.data()),
        shared_(arena_, job, plan) {
    for (int worker = 0; worker < plan.workers; ++worker) workers_.emplace_back(arena_, job, plan);
    switch (plan.method) {
      case CpuMethod::exact: break;
      case CpuMethod::screen: pruning_ = make_screen_assigner(context_, job, plan, arena_); break;
      case CpuMethod::boxes: pruning_ = make_box_assigner(context_, job, plan, arena_); break;
      case CpuMethod::sparse: measuring_ = make_sparse_assigner(context_, job, plan, arena_); break;
    }
    assigner_ = pruning_ ? pruning_.get() : measuring_.get();
  }

  void swap_rows(const Rows& rows) override {
    Passes::swap_rows(rows);
    context_.rows = &rows;
  }

  void sum_clusters(Centroids centroids, const ClusterSums& sums, PassCounts* counts) override {
    Assigner& assigner = labelling_assigner();
    const bool remembers = assigner.begin(centroids, Assigner::Pass::assigning);
    const bool incremental = remembers && sums_match_history_;
    if (!incremental) clear(sums);
    std::vector<SumWriter> writers;
    writers.reserve(workers_.size());
    for (const WorkerBuffers& worker : workers_) {
      writers.emplace_back(sums, rows().type(), incremental, worker.private_sums,
                           plan_.workers > 1 ? &locks_ : nullptr);
    }

    counts_ = {};
    for_blocks(0, blocks(), [&](const RowBlock& block, int worker) {
      tally(assigner.assign(worker, block, {.sums = &writers[worker]}));
    });
    for (SumWriter& writer : writers) writer.flush();
    end_pass(assigner);
    sums_match_history_ = true;
    *counts += counts_;
  }

  void deliver_nearest(Centroids centroids, bool with_distances, const NearestSink& sink) override {
    Assigner& assigner = labelling_assigner();
    assigner.begin(centroids, Assigner::Pass::assigning);
    counts_ = {};
    in_waves(
        assigner,
        [&](const RowBlock& block, int worker, std::int64_t at) {
          tally(assigner.assign(
              worker, block,
              {.labels = shared_.wave_labels + at,
               .distances = with_distances ? shared_.wave_distances + at : nullptr}));
        },
        [&](std::int64_t first, std::size_t count) {
          sink(first, {shared_.wave_labels, count},
               {shared_.wave_distances, with_distances ? count : 0});
        });
    if (counts_.rows_changed > 0) sums_match_history_ = false;
  }

  void lower_distances(Centroids seeds, RowStore& distances) override {
    Assigner& assigner = seeding_assigner(seeds);
    for_blocks(0, blocks(), [&](const RowBlock& block, int worker) {
      double* values = distances.load(block.first, block.count, workers_[worker].seed_distances);
      assigner.lower_distances(worker, block, values);
      distances.store(block.first, block.count, values);
    });
    end_pass(assigner);
  }

  void weigh_candidates(Centroids candidates, const RowStore& distances, const Jury& jury,
                        Limb* gains) override {
    Assigner& assigner = seeding_assigner(candidates);
    for (const WorkerBuffers& worker : workers_) std::fill_n(worker.gains, candidates.count, 0);
    for_blocks(0, blocks(), [&](const RowBlock& block, int worker) {
      const WorkerBuffers& own = workers_[worker];
      const double* const all = distances.load(block.first, block.count, own.seed_distances);
      if (jury.is_everyone()) return assigner.add_gains(worker, block, all, jury, own.gains);
      for (std::int64_t i = 0; i < block.count; ++i) {
        const bool serves =
            jury.includes(rows().first() + block.first + i, all[i], block.weight(i));
        own.seed_distances[i] = serves ? all[i] : 0;
      }
      assigner.add_gains(worker, block, own.seed_distances, jury, own.gains);
    });
    end_pass(assigner);
    std::fill_n(gains, candidates.count, 0);
    for (const WorkerBuffers& worker : workers_) {
      for (std::int64_t c = 0; c < candidates.count; ++c) gains[c] += worker.gains[c];
    }
  }

  void all_distances(Centroids centroids, const AllDistancesSink& sink) override {
    measuring_->begin(centroids, Assigner::Pass::measuring);
    in_waves(
        *measuring_,
        [&](const RowBlock& block, int worker, std::int64_t at) {
          measuring_->measure_all(worker, block, shared_.wave_distances + at * centroids.count);
        },
        [&](std::int64_t first, std::size_t count) {
          sink(first, {shared_.wave_distances, count * centroids.count});
        });
  }

  void list_nearest(Centroids centroids, const double* prices, const NeighbourSink& sink) override {
    assigner_->begin(centroids, Assigner::Pass::listing);
    assigner_->take_prices(prices);
    in_waves(
        *assigner_,
        [&](const RowBlock& block, int worker, std::int64_t at) {
          assigner_->list_nearest(worker, block, {listed_, prices},
                                  shared_.wave_lists + at * listed_);
        },
        [&](std::int64_t first, std::size_t count) {
          sink(first, {shared_.wave_lists, count * listed_});
        });
  }

  void forget_centroids() override { assigner_->forget_centroids(); }

 private:
  std::int64_t blocks() const { return ceil_div(rows().count(), plan_.block_rows); }

  Assigner& labelling_assigner() {
    context_.imposed_labels = imposed_labels();
    return imposed_labels() != nullptr ? *measuring_ : *assigner_;
  }

  /// Begins its pass. A few short centroids take less time to measure than a row does to screen.
  Assigner& seeding_assigner(Centroids some) {
    const bool are_few = plan_.method == CpuMethod::screen &&
                         plan_.first_level == FirstLevel::by_trial &&
                         some.count * std::max<std::int64_t>(some.features, canonical_lanes) <= 128;
    Assigner& assigner = are_few ? *measuring_ : *assigner_;
    assigner.begin(some, Assigner::Pass::seeding);
    return assigner;
  }

  /// A mini-batch leaves many clusters empty, and their records are still zero.
  void clear(const ClusterSums& sums) {
    const std::pair place(sums.limbs, sums.count);
    const bool are_own = std::exchange(last_sums_, place) == place;
    const std::int64_t limbs = sums.layout.record_limbs();
    const std::int64_t each = ceil_div<std::int64_t>(1 << 16, limbs);
    const auto task = [&](std::int64_t index, int /*worker*/) {
      for (std::int64_t c = index * each; c < std::min((index + 1) * each, sums.count); ++c) {
        if (!are_own || !sums.is_empty(c)) std::fill_n(sums.record(c), limbs, 0);
      }
    };
    context_.pool.run(ceil_div(sums.count, each), context_.pool.threads(), std::cref(task));
    std::fill_n(sums.touched, sums.count, 1);
  }

  RowBlock read_block(std::int64_t index, int worker) const {
    const std::int64_t first = index * plan_.block_rows;
    const std::int64_t count = std::min(plan_.block_rows, rows().count() - first);
    if (plan_.method == CpuMethod::sparse) {
      auto* const scratch = reinterpret_cast<double*>(workers_[worker].row_scratch);
      return {nullptr, rows().read_weights(first, count, scratch), first, count};
    }
    if (!plan_.caches_rows) return rows().read(first, count, workers_[worker].row_scratch);

    std::byte* const values = shared_.cached_rows + first * rows().row_bytes();
    double* const weights = rows().weighted() ? shared_.cached_weights + first : nullptr;
    if (!rows_are_cached_) {
      const RowBlock block = rows().read(first, count, workers_[worker].row_scratch);
      std::memcpy(values, block.values, count * rows().row_bytes());
      if (weights != nullptr) std::copy_n(block.weights, count, weights);
    }
    return {values, weights, first, count};
  }

  template <class Visit>
  void for_blocks(std::int64_t first, std::int64_t count, Visit visit) {
    const auto task = [&](std::int64_t index, int worker) {
      const RowBlock block = read_block(first + index, worker);
      if (checks_rows_) context_.check(block);
      visit(block, worker);
      context_.poll(block.count);
    };
    context_.pool.run(count, plan_.workers, std::cref(task));  // A reference needs no allocation.
  }

  /// A whole pass in which `fill` writes a block's answers at an offset in the wave's buffers.
  template <class Fill, class Deliver>
  void in_waves(Assigner& assigner, Fill fill, Deliver deliver) {
    for (std::int64_t start = 0; start < blocks(); start += plan_.wave_blocks) {
      const std::int64_t first = start * plan_.block_rows;
      for_blocks(
          start, std::min(plan_.wave_blocks, blocks() - start),
          [&](const RowBlock& block, int worker) { fill(block, worker, block.first - first); });
      deliver(first, std::min(plan_.wave_blocks * plan_.block_rows, rows().count() - first));
    }
    end_pass(assigner);
  }

  void end_pass(Assigner& assigner) {
    assigner.end();
    rows_are_cached_ = true;
  }

  void tally(const PassCounts& block) {
    const std::scoped_lock lock(counting_);
    counts_ += block;
  }

  SumLocks locks_;
  CpuContext context_;
  CpuPlan plan_;
  bool checks_rows_;
  std::int64_t listed_;
  HostArray<std::byte> workspace_;
  Arena arena_;
  SharedBuffers shared_;
  std::vector<WorkerBuffers> workers_;
  std::unique_ptr<Assigner> pruning_;
  std::unique_ptr<MeasuringAssigner> measuring_ = make_exact_assigner(context_);
  Assigner* assigner_ = nullptr;  ///< The plan's method: one of those two.
  std::mutex counting_;
  PassCounts counts_;
  std::pair<Limb*, std::int64_t> last_sums_{};
  bool rows_are_cached_ = false;
  bool sums_match_history_ = false;
};

}  // namespace

std::unique_ptr<Passes> lay_out_on_cpu(const BackendContext& context, const Rows& rows,
                                       const Job& job, const CpuPlan& plan) {
  return std::make_unique<CpuPasses>(context, rows, job, plan);
}

}  // namespace tilemeans::detail
