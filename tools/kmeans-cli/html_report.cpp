// The page's script draws everything from one JSON object, and puts text on the page only as text.

#include "html_report.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <numeric>

#include "json_output.hpp"
#include "profiles.hpp"
#include "report_page.hpp"
#include "summary.hpp"

namespace tilemeans::cli {
namespace {

constexpr std::int64_t most_clusters = 20'000;
constexpr std::int64_t most_columns = 24;
constexpr std::int64_t most_ranks = 400;

/// Streams a page with JSON in it. Arrays and objects are left with a trailing comma, which the
/// closing bracket replaces.
class PageWriter {
 public:
  explicit PageWriter(io::RawFile& file) : file_(file) {}

  void markup(std::string_view text) {
    file_.write(buffer_);
    buffer_.clear();
    if (!text.empty()) file_.write(text);
  }

  PageWriter& key(const char* name) {
    buffer_ += '"' + std::string(name) + "\":";
    return *this;
  }

  PageWriter& number(double value, int digits = 17) {
    char text[32];
    char* end = std::to_chars(text, std::end(text), value, std::chars_format::general, digits).ptr;
    buffer_ += std::isfinite(value) ? std::string_view(text, end) : "null";
    buffer_ += ',';
    return *this;
  }

  PageWriter& text(const std::string& value) {
    // Without a "<", nothing can end the script element or open a comment in it.
    for (const char letter : json_string(value)) {
      buffer_ += letter == '<' ? "\\u003c" : std::string(1, letter);
    }
    buffer_ += ',';
    return *this;
  }

  void object(const std::function<void()>& members) { nest('{', members, '}'); }
  void tuple(const std::function<void()>& items) { nest('[', items, ']'); }
  void array(std::size_t count, const std::function<void(std::size_t)>& item) {
    tuple([&] {
      for (std::size_t index = 0; index < count; ++index) {
        if (buffer_.size() > 16 << 10) markup({});
        item(index);
      }
    });
  }

  void end_json() { buffer_.pop_back(); }

 private:
  void nest(char open, const std::function<void()>& contents, char close) {
    buffer_ += open;
    contents();
    if (buffer_.back() == ',') buffer_.pop_back();
    buffer_ += {close, ','};
  }

  io::RawFile& file_;
  std::string buffer_;
};

/// The `most` indices of highest score, in rising order.
std::vector<std::int64_t> top(std::int64_t count, std::int64_t most,
                              const std::function<double(std::int64_t)>& score) {
  std::vector<std::int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::sort(indices, {}, [&](std::int64_t at) { return std::pair(-score(at), at); });
  indices.resize(std::min(count, most));
  std::ranges::sort(indices);
  return indices;
}

/// The columns whose variance the clusters explain best.
std::vector<std::int64_t> telling_columns(const ClusterView& view) {
  const Model& model = view.result.model;
  const std::vector<double> shares = cluster_shares(view.result);
  std::vector<double> explained(model.features());
  for (std::int64_t cluster = 0; cluster < model.k(); ++cluster) {
    for (std::int64_t f = 0; f < model.features(); ++f) {
      if (!(view.spread.deviations[f] > 0)) continue;
      const double offset =
          model.centroids()[cluster * model.features() + f] - view.spread.means[f];
      explained[f] += shares[cluster] * std::pow(offset / view.spread.deviations[f], 2);
    }
  }
  return top(model.features(), most_columns, [&](std::int64_t f) { return explained[f]; });
}

void write_clusters(PageWriter& page, const ClusterView& view) {
  const Model& model = view.result.model;
  const std::vector<std::int64_t>& sizes = view.result.cluster_sizes;
  const Projection& projection = view.projection;
  page.key("k").number(model.k()).key("inertia").number(view.result.inertia);
  page.key("iterations").number(view.result.iterations);
  page.key("converged").number(view.result.converged ? 1 : 0);

  const std::vector<std::int64_t> columns = telling_columns(view);
  page.key("columns").array(columns.size(), [&](std::size_t index) {
    const std::int64_t f = columns[index];
    page.object([&] {
      page.key("name").text(model.columns()[f]).key("mean").number(view.spread.means[f]);
      page.key("deviation").number(view.spread.deviations[f]);
    });
  });

  const std::vector<std::int64_t> shown =
      top(model.k(), most_clusters, [&sizes](std::int64_t cluster) { return sizes[cluster]; });
  page.key("clusters").array(shown.size(), [&](std::size_t index) {
    const double* centroid = model.centroids().data() + shown[index] * model.features();
    const auto [x, y] = projection.place(centroid);
    page.tuple([&] {
      page.number(shown[index]).number(sizes[shown[index]]).number(x, 9).number(y, 9);
      for (const std::int64_t f : columns) page.number(centroid[f], 8);
    });
  });

  std::vector<std::int64_t> ranked = sizes;
  std::ranges::sort(ranked, std::greater{});
  const std::int64_t ranks = std::min(model.k(), most_ranks);
  page.key("ranks").array(ranks, [&](std::int64_t index) {
    const std::int64_t rank = index * (model.k() - 1) / std::max<std::int64_t>(1, ranks - 1);
    page.tuple([&] { page.number(rank + 1).number(ranked[rank]); });
  });

  if (projection.is_principal()) {
    page.key("shares").array(2, [&](std::size_t side) { page.number(projection.shares[side]); });
  }
  page.key("sample").array(projection.rows.size(), [&](std::size_t row) {
    const auto& point = projection.rows[row];
    page.tuple(
        [&] { page.number(point[0], 9).number(point[1], 9).number(projection.labels[row]); });
  });
}

void write_fit(PageWriter& page, const ClusterView& view) {
  const bool cosine = view.result.model.metric() == Metric::cosine;
  page.key("cosine").number(cosine ? 1 : 0);
  if (!cosine && !view.spread.deviations.empty()) return write_clusters(page, view);
  // Centroids of length 1 cannot be compared with the rows as they were read.
  write_clusters(page, {view.result, centroid_spread(view.result), view.projection});
}

void write_sweep(PageWriter& page, const SweepResult& sweep) {
  page.key("sampled").number(sweep.silhouette_sampled ? 1 : 0);
  page.key("points").array(sweep.points.size(), [&](std::size_t index) {
    const SweepPoint& point = sweep.points[index];
    page.object([&] {
      page.key("k").number(point.k).key("inertia").number(point.inertia);
      page.key("silhouette").number(point.quality.silhouette);
      page.key("calinski").number(point.quality.calinski_harabasz);
      page.key("davies").number(point.quality.davies_bouldin);
    });
  });
}

void write_history(PageWriter& page, const History& history) {
  const auto& steps = history.steps.points();
  page.key("steps").array(steps.size(), [&](std::size_t index) {
    const History::Step& step = steps[index];
    page.tuple([&] {
      page.number(step.restart).number(step.iteration).number(step.inertia);
      page.number(step.shift);
    });
  });
  const auto& trials = history.trials.points();
  page.key("trials").array(trials.size(), [&](std::size_t index) {
    page.tuple([&] { page.number(trials[index].number).number(trials[index].inertia); });
  });
  const auto& memory = history.memory.points();
  page.key("memory").array(memory.size(), [&](std::size_t index) {
    const History::Memory& use = memory[index];
    page.tuple([&] {
      page.number(use.seconds, 6).number(use.host_bytes).number(use.device_bytes);
      page.number(use.process_bytes ? static_cast<double>(*use.process_bytes) : std::nan(""));
    });
  });
  page.key("fallbacks").array(history.fallbacks.size(), [&](std::size_t index) {
    const History::Mark& mark = history.fallbacks[index];
    page.tuple([&] { page.number(mark.seconds, 6).text(mark.text); });
  });
}

void write_run(PageWriter& page, const Run& run) {
  const io::Dataset& data = run.workload.data();
  const auto& inputs = run.arguments.inputs;
  const std::string first = inputs.front() == "-" ? "standard input" : inputs.front().string();
  page.key("source").text(first + (inputs.size() > 1 ? " and more" : ""));
  page.key("version").text(version());
  page.key("rows").number(data.rows()).key("features").number(std::ssize(data.columns()));
  page.key("seconds").number(run.console.seconds());
  page.key("hostBudget").number(run.arguments.options.execution.host_memory);

  std::vector<Fact> facts = data_facts(run);
  for (Fact& fact : machine_facts(run)) facts.push_back(std::move(fact));
  facts.emplace_back("Seed", std::to_string(run.arguments.options.seed));
  page.key("facts").array(facts.size(), [&](std::size_t index) {
    page.tuple([&] { page.text(facts[index].first).text(facts[index].second); });
  });
  const std::vector<std::string> warnings = run.console.warnings();
  page.key("warnings").array(warnings.size(), [&](std::size_t index) {
    page.text(warnings[index]);
  });
}

}  // namespace

void write_report(io::RawFile& file, const Run& run, const History& history,
                  const ClusterView* clusters, const SweepResult* sweep) {
  PageWriter page(file);
  page.markup(page_before_data);
  page.object([&] {
    write_run(page, run);
    write_history(page, history);
    if (clusters != nullptr) page.key("fit").object([&] { write_fit(page, *clusters); });
    if (sweep != nullptr) page.key("sweep").object([&] { write_sweep(page, *sweep); });
  });
  page.end_json();
  page.markup(page_after_data);
}

}  // namespace tilemeans::cli
