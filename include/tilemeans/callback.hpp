#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include <tilemeans/algorithm.hpp>
#include <tilemeans/export.hpp>
#include <tilemeans/model.hpp>
#include <tilemeans/report.hpp>

namespace tilemeans {

struct Result;

enum class Phase { scanning, seeding, iterating, labelling };

TILEMEANS_API std::string_view to_string(Phase phase) noexcept;

/// How far a phase has come: in seeds, in iterations (of at most `max_iter`), or else in rows.
struct Progress {
  Phase phase = Phase::scanning;
  int restart = 0;
  double done = 0;  ///< Has a fraction in the middle of a step.
  double total = 0;
};

struct FitStart {
  std::int64_t rows = 0;
  std::int64_t features = 0;
  std::int64_t k = 0;
  Plan plan{};
  bool resumed = false;                    ///< Whether a checkpoint was taken up.
  Algorithm algorithm = Algorithm::lloyd;  ///< Never `automatic`.
  int starts = 1;                          ///< Any restart after these is a trial of refining.
};

struct Iteration {
  int restart = 0;    ///< From 0.
  int iteration = 0;  ///< From 1.
  /// Of this iteration's labels and the centroids that gave them. It is derived from the cluster
  /// sums, so its error is about 1e-15 of the data's total variance.
  double inertia = 0;
  double shift = 0;               ///< Summed squared movement of the centroids.
  std::int64_t rows_changed = 0;  ///< All rows, if the plan kept no earlier labels.
  std::int64_t empty_clusters = 0;
  double skipped_share = 0;  ///< Of the rows x k distances, those never computed at any precision.
  double seconds = 0;        ///< This iteration's.
  double total_seconds = 0;  ///< Since the fit began.
  Plan plan{};
  /// Copies the updated centroids into a model. Valid during the callback only.
  std::function<Model()> model{};
};

enum class Verdict { proceed, stop };

/// Watches a fit, on the thread that called it. An exception ends the fit and reaches its caller.
class TILEMEANS_API Callback {
 public:
  virtual ~Callback() = default;

  virtual void on_start(const FitStart& /*start*/) {}
  /// Called about ten times a second. Scanning is reported before `on_start`.
  virtual void on_progress(const Progress& /*progress*/) {}
  /// `stop` skips all further iterations and restarts; the fit returns the best model so far.
  virtual Verdict on_iteration(const Iteration& /*iteration*/) { return Verdict::proceed; }
  virtual void on_fallback(const Fallback& /*fallback*/) {}
  /// Called once for each entry of `Report::warnings`, as it arises.
  virtual void on_warning(std::string_view /*message*/) {}
  virtual void on_end(const Result& /*result*/) {}
};

}  // namespace tilemeans
