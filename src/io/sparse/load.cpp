#include "src/io/sparse/load.hpp"

#include <algorithm>
#include <utility>

#include <tilemeans/error.hpp>

#include "src/data/rows.hpp"
#include "src/io/arrays/layout.hpp"
#include "src/io/inputs.hpp"
#include "src/io/sparse/npz.hpp"
#include "src/io/sparse/svmlight.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t sniffed_bytes = 16 * kib;

bool has_any(const CsvOptions& csv) {
  return csv.delimiter || csv.decimal || csv.header || csv.skip_lines || !csv.encoding.empty();
}

std::string name_of(SparseFormat format) {
  return format == SparseFormat::svmlight ? "svmlight" : "SciPy's .npz";
}

void check_options(const ReadOptions& options, SparseFormat format, const std::string& name) {
  const auto refuse = [&](const std::string& option, const std::string& reason) {
    throw InvalidArgument(option + " cannot be used with " + name + ", which is " +
                          name_of(format) + ": " + reason);
  };
  const bool has_labels = format == SparseFormat::svmlight;
  const auto require_label = [&](const std::string& flag, const std::string& column) {
    if (has_labels && column == label_column) return;
    refuse(flag + " " + quote(column),
           has_labels ? "its only column beside the features is 'label'" : "it has only features");
  };
  for (const std::string& column : options.exclude) require_label("--exclude", column);
  for (const std::string& column : options.keep) require_label("--keep", column);
  if (!options.weights.empty()) require_label("--weights", options.weights);
  if (!options.columns.empty()) refuse("--columns", "all features of sparse rows are clustered");
  if (!options.missing_values.empty()) refuse("--missing-values", "only NaN marks a gap there");
  if (has_any(options.csv)) refuse("an option for CSV files", "leave it out");
  if (options.first_index && !has_labels) refuse("--first-index", "its indices count from 0");
  if (options.data_type && tilemeans::detail::is_narrow(*options.data_type))
    refuse("--dtype " + std::string(to_string(*options.data_type)), "use float32 or float64");
}

class SparseLoader {
 public:
  SparseLoader(DatasetState& state, SparseFormat format, OpenFile first, const ReadOptions& options,
               const Expected& expected)
      : state_(state),
        stores_(state.stores),
        files_(state.summary.files),
        format_(format),
        options_(options),
        expected_(expected),
        context_(options, state.stores),
        stamps_(files_.size()) {
    stamps_[0] = first.stamp;
    first_ = std::move(first);
  }

  void run() {
    check_options(options_, format_, display_name(files_[0]));
    hold(SparseCollector::held_bytes + SparseNpz::held_bytes + 512 * std::ssize(files_));
    describe();
    // A part needs the whole's count of rows, which only reading it tells.
    RowRange wanted{0, INT64_MAX};
    if (const auto [index, count] = options_.part; count > 1) {
      SparseCollector counter(stores_, context_, {});
      read_files(counter);
      const auto start = [&](int part) { return counter.rows_seen() * part / count; };
      wanted = {start(index), start(index + 1) - start(index)};
    }
    SparseCollector rows(stores_, context_, wanted);
    read_files(rows);
    if (rows.rows_seen() == 0) throw BadInput(all_files() + " has no rows of data");
    if (stores_.rows == 0 && options_.part.count == 1)
      throw BadInput("every row of " + all_files() + " has a missing or unusable value");

    const std::int64_t first = format_ == SparseFormat::svmlight ? settle_indices(rows) : 0;
    hold(features_ * std::int64_t{sizeof(std::string)});
    stores_.columns.reserve(features_);
    for (std::int64_t f = 0; f < features_; ++f)
      stores_.columns.push_back(std::to_string(first + f));
    rows.finish(first);

    ReadSummary& summary = state_.summary;
    summary.format =
        name_of(format_) +
        (format_ == SparseFormat::svmlight ? ", indices from " + std::to_string(first) : "");
    summary.minimum_bytes = context_.least_budget(context_.charged());
    summary.dropped_rows = stores_.dropped_rows();
    summary.peak_bytes = context_.memory().counter().peak();
  }

 private:
  std::string all_files() const {
    return files_.size() > 1 ? "the input" : display_name(files_[0]);
  }

  /// Counts memory for the rest of the call.
  void hold(std::int64_t bytes) {
    try {
      context_.claim(bytes);
    } catch (const BudgetTooSmall&) {
      const std::int64_t minimum = context_.charged() + bytes;
      throw OutOfMemory(ErrorKind::host_out_of_memory,
                        "reading " + all_files() + " needs a host budget of at least " +
                            counted(minimum, "byte") + ", but it is " +
                            std::to_string(context_.budget()) + "; raise --host-memory",
                        minimum);
    }
    context_.charge(bytes);
  }

  void describe() {
    stores_.sparse = true;
    stores_.weighted = !options_.weights.empty();
    stores_.kept_columns = std::ssize(options_.keep);
    if (stores_.kept_columns > 0) state_.kept.push_back({std::string(label_column)});
    bool is_narrow = format_ == SparseFormat::npz && survey_archives();
    is_narrow &= !options_.model || options_.model->data_type() == DataType::float32;
    state_.shard_type = stores_.type =
        options_.data_type.value_or(is_narrow ? DataType::float32 : DataType::float64);
    if (format_ != SparseFormat::svmlight) return;
    const char* const role = stores_.weighted           ? "weights"
                             : stores_.kept_columns > 0 ? "kept"
                                                        : "not a feature";
    state_.summary.left_out.push_back({std::string(label_column), role});
  }

  OpenFile open(std::size_t index) {
    if (index == 0 && first_) return *std::exchange(first_, std::nullopt);
    const fs::path& file = files_[index];
    OpenFile opened = open_file(file, options_.stop, stamps_[index]);
    stamps_[index] = opened.stamp;
    if (sparse_format_of(file, opened, {}) != format_ && !opened.stream->peek(1).empty()) {
      throw BadInput(display_name(files_[0]) + " is " + name_of(format_) + ", but " +
                     display_name(file) + " is not; sparse inputs must be of one format");
    }
    return opened;
  }

  /// Only one file is open at a time, but the copy of a pipe must stay.
  SparseNpz open_archive(std::size_t index) {
    std::shared_ptr<const RandomAccess> bytes = spooled_[index];
    if (!bytes) {
      const OpenFile opened = open(index);
      bytes = opened.bytes ? opened.bytes : spooled_[index] = spool(*opened.stream, context_);
    }
    return {bytes, display_name(files_[index])};
  }

  /// Returns whether float32 holds the values of all.
  bool survey_archives() {
    spooled_.resize(files_.size());
    features_ = expected_.features;
    bool is_narrow = true;
    for (std::size_t index = 0; index < files_.size(); ++index) {
      check_stop(options_.stop);
      const SparseNpz archive = open_archive(index);
      is_narrow &= fits_float32(archive.value_type());
      if (features_ != 0 && archive.features() != features_) {
        throw BadInput(display_name(files_[index]) + " gives " +
                       counted(archive.features(), "feature") + ", but " +
                       (expected_.features > 0 ? expected_.owner : display_name(files_[0])) +
                       " has " + std::to_string(features_));
      }
      features_ = archive.features();
    }
    return is_narrow;
  }

  void read_files(SparseCollector& rows) {
    const double share = 1 / static_cast<double>(files_.size());
    for (std::size_t index = 0; index < files_.size(); ++index) {
      check_stop(options_.stop);
      context_.begin_file(static_cast<double>(index) * share, share, 0);
      if (format_ == SparseFormat::npz) {
        open_archive(index).read(rows, options_.data_type.has_value());
        continue;
      }
      const OpenFile opened = open(index);
      if (const std::int64_t more = opened.stream->held_bytes() - stream_bytes_; more > 0) {
        hold(more);
        stream_bytes_ += more;
      }
      read_svmlight(*opened.stream, display_name(files_[index]), rows);
    }
  }

  /// Svmlight says neither how many features there are, nor whether they count from 0 or from 1.
  /// Returns the index of the first.
  std::int64_t settle_indices(const SparseCollector& rows) {
    const std::int64_t first = options_.first_index ? *options_.first_index : evident_first(rows);
    if (first == 1 && rows.place_of_index_0()) {
      const std::string start = *rows.place_of_index_0() + " has the index 0, but ";
      if (options_.first_index) throw BadInput(start + "--first-index is 1");
      throw BadInput(start + "the features of " + expected_.owner +
                     " were read as counting from 1; read both with the same --first-index");
    }
    const auto& [highest, place] = rows.highest();
    const bool is_given = expected_.features > 0;
    const std::int64_t most = is_given ? expected_.features : tilemeans::detail::most_features;
    if (highest - first >= most) {
      throw BadInput(place + " has the index " + std::to_string(highest) + ", but " +
                     (is_given ? "the features of " + expected_.owner : "features") + " run from " +
                     std::to_string(first) + " to " + std::to_string(first + most - 1));
    }
    features_ = is_given ? most : highest - first + 1;
    if (features_ < 1) throw BadInput(all_files() + " has only labels, and no INDEX:VALUE");
    return first;
  }

  /// The names of features that came from svmlight are their indices.
  std::int64_t evident_first(const SparseCollector& rows) const {
    if (!expected_.names.empty() && expected_.names.front() == "1" &&
        expected_.names.back() == std::to_string(expected_.features)) {
      return 1;
    }
    if (rows.place_of_index_0()) return 0;
    if (expected_.features == 0 || rows.highest().index >= expected_.features) return 1;
    throw BadInput(all_files() + " does not show whether its indices count from 0 or from 1, " +
                   "and either suits " + expected_.owner + "; pass --first-index 0 or 1");
  }

  DatasetState& state_;
  RowStores& stores_;
  const std::vector<fs::path>& files_;
  SparseFormat format_;
  const ReadOptions& options_;
  const Expected& expected_;
  ReadContext context_;
  std::optional<OpenFile> first_;
  std::vector<std::optional<FileStamp>> stamps_;
  std::vector<std::shared_ptr<const RandomAccess>> spooled_;
  std::int64_t features_ = 0;
  std::int64_t stream_bytes_ = 0;
};

}  // namespace

std::optional<SparseFormat> sparse_format_of(const fs::path& file, OpenFile& opened,
                                             const CsvOptions& csv) {
  unpack(file, opened);
  const std::string extension = data_extension(file);
  if (is_svmlight_extension(extension)) return SparseFormat::svmlight;
  if (is_vector_extension(extension)) return std::nullopt;
  const std::string_view start = opened.stream->peek(sniffed_bytes);
  // SciPy writes this member first, and a member's name stands 30 bytes in.
  constexpr std::size_t name_offset = 30;
  if (start.starts_with(zip_signature) &&
      (extension == ".npz" || start.find("indices.npy") == name_offset)) {
    return SparseFormat::npz;
  }
  if (!has_any(csv) && starts_as_svmlight(start)) return SparseFormat::svmlight;
  return std::nullopt;
}

void load_sparse(DatasetState& state, SparseFormat format, OpenFile first,
                 const ReadOptions& options, const Expected& expected) {
  SparseLoader(state, format, std::move(first), options, expected).run();
}

}  // namespace tilemeans::io::detail
