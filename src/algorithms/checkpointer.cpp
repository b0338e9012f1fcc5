#include "src/algorithms/checkpointer.hpp"

#include <array>
#include <charconv>
#include <string>

#include <tilemeans/devices.hpp>

#include "src/algorithms/job_setup.hpp"
#include "src/core/statistics.hpp"
#include "src/monitor/nvtx_range.hpp"

namespace tilemeans::detail {
namespace {

std::string init_name(Call& call, const Options& options) {
  if (options.initial_centroids) {
    const Rows given(*options.initial_centroids);
    return "centroids " + content_digest({given, call.memory, call.pool, 0, [](std::int64_t) {}});
  }
  return options.init == Init::automatic ? "auto"
         : options.init == Init::random  ? "random"
                                         : "k-means++";
}

FitIdentity identify(Call& call, const Options& options, const ModelData& description) {
  std::array<char, 32> tol{};
  std::to_chars(tol.data(), tol.data() + tol.size() - 1, options.tol);
  // The digest is of the rows as given, so that standardizing shows only under its own name.
  const Scaling scaling = call.rows.scaling();
  call.rows.set_scaling({});
  const std::string data = content_digest(call.host_pass());
  call.rows.set_scaling(scaling);
  return {{"version", version()},
          {"rows", std::to_string(call.rows.count())},
          {"features", std::to_string(description.features)},
          {"dtype", std::string(to_string(description.type))},
          {"data", data},
          {"k", std::to_string(options.k)},
          {"init", init_name(call, options)},
          {"n_init", std::to_string(restart_count(options))},
          {"tol", tol.data()},
          {"seed", std::to_string(options.seed)},
          {"standardize", options.standardize ? "true" : "false"}};
}

}  // namespace

Checkpointer::Checkpointer(Call& call, const Options& options, const ModelData& description)
    : call_(call), options_(options) {
  if (options.checkpoint.directory.empty()) return;
  folder_.emplace(options.checkpoint.directory, identify(call, options, description), description);
  saved_at_ = call.seconds();
}

bool Checkpointer::resume(FitState& state) {
  if (!folder_) return false;
  const auto warn = [&](const std::string& message) { call_.warn(message); };
  if (!options_.checkpoint.resume) {
    folder_->start_afresh(warn);
    return false;
  }
  FitState saved = state;
  if (!folder_->load(saved, warn)) return false;

  const int reached =
      std::max({saved.run.iterations, saved.best_run.iterations, saved.cut_short_at});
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

void Checkpointer::step_done(const FitState& state) {
  if (!folder_) return;
  ++unsaved_steps_;
  const Checkpointing& when = options_.checkpoint;
  const double interval = std::chrono::duration<double>(when.every).count();
  if (unsaved_steps_ == when.every_iterations ||
      (interval > 0 && call_.seconds() - saved_at_ >= interval))
    save(state);
}

void Checkpointer::save(const FitState& state) {
  if (unsaved_steps_ > 0) save_again(state);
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
  folder_->save(state);
  unsaved_steps_ = 0;
  saved_at_ = call_.seconds();
}

}  // namespace tilemeans::detail
