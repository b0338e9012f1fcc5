#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tilemeans/callback.hpp>
#include <tilemeans/export.hpp>
#include <tilemeans/model.hpp>

namespace tilemeans {

/// Named as the numbers in `Iteration` are, such as "inertia" and "rows_changed".
using Metrics = std::map<std::string, double>;

/// A metric to report: "inertia" under its own name, or {"loss", "inertia"} under another.
struct ReportedMetric {
  // NOLINTBEGIN(google-explicit-constructor)
  ReportedMetric(const char* own_name) : name(own_name), source(own_name) {}
  ReportedMetric(const std::string& own_name) : name(own_name), source(own_name) {}
  // NOLINTEND(google-explicit-constructor)
  ReportedMetric(std::string new_name, std::string own_name)
      : name(std::move(new_name)), source(std::move(own_name)) {}

  std::string name;
  std::string source;
};

/// Reports metrics after every iteration, now and then with a checkpoint: a folder that holds the
/// model. It behaves as Ray Train's `RayTrainReportCallback` does. Use it for one fit at a time.
class TILEMEANS_API ReportCallback : public Callback {
 public:
  static constexpr const char* default_filename = "model.safetensors";

  struct Settings {
    /// Called equally often on every rank. `checkpoint` is empty if none was written.
    std::function<void(const Metrics& metrics, const std::filesystem::path& checkpoint)> report{};
    std::vector<ReportedMetric> metrics{};          ///< Empty reports them all.
    std::function<Metrics(Metrics)> postprocess{};  ///< Runs after choosing and renaming.
    int frequency = 0;                              ///< Iterations per checkpoint; 0 is never.
    bool checkpoint_at_end = true;  ///< Unless the last iteration wrote that very model.
    std::string filename = default_filename;
    /// Checkpoints stay here as checkpoint_000000 and so on. If it is empty, each is a temporary
    /// folder that lasts only during `report`.
    std::filesystem::path directory{};
    int rank = 0;  ///< Only rank 0 writes.
  };

  /// Throws `InvalidArgument` for an unknown metric or a setting out of range.
  explicit ReportCallback(Settings settings);

  /// Loads the model from a checkpoint that was written with the same `filename`.
  static Model load_model(const std::filesystem::path& checkpoint,
                          const std::string& filename = default_filename);

  void on_start(const FitStart& start) override;
  Verdict on_iteration(const Iteration& iteration) override;
  void on_end(const Result& result) override;

 private:
  void report(const Model* model) const;

  Settings settings_;
  std::int64_t iterations_ = 0;  ///< Over all restarts.
  Metrics latest_;
  std::optional<Model> checkpointed_;  ///< By the latest iteration.
};

}  // namespace tilemeans
