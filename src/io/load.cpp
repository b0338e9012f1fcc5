#include <algorithm>
#include <map>
#include <optional>

#include <tilemeans/error.hpp>

#include "src/data/rows.hpp"
#include "src/io/csv/table.hpp"
#include "src/io/dataset_state.hpp"
#include "src/io/inputs.hpp"
#include "src/io/reader.hpp"
#include "src/io/sparse/load.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

namespace fs = std::filesystem;

/// Surveys every file, so that mismatches show at once and sizes are known, and then reads them.
class Loader {
 public:
  Loader(DatasetState& state, const ReadOptions& options)
      : state_(state), options_(options), context_(options, state.stores) {}

  void run(OpenFile first, const Expected& expected, Part part) {
    const std::span files(state_.summary.files);
    survey(files[0], std::move(first), expected);
    for (const fs::path& file : files.subspan(1))
      survey(file, open_file(file, options_.stop), expected);
    if (!selection_) {
      throw BadInput(display_name(state_.summary.files[0]) + " has no rows of data" +
                     (state_.summary.files.size() > 1 ? ", nor has any other input" : ""));
    }
    first_name_ = display_name(inputs_[0].file);
    if (part.count > 1) keep_only(part);
    narrow_ &= !options_.model || options_.model->data_type() == DataType::float32;
    state_.shard_type =
        options_.data_type.value_or(narrow_ ? DataType::float32 : DataType::float64);
    state_.stores.type = tilemeans::detail::compute_type(state_.shard_type);
    // Schemas, names and paths; and the buffers that close the gaps of dropped rows.
    context_.charge(320 * widest_ + 512 * std::ssize(inputs_) + 96 * kib +
                    state_.stores.row_bytes());
    state_.summary.minimum_bytes = context_.charged();
    std::size_t next = 0;
    try {
      choose_storage();
      for (; next < inputs_.size(); ++next) read(inputs_[next], *selection_);
    } catch (const BudgetTooSmall&) {
      refuse(next, *selection_);
    }
    context_.collector().finish(context_.memory());
    state_.summary.minimum_bytes = context_.least_budget(state_.summary.minimum_bytes);
    state_.summary.dropped_rows = state_.stores.dropped_rows();
    state_.summary.peak_bytes = context_.memory().counter().peak();
    if (state_.stores.rows == 0 && part.count == 1) {
      throw BadInput(
          "every row of " + first_name_ +
          " has a missing or unusable value; leave the sparse columns out with --exclude");
    }
  }

 private:
  struct Source {
    fs::path file;
    FileStamp stamp;
    double bytes;
    std::unique_ptr<Reader> reader;  // Closed between survey and reading, if there are several.
    std::optional<RowRange> rows;    // Those to read, if the file tells how many it has.
    double from = 0;                 // The same, as fractions of the file.
    double to = 1;
  };

  void survey(const fs::path& file, OpenFile opened, const Expected& expected) {
    check_stop(options_.stop);
    const FileStamp stamp = opened.stamp;
    std::unique_ptr<Reader> reader = open_reader(file, std::move(opened), marks_, context_);
    if (!reader->schema().has_rows) return;
    Schema copy;
    const Schema& schema = completed(*reader, copy);
    const std::string name = display_name(file);
    const bool first = !selection_;
    if (first) {
      selection_.emplace(schema, name, options_, expected, state_.summary);
      state_.summary.format = schema.format;
      state_.summary.named = schema.named;
      state_.stores.columns = selection_->features();
      state_.stores.weighted = !options_.weights.empty();
      state_.stores.kept_columns = std::ssize(options_.keep);
    }
    const Binding binding = selection_->bind(schema, name);
    for (const Piece& piece : binding.features)
      narrow_ &= schema.columns[piece.column].fits_float32;
    for (std::size_t k = 0; k < binding.kept.size(); ++k) {
      const Column& column = schema.columns[binding.kept[k]];
      if (first) state_.kept.push_back(column.kept_field());
      widen(state_.kept[k], column.kept_field());
    }
    widest_ = std::max({widest_, std::ssize(schema.columns), state_.stores.features()});
    std::optional<RowRange> rows;
    if (schema.rows) rows = {0, *schema.rows};
    in_place_ &= reader->layout() != nullptr;
    if (keeps_own_type()) require_own_type(reader->layout(), name);

    std::error_code not_regular;
    const auto bytes = static_cast<double>(fs::file_size(file, not_regular));
    const bool pipe = file == "-" || not_regular;
    sized_ &= !pipe;
    total_bytes_ += bytes;
    if (!pipe && state_.summary.files.size() > 1) reader.reset();
    inputs_.push_back({file, stamp, bytes, std::move(reader), rows});
  }

  /// Such rows are checked as float32, and then read from their files as they are.
  bool keeps_own_type() const {
    return tilemeans::detail::is_narrow(options_.data_type.value_or(DataType::float32));
  }

  void require_own_type(const ArrayLayout* layout, const std::string& name) const {
    const DataType type = options_.data_type.value_or(DataType::float32);
    if (layout != nullptr && layout->type == scalar_of(type)) return;
    const std::string word(to_string(type));
    throw BadInput("--dtype " + word + " reads rows where they lie, but " + name +
                   " is not an uncompressed, row-major array file of " + word +
                   "; leave --dtype out");
  }

  /// A typed column with no values takes its shape from the first file that has some.
  const Schema& completed(const Reader& reader, Schema& copy) {
    const Schema& schema = reader.schema();
    const auto is_empty = [](const Column& column) { return column.kind == Column::Kind::empty; };
    if (!schema.typed || std::ranges::none_of(schema.columns, is_empty)) return schema;
    copy = schema;
    for (Column& column : copy.columns) {
      const Column* shape = is_empty(column) ? find_shape(column.name) : nullptr;
      if (shape == nullptr) continue;
      Column own = std::exchange(column, *shape);
      column.kept_as = own.kept_as;
      column.native = std::move(own.native);
    }
    return copy;
  }

  const Column* find_shape(const std::string& name) {
    const std::vector<fs::path>& files = state_.summary.files;
    for (; !shapes_.contains(name) && files.size() > 1 && searched_ < files.size(); ++searched_) {
      const fs::path& file = files[searched_];
      if (std::error_code pipe; file == "-" || !is_regular_file(file, pipe)) continue;
      const auto reader = open_reader(file, open_file(file, options_.stop), marks_, context_);
      if (!reader->schema().has_rows || !reader->schema().named) continue;
      for (const Column& column : reader->schema().columns) {
        if (column.kind != Column::Kind::empty) shapes_.try_emplace(column.name, column);
      }
    }
    const auto found = shapes_.find(name);
    return found == shapes_.end() ? nullptr : &found->second;
  }

  Binding bind(const Reader& reader, const fs::path& file, const Selection& selection) {
    Schema copy;
    Binding binding = selection.bind(completed(reader, copy), display_name(file));
    binding.kept_fields = state_.kept;
    return binding;
  }

  /// Lays the files end to end and cuts them by bytes.
  void keep_only(Part part) {
    const double begin = total_bytes_ * (static_cast<double>(part.index) / part.count);
    const double end = total_bytes_ * (static_cast<double>(part.index + 1) / part.count);
    std::vector<Source> own;
    double start = 0;
    total_bytes_ = 0;
    for (Source& source : inputs_) {
      const double from = std::clamp((begin - start) / source.bytes, 0.0, 1.0);
      const double to = std::clamp((end - start) / source.bytes, 0.0, 1.0);
      start += source.bytes;
      if (from == to || !narrow(source, from, to)) continue;
      total_bytes_ += source.bytes;
      own.push_back(std::move(source));
    }
    inputs_ = std::move(own);
  }

  /// Returns whether any row is left. A file that cannot be cut goes with its middle.
  bool narrow(Source& source, double from, double to) {
    if (from == 0 && to == 1) return true;
    const std::optional<RowRange> rows = reopen(source).narrow(from, to);
    if (state_.summary.files.size() > 1) source.reader.reset();
    if (!rows) return from <= 0.5 && 0.5 < to;
    source.rows = rows;
    source.from = from;
    source.to = to;
    source.bytes *= to - from;
    return rows->count > 0;
  }

  void choose_storage() {
    context_.claim(0);
    std::int64_t rows = 0;
    bool counted = true;
    for (const Source& source : inputs_) {
      counted &= source.rows && !__builtin_add_overflow(rows, source.rows->count, &rows);
    }
    const bool fits = rows <= context_.budget() / 2 / state_.stores.bytes_per_row();
    in_place_ &= (!fits || keeps_own_type()) && options_.missing == Missing::error;
    if (in_place_) {
      context_.collector().discard_values();
      context_.collector().limit_memory(0);
    }
    if (counted) context_.collector().expect(rows);
  }

  Reader& reopen(Source& source) {
    if (!source.reader) {
      source.reader = open_reader(source.file, open_file(source.file, options_.stop, source.stamp),
                                  marks_, context_);
      if (source.from > 0 || source.to < 1) source.reader->narrow(source.from, source.to);
    }
    return *source.reader;
  }

  void read(Source& source, const Selection& selection) {
    Reader& reader = reopen(source);
    const std::string name = display_name(source.file);
    const Binding binding = bind(reader, source.file, selection);
    const RowRange rows = source.rows.value_or(RowRange{});
    if (in_place_ && reader.layout() != nullptr) {
      state_.shards.push_back({fs::absolute(source.file),
                               source.stamp,
                               context_.collector().rows(),
                               rows,
                               {*reader.layout(), binding.features, state_.shard_type, name}});
    }
    context_.begin_file(done_bytes_ / total_bytes_, sized_ ? source.bytes / total_bytes_ : -1,
                        rows.first);
    reader.read(binding);
    // Of JSON, only the first lines were surveyed.
    for (std::size_t k = 0; !reader.schema().typed && k < binding.kept.size(); ++k) {
      widen(state_.kept[k], reader.schema().columns[binding.kept[k]].kept_field());
    }
    note_minimum(reader, binding);
    done_bytes_ += source.bytes;
    constexpr std::size_t most_warnings = 10;  // Shards tend to repeat themselves.
    for (const std::string& warning : reader.schema().warnings) {
      if (state_.summary.warnings.size() < most_warnings)
        state_.summary.warnings.push_back(warning);
    }
    source.reader.reset();
  }

  void note_minimum(Reader& reader, const Binding& binding) {
    std::int64_t& minimum = state_.summary.minimum_bytes;
    minimum = std::max(minimum, context_.charged() + reader.minimum_bytes(binding));
  }

  [[noreturn]] void refuse(std::size_t next, const Selection& selection) {
    for (; next < inputs_.size(); ++next) {
      Reader& reader = reopen(inputs_[next]);
      const Binding binding = bind(reader, inputs_[next].file, selection);
      note_minimum(reader, binding);
      inputs_[next].reader.reset();
    }
    const std::int64_t minimum = state_.summary.minimum_bytes;
    throw OutOfMemory(ErrorKind::host_out_of_memory,
                      "reading " + first_name_ + " needs a host budget of " +
                          counted(minimum, "byte") + ", but it is " +
                          std::to_string(context_.budget()) + "; raise --host-memory",
                      minimum);
  }

  DatasetState& state_;
  const ReadOptions& options_;
  ReadContext context_;
  DecimalMarks marks_;
  std::optional<Selection> selection_;
  std::vector<Source> inputs_;
  std::map<std::string, Column> shapes_;  // Of the columns in the files searched so far.
  std::size_t searched_ = 0;
  std::string first_name_;
  std::int64_t widest_ = 0;
  double total_bytes_ = 0;
  double done_bytes_ = 0;
  // Each holds of all the files so far.
  bool narrow_ = true;
  bool sized_ = true;
  bool in_place_ = true;
};

}  // namespace

void load(DatasetState& state, const std::vector<fs::path>& inputs, const ReadOptions& options,
          const Expected& expected) {
  state.summary.files = expand_inputs(inputs);
  check_stop(options.stop);
  const fs::path& file = state.summary.files[0];
  OpenFile first = open_file(file, options.stop);
  if (const std::optional<SparseFormat> format = sparse_format_of(file, first, options.csv))
    return load_sparse(state, *format, std::move(first), options, expected);
  if (options.first_index) {
    throw InvalidArgument("--first-index is for svmlight files, and " + display_name(file) +
                          " does not look like one; if it is, name it .svm");
  }
  Loader(state, options).run(std::move(first), expected, options.part);
}

}  // namespace tilemeans::io::detail
