#include "src/io/reader.hpp"

#include <arrow/buffer.h>
#include <arrow/csv/parser.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "src/io/arrow_support.hpp"
#include "src/io/csv/cells.hpp"
#include "src/io/csv/chunker.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

/// Turns one chunk after another into a batch.
class ChunkParser {
 public:
  ChunkParser(const Chunker& chunker, const Binding& binding, const std::string& name,
              ReadContext& context, CountingPool& pool)
      : table_(chunker.table()),
        binding_(binding),
        name_(name),
        context_(context),
        pool_(pool),
        chunk_{.text = {context.memory(), Chunker::chunk_bytes(chunker.line_room())},
               .lines = {context.memory(), chunker.chunk_rows()}},
        batch_(context.stores(), context.memory(), chunker.chunk_rows()),
        kept_(context.collector()) {}

  /// The chunk, Arrow's copy of it and its places of fields, the batch, and kept text in UTF-8.
  static std::int64_t bytes_for(const Chunker& chunker, std::int64_t line_room,
                                const RowStores& stores) {
    const std::int64_t columns = std::ssize(chunker.table().schema.columns);
    return 2 * Chunker::chunk_bytes(line_room) +
           (chunker.chunk_rows() + 1) * (8 + 12 * columns + stores.bytes_per_row()) +
           (stores.kept_columns > 0 ? KeptText::held_bytes + 3 * line_room : 0);
  }

  Chunk& chunk() { return chunk_; }

  void deliver() {
    arrow::csv::ParseOptions options;
    options.delimiter = table_.dialect.delimiter;
    options.newlines_in_values = true;
    arrow::csv::BlockParser parser(&pool_, options, static_cast<int>(table_.schema.columns.size()),
                                   -1, static_cast<int>(chunk_.rows));
    const std::string_view text(chunk_.text.data(), chunk_.size);
    std::uint32_t parsed = 0;
    const arrow::Status status = parser.ParseFinal(text, &parsed);
    if (status.IsOutOfMemory()) throw std::bad_alloc();
    if (!status.ok() || parser.num_rows() != chunk_.rows) refuse_ragged(text);

    batch_.first_row = chunk_.first_row;
    batch_.rows = chunk_.rows;
    const RowStores& stores = context_.stores();
    for (const Piece& piece : binding_.features) {
      char* first = batch_.values.data() + piece.feature * stores.value_bytes();
      if (stores.type == DataType::float64) {
        read_numbers(parser, piece.column, reinterpret_cast<double*>(first), stores.features());
      } else {
        read_numbers(parser, piece.column, reinterpret_cast<float*>(first), stores.features());
      }
    }
    if (binding_.weights) read_numbers(parser, *binding_.weights, batch_.weights.data(), 1);
    for (const std::int64_t column : binding_.watched) watch(parser, column);
    if (!complaint_.empty()) throw BadInput(complaint_);
    keep(parser);
    context_.collector().put(batch_, [this](std::int64_t row) { return place(row); });
  }

 private:
  template <class Visit>
  static void for_each_cell(const arrow::csv::BlockParser& parser, std::int64_t column,
                            Visit visit) {
    std::int64_t row = 0;
    ARROW_UNUSED(parser.VisitColumn(
        static_cast<int>(column), [&](const std::uint8_t* data, std::uint32_t size, bool) {
          visit(row++, std::string_view(reinterpret_cast<const char*>(data), size));
          return arrow::Status::OK();
        }));
  }

  template <class T>
  [[gnu::flatten]] void read_numbers(const arrow::csv::BlockParser& parser, std::int64_t column,
                                     T* out, std::int64_t stride) {
    const char decimal = table_.decimal;
    const bool mark_in_doubt = table_.doubtful_marks.find(decimal) != std::string_view::npos;
    for_each_cell(parser, column, [=, this](std::int64_t row, std::string_view text) {
      double value = 0;
      const bool may_be_grouped = mark_in_doubt && text.size() > 4 && text.rbegin()[3] == decimal;
      if (may_be_grouped || !parse_plain(text, decimal, value))
        value = read_unusual(text, row, column);
      out[row * stride] = static_cast<T>(value);
    });
  }

  [[gnu::noinline]] double read_unusual(std::string_view text, std::int64_t row,
                                        std::int64_t column) {
    const std::optional<double> value = parse_cell(text, table_.decimal);
    const bool in_doubt =
        text.find_first_of(table_.doubtful_marks) != std::string_view::npos && is_ambiguous(text);
    if (value && !in_doubt) return *value;
    if (row < complaint_row_) complain(row, column, quote(text) + explain(text, row));
    return 0;
  }

  std::string explain(std::string_view text, std::int64_t row) const {
    if (is_ambiguous(text)) {
      return " has either a decimal mark or a thousands separator; pass --decimal . or --decimal ,";
    }
    const char other = table_.decimal == '.' ? ',' : '.';
    if (parse_cell(text, other)) {
      return std::string(" is not a number with the decimal mark '") + table_.decimal +
             "'; correct it, or pass --decimal " + other;
    }
    const bool near_top = chunk_.first_row + row < 20;
    return std::string(" is not a number; correct it, or leave the column out with --exclude") +
           (near_top ? " (or pass --skip-lines, if the table starts lower down)" : "");
  }

  void watch(const arrow::csv::BlockParser& parser, std::int64_t column) {
    for_each_cell(parser, column, [&](std::int64_t row, std::string_view text) {
      const std::optional<double> value = parse_cell(text, table_.decimal);
      if (!value || std::isnan(*value) || row >= complaint_row_) return;
      complain(row, column,
               quote(text) + " is a number, but the column's first rows are empty; leave it out " +
                   "with --exclude, or name it in --columns and pass --missing drop");
    });
  }

  void keep(const arrow::csv::BlockParser& parser) {
    const bool windows1252 = context_.options().csv.encoding == Encoding::windows1252;
    const std::int64_t count = std::ssize(binding_.kept);
    for (std::int64_t k = 0; k < count; ++k) {
      for_each_cell(parser, binding_.kept[k], [&](std::int64_t row, std::string_view text) {
        kept_.add(batch_.kept[row * count + k], to_utf8(text, windows1252));
      });
    }
    kept_.flush();
  }

  /// Columns are read one by one, so the complaint about the earliest row is kept until the end.
  void complain(std::int64_t row, std::int64_t column, const std::string& problem) {
    complaint_row_ = row;
    complaint_ =
        place(row) + ", column " + quote(table_.schema.columns[column].name) + ": " + problem;
  }

  [[noreturn]] void refuse_ragged(std::string_view text) const {
    const Dialect dialect{table_.dialect.delimiter};
    RecordCursor cursor(text, true, dialect, 0);
    std::vector<std::string_view> fields;
    for (std::int64_t row = 0; row < chunk_.rows; ++row) {
      split_fields(cursor.next().value_or(Record{}).text, dialect, fields);
      if (fields.size() == table_.schema.columns.size()) continue;
      throw BadInput(place(row) + " has " + counted(std::ssize(fields), "field") +
                     ", but the table has " + std::to_string(table_.schema.columns.size()) +
                     " (read as " + table_.schema.format +
                     "); correct the row, put quotes around text that holds the delimiter, or pass "
                     "--delimiter");
    }
    throw BadInput(place(0) + ": the quotes in this or a following line do not pair up");
  }

  std::string place(std::int64_t row) const { return line_place(name_, chunk_.lines[row]); }

  const CsvTable& table_;
  const Binding& binding_;
  const std::string& name_;
  ReadContext& context_;
  CountingPool& pool_;
  Chunk chunk_;
  Batch batch_;
  KeptText kept_;
  std::string complaint_;
  std::int64_t complaint_row_ = INT64_MAX;
};

class CsvReader final : public Reader {
 public:
  CsvReader(std::unique_ptr<ByteStream> stream, const std::string& name, ReadContext& context)
      : name_(name), context_(context), chunker_(std::move(stream), name, context) {}

  const Schema& schema() const override { return chunker_.table().schema; }

  std::int64_t minimum_bytes(const Binding& /*binding*/) override {
    chunker_.skip_rest();
    const std::int64_t room = chunker_.line_room();
    return chunker_.bytes_for(room) + ChunkParser::bytes_for(chunker_, room, context_.stores());
  }

  void read(const Binding& binding) override {
    // Each line that needs more room ends a round, and the next may afford fewer threads.
    for (std::int64_t room = chunker_.line_room(); !chunker_.ended(); room *= 2) {
      const std::int64_t shared = chunker_.bytes_for(room);
      const std::int64_t each = ChunkParser::bytes_for(chunker_, room, context_.stores());
      const std::int64_t useful = chunker_.fraction() == 1 ? 1 : context_.pool().threads();
      const auto workers = std::clamp<std::int64_t>((context_.share() - shared) / each, 1, useful);
      context_.claim(shared + workers * each);
      if (room > chunker_.line_room()) chunker_.widen();
      const Charge unseen(context_.memory(), shared - room - room / 2);
      read_round(binding, static_cast<int>(workers));
    }
  }

 private:
  void read_round(const Binding& binding, int workers) {
    CountingPool pool(context_.memory().counter());
    std::mutex turn;
    std::exception_ptr failure;
    std::int64_t failed_row = 0;
    context_.pool().run(workers, workers, [&](std::int64_t, int) {
      std::int64_t first_row = 0;
      std::unique_lock lock(turn, std::defer_lock);
      try {
        ChunkParser parser(chunker_, binding, name_, context_, pool);
        while (true) {
          lock.lock();
          first_row = INT64_MAX;  // What fails here comes after every chunk handed out.
          if (failure || !chunker_.next(parser.chunk())) return;
          first_row = parser.chunk().first_row;
          const double fraction = chunker_.fraction();
          lock.unlock();
          parser.deliver();
          context_.tick(fraction);
        }
      } catch (...) {
        if (!lock.owns_lock()) lock.lock();
        if (!failure || first_row < failed_row) {
          failure = std::current_exception();
          failed_row = first_row;
        }
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

  std::string name_;
  ReadContext& context_;
  Chunker chunker_;
};

}  // namespace

std::unique_ptr<Reader> open_csv(std::unique_ptr<ByteStream> stream, const std::string& name,
                                 ReadContext& context) {
  return std::make_unique<CsvReader>(std::move(stream), name, context);
}

}  // namespace tilemeans::io::detail
