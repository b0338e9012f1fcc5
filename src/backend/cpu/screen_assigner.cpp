// Keeps the integer screen's state from pass to pass: its precision, the rows' copy and history.

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "src/backend/cpu/block_screen.hpp"
#include "src/backend/cpu/extent.hpp"

namespace tilemeans::detail {
namespace {

/// Beyond this an 8-bit score could overflow.
constexpr std::int64_t most_byte_features = 8192;

class ScreenAssigner final : public Assigner {
 public:
  ScreenAssigner(const CpuContext& context, const Job& job, const CpuPlan& plan, Arena& arena)
      : context_(context),
        plan_(plan),
        serves_(job.serves),
        history_bytes_(block_history_bytes(job, plan)),
        shared_(arena, job, plan),
        centroids_(shared_.centroids) {
    for (int worker = 0; worker < plan.workers; ++worker) workers_.emplace_back(arena, job, plan);
    if (plan.history == History::in_memory) {
      history_.emplace(context.host_memory, ceil_div(job.rows, plan.block_rows) * history_bytes_);
    } else if (plan.history == History::on_disk) {
      history_.emplace(context.spill_directory);
    }
    if (!serves_) find_extent(context, shared_.extent);
  }

  bool begin(Centroids centroids, Pass pass) override {
    if (serves_ && centroids_.exact.count > 0) return false;
    if (serves_) guess_extent(centroids, shared_.extent);
    const bool tracked = pass == Pass::assigning && history_.has_value();
    remembered_ = tracked && tracking_ && centroids.count == centroids_.exact.count;
    tracking_ = tracked;
    if (remembered_) {
      centroids_.update(screen_, centroids, context_.pool);
      return true;
    }
    if (screen_.grid.words == 0 || tracked || centroids.count >= 2 * count_at_choice_) {
      use_precision(choose_bits(centroids));
      count_at_choice_ = centroids.count;
    }
    centroids_.reset(screen_, centroids, plan_.group_size, tracked, context_.host_memory,
                     context_.pool, context_.poll);
    return false;
  }

  void end() override { copy_is_ready_ = plan_.keeps_prepared; }
  void forget_centroids() override { tracking_ = false; }

  PassCounts assign(int worker, const RowBlock& block, const BlockOutput& output) override {
    const BlockScreen::Setting setting = setting_for(worker, block);
    if (!history_) return BlockScreen(setting, block).assign({}, false, output);

    const std::int64_t offset = block.first / plan_.block_rows * history_bytes_;
    std::byte* const scratch = workers_[worker].history;
    std::byte* const bytes = remembered_ ? history_->load(offset, history_bytes_, scratch)
                                         : history_->locate(offset, scratch);
    const PassCounts counts =
        BlockScreen(setting, block).assign({bytes, plan_.block_rows}, remembered_, output);
    history_->store(offset, history_bytes_, bytes);
    return counts;
  }

  void lower_distances(int worker, const RowBlock& block, double* distances) override {
    const BlockScreen::Setting setting = setting_for(worker, block);
    BlockScreen(setting, block).lower_distances(distances);
  }

  void add_gains(int worker, const RowBlock& block, const double* distances, const Jury& jury,
                 Limb* gains) override {
    const BlockScreen::Setting setting = setting_for(worker, block);
    BlockScreen(setting, block).add_gains(distances, jury, gains);
  }

 private:
  BlockScreen::Setting setting_for(int worker, const RowBlock& block) const {
    const ScreenBuffers& buffers = workers_[worker];
    const GridRows rows =
        plan_.keeps_prepared ? shared_.copy.from(block.first, screen_.grid.words) : buffers.rows;
    return {screen_, centroids_,     buffers,      context_.rows->type(),
            rows,    copy_is_ready_, context_.poll};
  }

  void use_precision(int bits) {
    if (screen_.grid.words == 0 || bits != screen_.grid.bits) copy_is_ready_ = false;
    screen_ = Screen(make_grid(shared_.extent, context_.rows->features(), bits), plan_.bound_scale);
  }

  /// Eight bits halve the products but leave more to settle. A few rows tell which costs more.
  int choose_bits(Centroids centroids) {
    constexpr int trial_rows = 12;
    const std::int64_t features = centroids.features;
    if (features > most_byte_features) return 16;
    if (plan_.screen_bits != 0) return plan_.screen_bits;
    if (!has_byte_dot_product() || features < 16 || context_.rows->count() < 1024) return 16;
    if (centroids.count < panel_centroids) return 16;

    const double step = 1 / make_grid(shared_.extent, features, 8).scale;  // Remade by the caller.
    const double undecided = 0.75 * std::sqrt(static_cast<double>(features)) * step;
    const auto distance = row_kernels(DataType::float64).distance;
    const std::span squared(shared_.trial_distances, centroids.count);
    double rivals = 0;
    for (int trial = 0; trial < trial_rows; ++trial) {
      const double* row = sample_row(*context_.rows, shared_.extent, trial, trial_rows);
      for (std::int64_t c = 0; c < centroids.count; ++c)
        squared[c] = distance(row, centroids[c], features);
      const double limit = std::sqrt(std::ranges::min(squared)) + undecided;
      rivals += static_cast<double>(
          std::ranges::count_if(squared, [&](double s) { return s <= limit * limit; }) - 1);
      context_.poll(0);
    }
    // In cycles per row, if pruning leaves a third of the products.
    const double settling = rivals / trial_rows * (80 + static_cast<double>(features) / 2);
    return settling < static_cast<double>(centroids.count * features) / 64 / 3 ? 8 : 16;
  }

  const CpuContext& context_;
  CpuPlan plan_;
  bool serves_;
  std::int64_t history_bytes_;
  SharedScreenBuffers shared_;
  std::vector<ScreenBuffers> workers_;
  std::optional<RowStore> history_;
  Screen screen_;
  ScreenedCentroids centroids_;
  std::int64_t count_at_choice_ = 0;
  bool copy_is_ready_ = false;
  bool tracking_ = false;    ///< Whether the history is of the centroids in `centroids_`.
  bool remembered_ = false;  ///< Whether this pass starts from it.
};

}  // namespace

std::unique_ptr<Assigner> make_screen_assigner(const CpuContext& context, const Job& job,
                                               const CpuPlan& plan, Arena& arena) {
  return std::make_unique<ScreenAssigner>(context, job, plan, arena);
}

}  // namespace tilemeans::detail
