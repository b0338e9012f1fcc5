#include "summary.hpp"

#include <algorithm>
#include <span>
#include <sstream>

#include "outputs.hpp"
#include "profiles.hpp"
#include "race_output.hpp"
#include "text.hpp"

namespace tilemeans::cli {
namespace {

constexpr std::int64_t screen_rows = 30;
constexpr std::size_t screen_columns = 100;
constexpr std::int64_t most_tabled_features = 12;
constexpr std::int64_t traits_per_cluster = 3;

std::string lines(const std::vector<Fact>& facts) {
  std::string text;
  for (const auto& [heading, line] : facts) {
    text += heading + std::string(12 - heading.size(), ' ') + printable(line) + "\n";
  }
  return text;
}

std::string listed_paths(const std::vector<std::filesystem::path>& paths, std::size_t width) {
  std::vector<std::string> names;
  names.reserve(paths.size());
  for (const auto& path : paths) names.push_back(path == "-" ? "standard input" : path.string());
  return listed(names, width);
}

std::string shape_text(const Shape& shape) {
  return counted(shape.rows, "row") + " x " + counted(shape.features, "feature") + ", " +
         std::string(to_string(shape.data_type));
}

std::string device_text(const Plan& plan) {
  std::string shares;
  for (const GpuShare& share : plan.shares) {
    shares += (shares.empty() ? "" : ", ") + to_string(share.device) + " (" +
              counted(share.rows, "row") + ")";
  }
  if (!shares.empty()) return shares;
  const bool on_cpu = plan.device.kind == Device::Kind::cpu;
  return to_string(plan.device) + (on_cpu ? ", " + counted(plan.threads, "thread") : "");
}

std::string memory_text(std::int64_t host, std::int64_t device) {
  return byte_size(host) + " on the host" +
         (device > 0 ? ", " + byte_size(device) + " on the GPU" : "");
}

std::string sizes_text(std::vector<std::int64_t> sizes) {
  std::ranges::sort(sizes);
  const auto empty = std::ranges::count(sizes, 0);
  return "smallest " + grouped(sizes.front()) + ", median " + grouped(sizes[sizes.size() / 2]) +
         ", largest " + grouped(sizes.back()) + (empty > 0 ? "; " + grouped(empty) + " empty" : "");
}

/// Empty if all is as by default.
std::string method_text(const Options& options, std::optional<Algorithm> used, std::int64_t rows) {
  std::string text(to_string(options.algorithm));
  if (used && used != options.algorithm) text += ": " + std::string(to_string(*used));
  if (options.batch_size > 0) text += " in batches of " + counted(options.batch_size, "row");
  if (options.metric != Metric::euclidean) text += ", " + std::string(to_string(options.metric));
  if (options.size_min > 0) text += ", at least " + counted(options.size_min, "row") + " a cluster";
  if (options.size_max > 0) text += ", at most " + counted(options.size_max, "row") + " a cluster";
  if (options.sample > 0 && options.sample < rows) {
    text += ", trained on a sample of " + counted(options.sample, "row");
  }
  if (options.refine) text += ", refined";
  return text == to_string(Algorithm::lloyd) ? "" : text;
}

std::string ranks_text(const std::vector<RankOutcome>& ranks) {
  const auto [least, most] = std::ranges::minmax(ranks, {}, &RankOutcome::rows);
  const auto on_gpus = std::ranges::count(ranks, Device::Kind::cuda,
                                          [](const RankOutcome& rank) { return rank.device.kind; });
  return grouped(std::ssize(ranks)) + " (" + grouped(on_gpus) + " on a GPU), with " +
         (least.rows < most.rows ? grouped(least.rows) + " to " : "") + counted(most.rows, "row") +
         " each; the next three lines are rank 0's";
}

using Cells = std::vector<std::vector<std::string>>;

Cells size_cells(std::span<const std::int64_t> sizes) {
  Cells rows{{"cluster", "rows"}};
  for (std::int64_t cluster = 0; cluster < std::ssize(sizes); ++cluster) {
    rows.push_back({std::to_string(cluster), grouped(sizes[cluster])});
  }
  return rows;
}

std::string centroid_table(const Result& result) {
  const Model& model = result.model;
  Cells rows = size_cells(result.cluster_sizes);
  for (std::int64_t f = 0; f < model.features(); ++f) {
    rows[0].push_back(printable(model.columns()[f]));
    std::vector<double> column;
    column.reserve(model.k());
    for (std::int64_t cluster = 0; cluster < model.k(); ++cluster) {
      column.push_back(model.centroids()[cluster * model.features() + f]);
    }
    std::size_t row = 1;
    for (std::string& cell : aligned_numbers(column)) rows[row++].push_back(std::move(cell));
  }
  return table(rows);
}

std::string trait_table(const Run& run, const Result& result) {
  const bool named = run.workload.data().summary().named;
  std::vector<std::string> texts{"most unusual features (and their means over all clusters)"};
  for (const auto& traits : unusual_features(result, run.spread, traits_per_cluster)) {
    std::string& text = texts.emplace_back();
    for (const Trait& trait : traits) {
      const std::vector<std::string> numbers = aligned_numbers({trait.value, trait.usual});
      text += std::string(text.empty() ? "" : ", ") + (named ? "" : "column ") +
              printable(result.model.columns()[trait.feature]) + " = " + numbers[0] + " (" +
              numbers[1] + ")";
    }
  }
  std::istringstream sizes(table(size_cells(result.cluster_sizes)));
  std::string all;
  for (const std::string& text : texts) {
    std::string line;
    std::getline(sizes, line);
    all += line.append(text.empty() ? "" : "  ").append(text).append("\n");
  }
  return all;
}

/// Whole centroids if they fit on a screen, and otherwise what sets each apart.
std::string cluster_table(const Run& run, const Result& result) {
  if (result.model.k() > screen_rows) return {};
  if (result.model.features() <= most_tabled_features) {
    const std::string text = centroid_table(result);
    if (width_of(text.substr(0, text.find('\n'))) <= screen_columns) return "\n" + text;
  }
  if (result.model.k() == 1) return "\n" + table(size_cells(result.cluster_sizes));
  return "\n" + trait_table(run, result);
}

std::string suggestion_text(const SweepResult& sweep) {
  if (!sweep.suggested_k)
    return "No k is suggested: scores need at least 2 clusters, and fewer than rows.";
  const std::int64_t suggested = *sweep.suggested_k;
  const double score =
      std::ranges::find(sweep.points, suggested, &SweepPoint::k)->quality.silhouette;
  std::vector<std::string> higher;
  for (const SweepPoint& point : sweep.points) {
    if (point.quality.silhouette > score) higher.push_back(std::to_string(point.k));
  }
  const std::string text = "Suggested k: " + std::to_string(suggested);
  if (higher.empty()) return text + ", which has the highest silhouette.";
  return text + ". The higher silhouette at k = " + listed(higher) +
         " only sets a few stray rows apart from all others.";
}

std::string run_text(const Run& run, const std::vector<Fact>& own) {
  std::string text = lines(data_facts(run)) + lines(machine_facts(run)) + lines(own);
  if (const auto written = output_paths(run.arguments); !written.empty()) {
    text += lines({{"Wrote", listed_paths(written, std::string::npos)}});
  }
  return text;
}

const char* meaning(Rung rung) {
  switch (rung) {
    case Rung::resident: return "everything that speeds the fit up is in memory";
    case Rung::lean: return "optional copies or bounds are dropped";
    case Rung::tiled: return "optional memory is dropped and tiles are smaller";
    case Rung::streamed: return "rows are brought in again on every pass";
    case Rung::paged: return "centroids and sums visit the GPU a page at a time";
    case Rung::spilled: return "per-row state is kept on disk";
  }
  return "";
}

}  // namespace

std::vector<Fact> data_facts(const Run& run) {
  const io::Dataset& data = run.workload.data();
  const io::ReadSummary& summary = data.summary();
  const Input input = data.input();
  const std::string source = summary.files.size() > 2 ? counted(std::ssize(summary.files), "file")
                                                      : listed_paths(summary.files, 70);
  std::vector<Fact> facts{
      {"Read", source + " (" + summary.format + ")"},
      {"Data", shape_text({run.workload.rows(), input.features(), input.data_type()}) +
                   (input.is_sparse() ? ", sparse" : "") +
                   (run.arguments.options.standardize ? ", standardized" : "")}};
  if (summary.named) facts.emplace_back("Features", listed(data.columns()));
  if (!summary.left_out.empty()) {
    std::vector<std::string> columns;
    columns.reserve(summary.left_out.size());
    for (const io::LeftOut& column : summary.left_out) {
      columns.push_back(column.column + " (" + column.reason + ")");
    }
    facts.emplace_back("Left out", listed(columns, 300));
  }
  if (const std::int64_t dropped = run.workload.dropped_rows(); dropped > 0) {
    facts.emplace_back("Dropped", counted(dropped, "row") + " with missing values");
  }
  if (const std::string method =
          method_text(run.arguments.options, run.algorithm, run.workload.rows());
      !method.empty()) {
    facts.emplace_back("Method", method);
  }
  return facts;
}

std::vector<Fact> machine_facts(const Run& run) {
  const Report& report = run.report;
  std::string memory = memory_text(run.workload.peak_host_bytes(), report.peak_device_bytes) +
                       " (" + std::string(to_string(report.plan.rung));
  if (!run.workload.data().in_memory()) memory += ", rows on disk";
  if (!report.fallbacks.empty()) memory += ", " + counted(std::ssize(report.fallbacks), "fallback");
  std::string time =
      duration(run.console.seconds()) + ": reading " + duration(run.workload.read_seconds());
  if (run.arguments.command != Command::predict) {
    time += ", seeding " + duration(report.seconds.init) + ", iterating " +
            duration(report.seconds.iterate);
  } else {
    time += ", labelling " + duration(report.seconds.total);
  }
  std::vector<Fact> facts{
      {"Device", device_text(report.plan)}, {"Memory", memory + ")"}, {"Time", time}};
  if (!report.race.empty()) facts.emplace(facts.begin() + 1, "Race", race_text(report.race));
  if (!run.ranks.empty()) facts.emplace(facts.begin(), "Ranks", ranks_text(run.ranks));
  return facts;
}

std::string cut_short_text(const Arguments& arguments, const std::string& fits) {
  return "--max-iter " + std::to_string(arguments.options.max_iter) + " stopped " + fits +
         " before convergence; raise it to go further";
}

std::string cut_short_text(const Arguments& arguments, const SweepResult& sweep) {
  std::vector<std::string> ks;
  for (const SweepPoint& point : sweep.points) {
    if (!point.converged) ks.push_back(std::to_string(point.k));
  }
  return ks.empty() ? "" : cut_short_text(arguments, "k = " + listed(ks));
}

std::string as_text(const Run& run, const Result& result) {
  const std::string ending = result.converged ? ", converged" : ", stopped by --max-iter";
  return run_text(run, {{"Iterations", grouped(result.iterations) + ending},
                        {"Inertia", number(result.inertia, 9)},
                        {"Clusters", grouped(result.model.k()) +
                                         ", with rows: " + sizes_text(result.cluster_sizes) +
                                         "; imbalance " + fixed(result.imbalance, 3)}}) +
         cluster_table(run, result);
}

std::string as_text(const Run& run, const Prediction& prediction) {
  const std::vector<std::int64_t>& sizes = prediction.cluster_sizes;
  return run_text(run, {{"Inertia", number(prediction.inertia, 9)},
                        {"Clusters",
                         grouped(std::ssize(sizes)) + ", with rows: " + sizes_text(sizes)}}) +
         (std::ssize(sizes) > screen_rows ? "" : "\n" + table(size_cells(sizes)));
}

std::string as_text(const Run& run, const SweepResult& sweep) {
  Cells rows{{"k", "iterations", "inertia", "smallest cluster",
              sweep.silhouette_sampled ? "silhouette (sampled)" : "silhouette", "Calinski-Harabasz",
              "Davies-Bouldin"}};
  for (const SweepPoint& point : sweep.points) {
    rows.push_back({std::to_string(point.k),
                    grouped(point.iterations) + (point.converged ? "" : " (--max-iter)"),
                    number(point.inertia), grouped(point.smallest_cluster),
                    fixed(point.quality.silhouette, 4), fixed(point.quality.calinski_harabasz, 1),
                    fixed(point.quality.davies_bouldin, 4)});
    if (point.k == sweep.suggested_k) rows.back().emplace_back("<-");
  }
  const std::string cut_short = cut_short_text(run.arguments, sweep);
  return run_text(run, {}) + "\n" + table(rows) + "\n" + suggestion_text(sweep) + "\n" +
         (cut_short.empty() ? "" : cut_short + ".\n");
}

std::string as_text(const Forecast& forecast) {
  const Plan& plan = forecast.plan;
  std::string minimum = "--host-memory " + std::to_string(plan.minimum_host_bytes) + " (" +
                        byte_size(plan.minimum_host_bytes) + ")";
  if (plan.minimum_device_bytes > 0) {
    minimum += ", --device-memory " + std::to_string(plan.minimum_device_bytes) + " (" +
               byte_size(plan.minimum_device_bytes) + ")";
  }
  return lines(
      {{"Data", shape_text(forecast.shape) + (forecast.shape.in_memory ? "" : ", on disk")},
       {"Clusters", grouped(forecast.k)},
       {"Device",
        device_text(plan) +
            (forecast.gpu_is_assumed ? " (a recent GPU of that size, not one that is here)" : "")},
       {"Rung", std::string(to_string(plan.rung)) + ": " + meaning(plan.rung)},
       {"Method", plan.method + ", " + counted(plan.bound_groups, "bound") + " per row"},
       {"Tiles", counted(plan.row_tile, "row") + " x " + counted(plan.centroid_tile, "centroid")},
       {"Peak", memory_text(plan.peak_host_bytes, plan.peak_device_bytes)},
       {"Minimum", minimum}});
}

std::string as_text(const std::filesystem::path& generated, const Shape& shape, std::int64_t k) {
  return lines(
      {{"Data", shape_text(shape) + ", in " + counted(k, "blob")}, {"Wrote", generated.string()}});
}

std::string as_text(const std::vector<DeviceInfo>& devices) {
  std::vector<Fact> facts;
  for (const DeviceInfo& device : devices) {
    std::string line = device.name + (device.name.empty() ? "" : ": ");
    if (!device.problem.empty()) {
      line += "unusable: " + device.problem;
    } else {
      line += byte_size(device.free_bytes) + " free" +
              (device.total_bytes > 0 ? " of " + byte_size(device.total_bytes) : "");
    }
    facts.emplace_back(to_string(device.device), line);
    for (const KernelPath& path : device.paths) {
      facts.emplace_back("", path.name + (path.problem.empty() ? ": ok" : ": " + path.problem));
    }
  }
  return lines(facts);
}

}  // namespace tilemeans::cli
