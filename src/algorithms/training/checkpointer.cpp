#include "src/algorithms/training/checkpointer.hpp"

#include <algorithm>
#include <string>
#include <tuple>

#include "src/algorithms/training/fit_identity.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {
namespace {

auto position_of(const FitState& state) {
  const RunState& run = state.run;
  return std::tuple(state.restart, run.seeds, run.seeding_rounds, run.iterations, run.batches);
}

}  // namespace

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
  const Checkpointing& asked = options_.checkpoint;
  if (asked.overwrite && !asked.resume) return false;
  std::optional<FitState> saved;
  try {
    saved = read_checkpoint(folder, state);
  } catch (const BadInput&) {
    if (!asked.overwrite) throw;
  }
  const bool is_outdated =
      saved && saved->cut_short_at >= 0 && saved->cut_short_at != options_.max_iter;
  if (!asked.resume) {
    if (saved ? is_outdated : folder.has_checkpoints()) {
      throw BadInput("'" + asked.directory.string() +
                     "' holds checkpoints that are not known to be this fit's" +
                     checkpoint_choices);
    }
    earlier_run_ = saved.value_or(FitState{});
    return false;
  }
  if (is_outdated) {
    call_.warn("the checkpoint's earlier restarts were cut short by max_iter " +
               std::to_string(saved->cut_short_at) + ", so the fit starts again");
  }
  if (!saved || is_outdated) return false;
  state = *saved;
  return true;
}

std::optional<FitState> Checkpointer::read_checkpoint(CheckpointFolder& folder, FitState state) {
  const auto warn = [&](const std::string& message) {
    if (options_.checkpoint.resume) call_.warn(message);
  };
  if (!folder.load(state, warn)) return std::nullopt;
  const int reached =
      std::max(state.run.iterations + (state.run.batches > 0 ? 1 : 0), state.most_iterations);
  if (reached > options_.max_iter) {
    throw BadInput("the checkpoint in " + options_.checkpoint.directory.string() +
                   " has reached iteration " + std::to_string(reached) + ", but max_iter is " +
                   std::to_string(options_.max_iter) + ", and may be raised, not lowered" +
                   checkpoint_choices);
  }
  if (state.restart > 0 && options_.n_init == 0 && !options_.refine &&
      options_.max_iter < Options().max_iter) {
    throw BadInput("the checkpoint in " + options_.checkpoint.directory.string() +
                   " is of a search with several starts, which max_iter " +
                   std::to_string(options_.max_iter) + " turns off; it may be raised, not lowered" +
                   checkpoint_choices);
  }
  return state;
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
  if (position_of(state) >= position_of(earlier_run_)) {
    ladder_.catch_up();
    folder_->save(state);
  }
  has_news_ = false;
  unsaved_steps_ = 0;
  saved_at_ = call_.seconds();
}

}  // namespace tilemeans::detail
