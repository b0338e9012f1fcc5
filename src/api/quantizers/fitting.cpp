// A quantizer's codebooks are ordinary fits.

#include <tilemeans/quantizer.hpp>

#include <algorithm>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "src/algorithms/fit_schedule.hpp"
#include "src/api/quantizers/outer_call.hpp"
#include "src/api/tuned.hpp"
#include "src/base/arena.hpp"
#include "src/data/row_store.hpp"
#include "src/model/quantizer_data.hpp"

namespace tilemeans {
namespace detail {
namespace {

/// Mini-batches gain little once each code has met so many rows.
constexpr std::int64_t enough_rows_per_code = 900;
constexpr int usual_iterations = 25;

Options fit_options(const QuantizerOptions& given, const Input& input, std::int64_t features) {
  if (given.n_codes < 1 || given.n_codes > input.rows()) {
    throw InvalidArgument("n_codes is " + std::to_string(given.n_codes) +
                          "; it must be from 1 to the number of rows, " +
                          std::to_string(input.rows()));
  }
  Options options{.k = given.n_codes,
                  .n_init = 1,
                  .max_iter = given.max_iter != 0 ? given.max_iter : usual_iterations,
                  .seed = given.seed,
                  .inertia = false,
                  .algorithm = given.algorithm,
                  .sample = given.sample,
                  .execution = given.execution};
  check_options(options, input.rows(), features);
  const FitSchedule schedule(options, input.rows(), features);
  if (given.max_iter == 0 && schedule.batches > 1) {
    options.max_iter = static_cast<int>(std::clamp<std::int64_t>(
        ceil_div(enough_rows_per_code * options.k, schedule.training_rows), 2, usual_iterations));
  }
  return options;
}

void require_count(const char* name, std::int64_t count, std::int64_t most) {
  if (count >= 1 && count <= most) return;
  throw InvalidArgument(std::string(name) + " is " + std::to_string(count) +
                        "; it must be from 1 to " + std::to_string(most));
}

/// Some columns of rows that are no view. All such take turns with one call's rows.
class ColumnSource final : public RowSource {
 public:
  ColumnSource(const Rows& rows, std::mutex& turn, std::span<std::byte> window, std::int64_t first,
               std::int64_t count)
      : rows_(rows), turn_(turn), window_(window), first_(first), count_(count) {}

  std::int64_t rows() const override { return rows_.count(); }
  std::int64_t features() const override { return count_; }
  DataType data_type() const override { return rows_.type(); }
  bool has_weights() const override { return rows_.weighted(); }

  void read(std::int64_t first_row, std::int64_t count, void* values) override {
    const std::scoped_lock lock(turn_);
    for (std::int64_t done = 0; done < count; done += rows_.window_rows()) {
      const RowBlock block =
          rows_.read(first_row + done, std::min(rows_.window_rows(), count - done), window_.data());
      const AnyView whole{block.values,     rows_.type(),     block.count,
                          rows_.features(), rows_.features(), 1};
      pack_rows(columns_of(whole, first_, count_),
                static_cast<std::byte*>(values) + done * count_ * size_of(rows_.type()), count_);
    }
  }

  void read_weights(std::int64_t first_row, std::span<double> weights) override {
    const double* const read = rows_.read_weights(first_row, std::ssize(weights), weights.data());
    if (read != weights.data()) std::copy_n(read, weights.size(), weights.data());
  }

 private:
  const Rows& rows_;
  std::mutex& turn_;
  std::span<std::byte> window_;
  std::int64_t first_;
  std::int64_t count_;
};

void append_codebook(const Model& model, QuantizerData& data) {
  data.values.reserve(data.bytes() / 8);
  data.values.insert(data.values.end(), model.centroids().begin(), model.centroids().end());
}

QuantizerData fit_product(const Input& input, std::int64_t subspaces,
                          const QuantizerOptions& given) {
  check_shape(input.rows(), input.features());
  require_count("n_subspaces", subspaces, input.features());
  if (input.features() % subspaces != 0) {
    throw InvalidArgument("n_subspaces is " + std::to_string(subspaces) +
                          ", which does not divide the " + std::to_string(input.features()) +
                          " features; choose another, or add columns of zeros");
  }
  QuantizerData data{QuantizerKind::product, subspaces, given.n_codes, input.features() / subspaces,
                     compute_type(input.data_type())};
  Options options = fit_options(given, input, data.code_features);
  options.labels = false;

  OuterCall outer(input, given.execution, data.bytes());
  const AnyView* const view = outer.rows().view();
  const HostArray<std::byte> window = with_retries([&] {
    const Rows& rows = outer.rows();
    return HostArray<std::byte>(
        outer.memory(), view == nullptr ? rows.window_rows() * rows.scratch_bytes_per_row() : 0);
  });
  std::mutex turn;
  std::deque<ColumnSource> sources;
  std::vector<Input> problems;
  problems.reserve(subspaces);
  for (std::int64_t subspace = 0; subspace < subspaces; ++subspace) {
    const std::int64_t first = data.first_feature(subspace);
    problems.push_back(view != nullptr
                           ? InputAccess::from_view(columns_of(*view, first, data.code_features),
                                                    InputAccess::weights(input))
                           : Input(sources.emplace_back(outer.rows(), turn, window.span(), first,
                                                        data.code_features)));
  }
  const std::vector<Result> results = outer.within_budget([&](const Execution& execution) {
    options.execution = execution;
    return fit_many(problems, options, {}, "subspace");
  });
  for (const Result& result : results) append_codebook(result.model, data);
  return data;
}

void fit_levels(OuterCall& outer, std::byte* table, Options options, QuantizerData& data) {
  const std::int64_t rows = outer.rows().count();
  const std::span weights(reinterpret_cast<double*>(table), outer.rows().weighted() ? rows : 0);
  std::byte* const residuals = table + weights.size_bytes() + round_up<std::int64_t>(4 * rows, 8);
  const std::span labels(reinterpret_cast<std::int32_t*>(table + weights.size_bytes()), rows);
  const AnyView view = outer.copy_rows(0, rows, residuals, weights);

  const std::uint64_t seed = options.seed;
  options.labels = false;
  data.values.clear();
  for (std::int64_t level = 0; level < data.codebooks; ++level) {
    const bool is_last = level + 1 == data.codebooks;
    // With one seed, every level would start from rows that the last has left nothing of.
    options.seed = seed + level;
    options.label_sink = is_last ? nullptr : sink_into(labels);
    const Result result = outer.within_budget([&](const Execution& execution) {
      options.execution = execution;
      return tilemeans::fit(InputAccess::from_view(view, weights), options);
    });
    append_codebook(result.model, data);
    if (!is_last) outer.subtract(residuals, result.model.centroids(), labels);
  }
}

QuantizerData fit_residual(const Input& input, std::int64_t levels, const QuantizerOptions& given) {
  check_shape(input.rows(), input.features());
  require_count("n_levels", levels, 1 << 16);
  QuantizerData data{QuantizerKind::residual, levels, given.n_codes, input.features(),
                     compute_type(input.data_type())};
  const Options options = fit_options(given, input, input.features());
  OuterCall outer(input, given.execution, data.bytes());
  const std::int64_t bytes =
      saturating_product(outer.rows().count(),
                         outer.rows().row_bytes() + (outer.rows().weighted() ? 12 : 4)) +
      8;
  // A file in a folder that is itself in memory would save nothing.
  const std::filesystem::path& folder = given.execution.spill_directory;
  const bool may_spill = !spills_to_memory(folder);
  if (!may_spill && bytes >= outer.room()) refuse_spill_to_memory(folder);
  try {
    if (!may_spill || bytes <= outer.room() / 2) {
      const RowStore table(outer.memory(), bytes);
      fit_levels(outer, table.data(), options, data);
      return data;
    }
  } catch (const OutOfMemory& error) {
    if (!may_spill || error.kind() != ErrorKind::host_out_of_memory) throw;
  }
  RowStore table(folder);
  table.map(bytes);
  fit_levels(outer, table.data(), options, data);
  return data;
}

}  // namespace
}  // namespace detail

ProductQuantizer ProductQuantizer::fit(const Input& input, std::int64_t n_subspaces,
                                       const QuantizerOptions& options) {
  return detail::at_api_boundary(
      [&] { return ProductQuantizer(detail::fit_product(input, n_subspaces, options)); });
}

ResidualQuantizer ResidualQuantizer::fit(const Input& input, std::int64_t n_levels,
                                         const QuantizerOptions& options) {
  return detail::at_api_boundary(
      [&] { return ResidualQuantizer(detail::fit_residual(input, n_levels, options)); });
}

}  // namespace tilemeans
