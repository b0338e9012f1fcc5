#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include <tilemeans/export.hpp>
#include <tilemeans/input.hpp>
#include <tilemeans/model.hpp>

namespace tilemeans::io {

/// What to do with a row that cannot be used: one with an empty cell, a null, a NaN, an infinity
/// or an empty list, or with no direction under the cosine metric.
enum class Missing { error, drop };

/// Settles what a text file leaves open. Whatever is absent is worked out from the file.
struct CsvOptions {
  std::optional<char> delimiter{};           ///< ' ' stands for any run of spaces and tabs.
  std::optional<char> decimal{};             ///< '.' or ','.
  std::optional<bool> header{};              ///< Whether the table's first row holds names.
  std::optional<std::int64_t> skip_lines{};  ///< Lines above the table and its header.
  std::string
      encoding{};  ///< Any name that ICU knows. Empty is UTF-8; a byte-order mark overrides it.
};

struct ReadProgress {
  std::int64_t rows = 0;
  std::optional<double> fraction{};  ///< From 0 to 1; absent for a pipe.
};

/// One of `count` consecutive parts of the inputs, of about equal size.
struct Part {
  int index = 0;
  int count = 1;
};

/// Fields are only ever appended. Columns with no name are called "0", "1", and so on. A list
/// column `e` gives the features `e[0]`, `e[1]`, ..., and is chosen as a whole.
struct ReadOptions {
  std::vector<std::string> columns{};  ///< The features, in order; empty chooses them.
  std::vector<std::string> exclude{};
  std::string weights{};            ///< The column of weights; never a feature.
  std::vector<std::string> keep{};  ///< Columns to copy into outputs; never features.
  Missing missing = Missing::error;
  /// Absent is float32 if that holds every value of the columns' types exactly and suits the model,
  /// and otherwise float64; an integer that it would round is then an error. A narrower type is for
  /// array files of that type, whose rows are then read where they lie.
  std::optional<DataType> data_type{};
  /// Reads this model's features: by name, or by position where either side has no names.
  std::optional<Model> model{};
  CsvOptions csv{};
  /// Budget in bytes; 0 is what cgroups and rlimits leave. Data beyond half of it stays on disk.
  std::int64_t host_memory = 0;
  int threads = 0;                          ///< 0 follows the CPU affinity and quota.
  std::filesystem::path spill_directory{};  ///< Empty is as for `Execution`.
  std::stop_token stop{};                   ///< A request makes the call throw `Cancelled`.
  std::function<void(const ReadProgress&)> on_progress{};  ///< On the calling thread.
  /// The rows to read. One of several parts may have none, but has the whole's columns and type.
  Part part{};
  std::vector<std::string> missing_values{};  ///< Further texts or numbers that mark a gap.
  /// What the rows are for. A row of zeros is unusable under `cosine`. A `model` brings its own.
  Metric metric = Metric::euclidean;
  /// Under too small a budget, reads in the minimum instead of throwing.
  bool stretch_budget = false;
  /// Whether an svmlight file's indices count from 0 or from 1. Absent is 1, unless the file has an
  /// index 0. It is required if a `model` would suit either.
  std::optional<int> first_index{};
};

/// A column that is not a feature.
struct LeftOut {
  std::string column{};
  std::string reason{};  ///< For people to read, such as "text" or "excluded".
};

struct ReadSummary {
  std::vector<std::filesystem::path> files{};  ///< With folders expanded, in the order read.
  std::string format{};                        ///< For people to read, such as "CSV, semicolons".
  bool named = false;                          ///< Whether the column names came from the files.
  std::vector<LeftOut> left_out{};
  std::int64_t dropped_rows = 0;
  std::vector<std::string> warnings{};
  std::int64_t peak_bytes = 0;     ///< The most memory held while reading.
  std::int64_t minimum_bytes = 0;  ///< The smallest `host_memory` under which reading works.
};

namespace detail {
struct DatasetState;
struct DatasetAccess;
}  // namespace detail

/// The numeric rows of one or more files, checked to be finite, in memory or on disk.
class TILEMEANS_API Dataset {
 public:
  /// Reads files, folders of shards and "-" (standard input), one after another.
  ///
  /// Throws `BadInput` for a missing file or unusable contents, `InvalidArgument` for options that
  /// do not suit the files, `IoError`, `OutOfMemory` with the minimum, or `Cancelled`.
  static Dataset open(const std::vector<std::filesystem::path>& inputs,
                      const ReadOptions& options = {});

  Dataset(Dataset&&) noexcept;
  Dataset& operator=(Dataset&&) noexcept;
  ~Dataset();

  /// The rows and their weights, sparse if the files are. Valid until `move_to_disk` or the
  /// dataset's end.
  Input input() const;
  std::int64_t rows() const noexcept;  ///< Without the dropped ones.
  /// The features' names.
  const std::vector<std::string>& columns() const noexcept;
  const ReadSummary& summary() const noexcept;

  /// The weights of `input()`'s rows from `first_row` on; 1 if no column of weights was read.
  void read_weights(std::int64_t first_row, std::span<double> weights) const;

  /// Where a row of `input()` stands among all rows read, dropped ones included; both from 0.
  std::int64_t original_row(std::int64_t row) const;

  /// Whether `input()` is a view of memory, as opposed to a `RowSource` or a mapped spill file.
  bool in_memory() const noexcept;
  /// The memory held now, with room for the writers' buffers. Take it off the fit's budget.
  std::int64_t held_bytes() const noexcept;
  /// Frees the rows' memory, for a fit that does not fit beside them. No value changes.
  void move_to_disk();

 private:
  friend struct detail::DatasetAccess;
  explicit Dataset(std::unique_ptr<detail::DatasetState> state);

  std::unique_ptr<detail::DatasetState> state_;
};

/// Throws `IoError` unless rows can be spilled there, which may otherwise show only after hours.
TILEMEANS_API void check_spill_directory(const std::filesystem::path& directory);

/// Reads starting centroids for `data`: its features by name, or by position where either side has
/// no names. Pass `input()` of the result as `Options::initial_centroids`. The last two arguments
/// are as in `ReadOptions`.
TILEMEANS_API Dataset read_centroids(const std::filesystem::path& file, const Dataset& data,
                                     const CsvOptions& csv = {}, std::int64_t host_memory = 0,
                                     bool stretch_budget = false);

}  // namespace tilemeans::io
