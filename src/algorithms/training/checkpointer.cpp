#include "src/algorithms/training/checkpointer.hpp"

#include <algorithm>
#include <string>

#include "src/algorithms/training/fit_identity.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {

Checkpointer::Checkpointer(Call& call, Ladder& ladder, const Options& options,
                           const ModelData& description)
    : call_(call), ladder_(ladder), options_(options) {
  if (options.checkpoint.directory.empty()) return;
  FitIdentity identity = identify_fit(call, options);
  if (!call.team.leads()) return;
  folder_.emplace(options.checkpoint.directory, std::move(identity), description);
  saved_at_ = call.seconds();
}

bool Checkpointer::resume(FitState& state) {
  if (options_.checkpoint.directory.empty()) return false;
  Team& team = call_.team;
  if (!team.any(folder_ && load(*folder_, state))) return false;
  if (team.alone()) return true;
  std::string numbers = encode_numbers(state);
  team.broadcast(numbers);
  decode_numbers(numbers, state);
  for (const std::span<double> values :
       {state.centroids, state.weights, state.coarse, state.best_centroids, state.best_weights}) {
    team.broadcast(values);
  }
  team.broadcast(state.batch_clusters);
  team.broadcast(state.batch_offsets);
  return true;
}

bool Checkpointer::load(CheckpointFolder& folder, FitState& state) {
  const auto warn = [&](const std::string& message) { call_.warn(message); };
  if (!options_.checkpoint.resume) {
    folder.start_afresh(warn);
    return false;
  }
  FitState saved = state;
  if (!folder.load(saved, warn)) return false;

  const int reached =
      std::max(saved.run.iterations + (saved.run.batches > 0 ? 1 : 0), saved.most_iterations);
  if (reached > options_.max_iter) {
    throw BadInput("the checkpoint in " + options_.checkpoint.directory.string() +
                   " has reached iteration " + std::to_string(reached) + ", but max_iter is " +
                   std::to_string(options_.max_iter) + "; max_iter may be raised, not lowered");
  }
  if (saved.cut_short_at >= 0 && saved.cut_short_at != options_.max_iter) {
    warn("the checkpoint's earlier restarts were cut short by max_iter " +
         std::to_string(saved.cut_short_at) + ", so the fit starts again");
    return false;
  }
  state = saved;
  return true;
}

void Checkpointer::step_done(const FitState& state, bool counts) {
  if (!folder_) return;
  has_news_ = true;
  if (counts) ++unsaved_steps_;
  const Checkpointing& when = options_.checkpoint;
  const double interval = std::chrono::duration<double>(when.every).count();
  if ((counts && unsaved_steps_ == when.every_iterations) ||
      (interval > 0 && call_.seconds() - saved_at_ >= interval))
    save(state);
}

void Checkpointer::save(const FitState& state) {
  if (has_news_) save_again(state);
}

void Checkpointer::salvage(const FitState& state) noexcept {
  try {
    save(state);
  } catch (...) {
    // This failure is ignored: the first one is what the caller needs to hear of.
  }
}

void Checkpointer::save_again(const FitState& state) {
  if (!folder_) return;
  const NvtxRange range("tilemeans checkpoint");
  ladder_.catch_up();
  folder_->save(state);
  has_news_ = false;
  unsaved_steps_ = 0;
  saved_at_ = call_.seconds();
}

}  // namespace tilemeans::detail
