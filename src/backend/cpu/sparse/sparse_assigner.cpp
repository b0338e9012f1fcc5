// Bounds a sparse row's distances by |x|^2 + |c|^2 - 2 x.c, which takes only its non-zeros, and
// computes canonical distances where that does not decide. docs/exactness.md proves the bounds.

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "src/backend/cpu/sparse/sparse_centroids.hpp"

namespace tilemeans::detail {
namespace {

/// More than all squares and products of a distance can lose by underflow.
constexpr double underflow = 0x1p-1000;
/// The most terms between two polls.
constexpr std::int64_t terms_per_poll = 1 << 22;

/// The share of |x|^2 + |c|^2 by which the formula and the canonical distance can differ.
double relative_slack(const Job& job) {
  const auto terms = static_cast<double>(std::min(job.sparse->longest_row, job.features));
  return 8 * canonical_error(job.features).relative + 4 * (terms + 4) * 0x1p-53;
}

std::vector<SparseBuffers> worker_buffers(Arena& arena, const Job& job, const CpuPlan& plan) {
  std::vector<SparseBuffers> workers;
  workers.reserve(plan.workers);
  for (int worker = 0; worker < plan.workers; ++worker)
    std::fill_n(workers.emplace_back(arena, job, plan).whole_row, job.features, 0.0);
  return workers;
}

class SparseAssigner final : public MeasuringAssigner {
 public:
  SparseAssigner(const CpuContext& context, const Job& job, const CpuPlan& plan, Arena& arena)
      : context_(context),
        slack_(relative_slack(job) * plan.bound_scale),
        shared_(arena, job, plan),
        workers_(worker_buffers(arena, job, plan)),
        centroids_(context, shared_, workers_) {}

  bool begin(Centroids centroids, Pass pass) override {
    pass_ = pass;
    k_ = centroids.count;
    features_ = centroids.features;
    centroids_.arrange(centroids);
    for (std::int64_t c = 0; c < k_; ++c)
      shared_.base_scores[c] = shared_.squared_lengths[c] * (1 - slack_);
    if (shared_.wide_lengths != nullptr)
      wide_distances_.emplace(centroids, shared_.wide_lengths, context_.pool, context_.poll);
    return knows_labels_;
  }

  void end() override { knows_labels_ |= pass_ == Pass::assigning && shared_.labels != nullptr; }
  void forget_centroids() override { knows_labels_ = false; }

  PassCounts assign(int worker, const RowBlock& block, const BlockOutput& output) override {
    Comparison row(*this, worker);
    Limb changed = 0;
    for (std::int64_t i = 0; i < block.count; ++i) {
      const std::int64_t index = block.first + i;
      row.read(index);
      Neighbour nearest;
      if (context_.imposed_labels != nullptr) {
        nearest.index = context_.imposed_labels[index];
      } else if (const auto rivals = row.score().may_be_nearest(); rivals.size() == 1) {
        nearest.index = rivals.front();
      } else {
        nearest = row.nearest_of(rivals);
      }

      const std::int32_t before = knows_labels_ ? shared_.labels[index] : no_cluster;
      changed += before != nearest.index ? 1 : 0;
      if (shared_.labels != nullptr) shared_.labels[index] = nearest.index;
      if (output.labels != nullptr) output.labels[i] = nearest.index;
      if (output.distances != nullptr)
        output.distances[i] = nearest.cost < HUGE_VAL ? nearest.cost : row.distance(nearest.index);
      if (output.sums != nullptr && output.sums->needs(before, nearest.index))
        output.sums->move(row.entries(), block.weight_pointer(i), before, nearest.index);
    }
    return {changed, static_cast<Limb>(block.count * k_)};
  }

  void lower_distances(int worker, const RowBlock& block, double* distances) override {
    Comparison row(*this, worker);
    for (std::int64_t i = 0; i < block.count; ++i) {
      if (distances[i] == 0) continue;
      const auto rivals = row.read(block.first + i).score().may_be_nearest(distances[i]);
      distances[i] = std::min(distances[i], row.nearest_of(rivals).cost);
    }
  }

  void add_gains(int worker, const RowBlock& block, const double* distances, const Jury& jury,
                 Limb* gains) override {
    Comparison row(*this, worker);
    for (std::int64_t i = 0; i < block.count; ++i) {
      if (distances[i] == 0) continue;
      const double say = jury.say(distances[i], block.weight(i));
      for (const std::int32_t c : row.read(block.first + i).score().may_be_within(distances[i]))
        gains[c] += seeding_gain(distances[i], row.distance(c), say);
    }
  }

  void list_nearest(int worker, const RowBlock& block, const Listing& listing,
                    Neighbour* lists) override {
    Comparison row(*this, worker);
    for (std::int64_t i = 0; i < block.count; ++i) {
      row.read(block.first + i).score();
      const NeighbourHeap heap{lists + i * listing.size, listing.size};
      std::fill_n(heap.entries, heap.size, Neighbour{});
      for (std::int32_t c = 0; c < k_; ++c)
        heap.offer({priced(row.upper(c), listing.prices, c), c});
      const double limit = heap.limit();
      std::fill_n(heap.entries, heap.size, Neighbour{});
      for (std::int32_t c = 0; c < k_; ++c) {
        if (priced(row.lower(c), listing.prices, c) <= limit)
          heap.offer({priced(row.distance(c), listing.prices, c), c});
      }
      heap.sort();
    }
  }

  void measure_all(int worker, const RowBlock& block, double* distances) override {
    Comparison row(*this, worker);
    for (std::int64_t i = 0; i < block.count; ++i, distances += k_) {
      row.read(block.first + i);
      if (wide_distances_) {
        row.measure_all(*wide_distances_, distances);
      } else {
        for (std::int32_t c = 0; c < k_; ++c) distances[c] = row.distance(c);
      }
    }
  }

 private:
  /// One worker's comparison of one row after another with the centroids.
  class Comparison {
   public:
    Comparison(const SparseAssigner& pass, int worker) : pass_(pass), own_(pass.workers_[worker]) {}

    Comparison& read(std::int64_t row) {
      entries_ = pass_.context_.rows->read_sparse(row, own_.entries);
      return *this;
    }
    SparseRow entries() const { return entries_; }

    /// The bounds need this.
    Comparison& score() {
      count_terms(pass_.k_ * (std::ssize(entries_) + 1));
      const double length = squared_length(entries_);
      least_length_ = length * (1 - pass_.slack_) - underflow;
      most_length_ = length * (1 + pass_.slack_) + underflow;
      std::copy_n(pass_.shared_.base_scores, pass_.k_, own_.scores);
      pass_.centroids_.add_products(entries_, -2, own_.scores);
      return *this;
    }
    double lower(std::int32_t c) const { return own_.scores[c] + least_length_; }
    double upper(std::int32_t c) const {
      return own_.scores[c] + 2 * pass_.slack_ * pass_.shared_.squared_lengths[c] + most_length_;
    }

    std::span<const std::int32_t> may_be_within(double limit) const {
      return scoring_at_most(limit - least_length_);
    }
    /// Of those within `limit`.
    std::span<const std::int32_t> may_be_nearest(double limit = HUGE_VAL) const {
      const double least = pass_.kernels_.minimum(own_.scores, pass_.k_);
      if (least > limit - least_length_) return {};
      const double reach = std::min(limit, upper(scoring_at_most(least).front()));
      return scoring_at_most(std::max(least, reach - least_length_));
    }

    double distance(std::int32_t c) {
      count_terms(pass_.features_);
      return pass_.centroids_.distance(entries_, c, own_);
    }
    void measure_all(const WideDistances& wide, double* out) {
      count_terms(pass_.k_ * (std::ssize(entries_) + 1));
      std::fill_n(out, pass_.k_, 0.0);
      pass_.centroids_.add_products(entries_, 1, out);
      const double length = squared_length(entries_);
      for (std::int64_t c = 0; c < pass_.k_; ++c) out[c] = wide(entries_, c, length, out[c]);
    }
    Neighbour nearest_of(std::span<const std::int32_t> rivals) {
      Neighbour best;
      for (const std::int32_t c : rivals) {
        if (const Neighbour rival{distance(c), c}; rival.beats(best)) best = rival;
      }
      return best;
    }

   private:
    std::span<const std::int32_t> scoring_at_most(double limit) const {
      return std::span(own_.places,
                       pass_.kernels_.list_at_most(own_.scores, pass_.k_, limit, own_.places));
    }
    void count_terms(std::int64_t terms) {
      terms_ += terms;
      if (terms_ < terms_per_poll) return;
      terms_ = 0;
      pass_.context_.poll(0);
    }

    const SparseAssigner& pass_;
    const SparseBuffers& own_;
    SparseRow entries_;
    double least_length_ = 0;  ///< Bounds on the row's squared length, with its share of the slack.
    double most_length_ = 0;
    std::int64_t terms_ = 0;
  };

  const CpuContext& context_;
  double slack_;
  SparseKernels kernels_ = sparse_kernels();
  SharedSparseBuffers shared_;
  std::vector<SparseBuffers> workers_;
  SparseCentroids centroids_;
  std::optional<WideDistances> wide_distances_;
  Pass pass_ = Pass::assigning;
  std::int64_t k_ = 0;
  std::int64_t features_ = 0;
  bool knows_labels_ = false;
};

}  // namespace

std::unique_ptr<MeasuringAssigner> make_sparse_assigner(const CpuContext& context, const Job& job,
                                                        const CpuPlan& plan, Arena& arena) {
  return std::make_unique<SparseAssigner>(context, job, plan, arena);
}

}  // namespace tilemeans::detail
