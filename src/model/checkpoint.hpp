#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "src/model/model_data.hpp"
#include "src/system/folder_lock.hpp"

namespace tilemeans::detail {

/// Where one restart of a fit stands.
struct RunState {
  std::int64_t seeds = 0;  ///< Centroids chosen so far; k once seeding is over.
  std::int64_t seeding_rounds = 0;
  int iterations = 0;
  bool converged = false;
};

/// A fit's committed state: all else can be recomputed from the rows. The spans are k x features,
/// in the space that is clustered, and belong to the fit.
struct FitState {
  int restart = 0;
  RunState run{};
  std::span<double> centroids{};  ///< Only the first `run.seeds` rows mean anything.

  int best_restart = -1;  ///< The best finished restart; -1 if there is none yet.
  RunState best_run{};
  double best_inertia = 0;
  std::span<double> best_centroids{};  ///< Empty if there is only one restart.
  /// The `max_iter` that cut a finished restart short, or -1: raising it changes that restart.
  int cut_short_at = -1;
  /// Makes `centroids` the checkpoint's model, in place of `best_centroids`. It is not read back.
  bool last_restart_won = false;
};

/// Named values that must match for a checkpoint to be resumed, such as {"seed", "7"}.
using FitIdentity = std::vector<std::pair<std::string, std::string>>;

/// The checkpoints of one fit in a folder. It keeps the newest two, and streams them to and from
/// the fit's own buffers.
class CheckpointFolder {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// Creates the folder and fails at once if it cannot be written or another fit is using it.
  /// `description` is the model without its centroids.
  CheckpointFolder(std::filesystem::path directory, FitIdentity identity, ModelData description);

  /// Fills `state` from the newest whole checkpoint, warning of damaged ones; false if there is
  /// none. Throws `BadInput`, naming what differs, for a checkpoint of another fit.
  bool load(FitState& state, const Warn& warn);

  /// For a fit that does not resume: warns if the first `save` will displace older checkpoints.
  void start_afresh(const Warn& warn) const;

  void save(const FitState& state);

 private:
  void remove_superseded(const std::filesystem::path& newest);

  std::filesystem::path directory_;
  FitIdentity identity_;
  ModelData description_;
  FolderLock lock_;
  std::filesystem::path last_good_;  ///< The last one loaded or saved.
};

}  // namespace tilemeans::detail
