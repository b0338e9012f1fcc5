#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <tilemeans/callback.hpp>
#include <tilemeans/execution.hpp>
#include <tilemeans/export.hpp>
#include <tilemeans/input.hpp>
#include <tilemeans/model.hpp>
#include <tilemeans/report.hpp>

namespace tilemeans {

enum class Init {
  automatic,         ///< Greedy k-means++ in batches: its quality in far fewer than k passes.
  kmeans_plus_plus,  ///< Greedy k-means++, one seed at a time.
  random,            ///< Distinct rows, drawn in proportion to their weights.
};

/// Saves a fit's state, so that a resumed fit ends with the bytes of an uninterrupted one.
/// A checkpoint is written when either interval has passed, when the fit fails or is cancelled,
/// and at the end.
struct Checkpointing {
  std::filesystem::path directory{};  ///< Empty turns checkpoints off.
  int every_iterations = 0;           ///< A round of seeding counts as one; 0 is never.
  std::chrono::milliseconds every = std::chrono::minutes(10);  ///< 0 is never.
  bool resume = false;  ///< Go on from the directory's checkpoint, if it has one.
};

/// What to compute. Fields are only ever appended.
struct Options {
  std::int64_t k = 0;
  Init init = Init::automatic;
  /// k x features in host memory, in the data's own units. Overrides `init` and `n_init`.
  std::optional<Input> initial_centroids{};
  int n_init = 1;
  int max_iter = 300;
  double tol = 1e-4;  ///< Stop at a summed squared shift of this times the mean column variance.
  std::uint64_t seed = 0;
  bool standardize = false;            ///< Cluster columns scaled to mean 0 and variance 1.
  std::vector<std::string> columns{};  ///< The features' names, for the model and for messages.
  bool labels = true;                  ///< Whether to fill `Result::labels`.
  bool inertia = true;                 ///< Declining both, with no sink, saves the last pass.
  LabelSink label_sink{};              ///< If set, labels go here instead of into the result.
  std::vector<Callback*> callbacks{};  ///< Not owned.
  Checkpointing checkpoint{};
  Execution execution{};
};

struct Result {
  Model model;
  std::vector<std::int32_t> labels{};  ///< Always those that `model.predict` gives.
  double inertia = 0;                  ///< Weighted sum of squared distances; NaN if declined.
  int iterations = 0;
  bool converged = false;
  std::vector<std::int64_t> cluster_sizes{};  ///< In rows; empty if the last pass was saved.
  Report report{};
};

/// Runs Lloyd's algorithm. The result depends on `input` and `options` alone, and not on
/// `options.execution`.
TILEMEANS_API Result fit(const Input& input, const Options& options);

}  // namespace tilemeans
