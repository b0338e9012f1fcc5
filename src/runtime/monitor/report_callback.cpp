#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <tilemeans/error.hpp>
#include <tilemeans/fit.hpp>
#include <tilemeans/report_callback.hpp>

#include "src/base/system/descriptor.hpp"
#include "src/base/system/numbered_files.hpp"
#include "src/base/system/spill_file.hpp"

namespace tilemeans {
namespace {

namespace fs = std::filesystem;

constexpr detail::NumberedFiles checkpoint_folders{"checkpoint_", ""};

Metrics metrics_of(const Iteration& iteration) {
  return {{"restart", iteration.restart},
          {"iteration", iteration.iteration},
          {"inertia", iteration.inertia},
          {"shift", iteration.shift},
          {"rows_changed", static_cast<double>(iteration.rows_changed)},
          {"empty_clusters", static_cast<double>(iteration.empty_clusters)},
          {"skipped_share", iteration.skipped_share},
          {"seconds", iteration.seconds},
          {"total_seconds", iteration.total_seconds}};
}

void check_metric(const std::string& name) {
  const Metrics known = metrics_of({});
  if (known.contains(name)) return;
  std::string names;
  for (const auto& entry : known) names += (names.empty() ? "" : ", ") + entry.first;
  throw InvalidArgument("there is no metric '" + name + "': choose from " + names);
}

void create_folders(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    detail::throw_io_error("cannot create '" + folder.string() + "'", "mkdir", error.value());
  }
}

/// A hidden folder to fill, which is removed again unless it has been renamed.
class StagingFolder {
 public:
  explicit StagingFolder(const fs::path& parent) {
    std::string name = parent / ".tilemeans-checkpoint-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) {
      const int error = errno;
      detail::throw_io_error("cannot create a checkpoint in '" + parent.string() + "'", "mkdtemp",
                             error);
    }
    root_ = name;
  }
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder() {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
  }

  /// One level down, so that it has the usual permissions rather than mkdtemp's.
  fs::path checkpoint() const { return root_ / "checkpoint"; }

 private:
  fs::path root_;
};

}  // namespace

ReportCallback::ReportCallback(Settings settings) : settings_(std::move(settings)) {
  if (!settings_.report && settings_.directory.empty()) {
    throw InvalidArgument("a ReportCallback needs a `report` function, a `directory` or both");
  }
  if (settings_.frequency < 0 || settings_.rank < 0) {
    throw InvalidArgument("a ReportCallback's frequency (" + std::to_string(settings_.frequency) +
                          ") and rank (" + std::to_string(settings_.rank) +
                          ") must not be negative");
  }
  const std::string& name = settings_.filename;
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos) {
    throw InvalidArgument("the checkpoint's filename '" + name +
                          "' must be a file's name, without a folder");
  }
  for (const ReportedMetric& metric : settings_.metrics) check_metric(metric.source);
}

Model ReportCallback::load_model(const fs::path& checkpoint, const std::string& filename) {
  return Model::load(checkpoint / filename);
}

void ReportCallback::on_start(const FitStart& /*start*/) {
  iterations_ = 0;
  latest_.clear();
  checkpointed_.reset();
  if (settings_.rank == 0 && !settings_.directory.empty()) {
    // An unusable folder should fail now, not at the end of the fit.
    create_folders(settings_.directory);
    const StagingFolder trial(settings_.directory);
  }
}

Verdict ReportCallback::on_iteration(const Iteration& iteration) {
  // A resumed fit keeps its rhythm.
  iterations_ = iterations_ == 0 ? iteration.iteration : iterations_ + 1;
  latest_ = metrics_of(iteration);
  checkpointed_.reset();
  if (settings_.frequency > 0 && iterations_ % settings_.frequency == 0) {
    checkpointed_ = iteration.model();
  }
  report(checkpointed_ ? &*checkpointed_ : nullptr);
  return Verdict::proceed;
}

void ReportCallback::on_end(const Result& result) {
  // An earlier restart may have won, so the last iteration's model need not be the result.
  const bool written =
      checkpointed_ && std::ranges::equal(checkpointed_->centroids(), result.model.centroids());
  checkpointed_.reset();
  if (!settings_.checkpoint_at_end || written) return;
  // Checkpoints are ranked by the metrics that come with them, so these describe the result.
  latest_["iteration"] = result.iterations;
  if (!std::isnan(result.inertia)) latest_["inertia"] = result.inertia;
  report(&result.model);
}

void ReportCallback::report(const Model* model) const {
  Metrics metrics = settings_.metrics.empty() ? latest_ : Metrics();
  for (const ReportedMetric& metric : settings_.metrics) {
    if (const auto found = latest_.find(metric.source); found != latest_.end()) {
      metrics[metric.name] = found->second;
    }
  }
  if (settings_.postprocess) metrics = settings_.postprocess(std::move(metrics));

  std::optional<StagingFolder> staging;
  fs::path checkpoint;
  if (model != nullptr && settings_.rank == 0) {
    const bool keep = !settings_.directory.empty();
    staging.emplace(keep ? settings_.directory : detail::default_spill_directory());
    checkpoint = staging->checkpoint();
    create_folders(checkpoint);
    model->save(checkpoint / settings_.filename);
    if (keep) {
      checkpoint = checkpoint_folders.next_in(settings_.directory);
      if (std::rename(staging->checkpoint().c_str(), checkpoint.c_str()) != 0) {
        const int error = errno;
        detail::throw_io_error("cannot create '" + checkpoint.string() + "'", "rename", error);
      }
    }
  }
  if (settings_.report) settings_.report(metrics, checkpoint);
}

}  // namespace tilemeans
