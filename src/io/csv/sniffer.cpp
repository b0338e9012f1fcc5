#include "src/io/csv/sniffer.hpp"

#include <algorithm>

#include <tilemeans/error.hpp>

#include "src/io/csv/cells.hpp"
#include "src/io/csv/header.hpp"
#include "src/io/csv/survey.hpp"
#include "src/io/selection.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

constexpr std::size_t rows_sampled = 2000;

/// What the sample shows of one column.
struct Tally {
  std::int64_t numbers = 0;
  std::int64_t texts = 0;
  std::int64_t with_unit = 0;
  std::int64_t need_point = 0;  // Numbers only if the decimal mark is a point.
  std::int64_t need_comma = 0;
  std::string_view unit{};
  std::string_view first_text{};
  std::string_view grouped{};  // A cell such as 1,234.

  void add(std::string_view field) {
    const CellKind kind = kind_of(field);
    const std::string_view text = unquoted(field);
    if (kind == CellKind::text) {
      if (texts++ == 0) {
        first_text = text;
        unit = unit_of(text);
      }
      const std::string_view own = unit.empty() ? unit : unit_of(text);
      if (!own.empty() && (own == unit || is_common_unit(own))) ++with_unit;
    } else if (kind == CellKind::number) {
      ++numbers;
      if (!parse_cell(text, ',')) {
        ++need_point;
      } else if (!parse_cell(text, '.')) {
        ++need_comma;
      } else if (text.find(',') != std::string_view::npos) {
        grouped = text;
      }
    }
  }

  bool numeric() const { return numbers > 0 && numbers >= texts; }
};

void refuse_binary(std::string_view text, const std::string& name) {
  text = text.substr(0, 4096);
  const auto controls = std::ranges::count_if(text, [](char c) { return c >= 0 && c < '\t'; });
  if (controls > 1 && controls * 50 > std::ssize(text)) {
    throw BadInput(name +
                   " is neither text, Parquet nor .npy. A vector file needs its extension, " +
                   "such as .fvecs or .fbin, and UTF-16 text may need --encoding");
  }
}

/// Takes Excel's "sep=;" line off the sample, and its word for the delimiter.
void take_separator_hint(Sample& sample, CsvOptions& options) {
  RecordCursor cursor(sample.text, sample.whole, {}, sample.first_line);
  const std::optional<Record> record = cursor.next();
  if (!record) return;
  const std::string_view hint =
      record->text.starts_with('"') ? unquoted(record->text) : record->text;
  if (hint.size() != 5 || lower(hint.substr(0, 4)) != "sep=" || hint[4] == '"' || hint[4] == 0)
    return;
  if (!options.delimiter) options.delimiter = hint[4];
  sample.text.remove_prefix(cursor.offset());
  ++sample.first_line;
}

std::string column_name(std::string_view field, const CsvOptions& options) {
  std::string name = to_utf8(trim(unquoted(field)), options.encoding == Encoding::windows1252);
  if (field.starts_with('"')) {
    std::size_t size = 0;
    for (std::size_t at = 0; at < name.size(); ++at) {
      name[size++] = name[at];
      if (name[at] == '"' && name[at + 1] == '"') ++at;
    }
    name.resize(size);
  }
  return name;
}

Column describe(const Tally& tally, std::string name, bool is_index) {
  Column column{.name = std::move(name)};
  if (is_index) {
    column.kind = Column::Kind::index;
  } else if (tally.numbers + tally.texts == 0) {
    column.kind = Column::Kind::empty;
    column.description = "empty";
  } else if (!tally.numeric() && tally.with_unit * 10 >= tally.texts * 9) {
    column.kind = Column::Kind::suspect;
    column.description = "numbers with a unit or sign, such as " + quote(tally.first_text);
  } else if (!tally.numeric()) {
    column.kind = Column::Kind::other;
    column.description = "text";
    if (tally.numbers * 10 >= tally.texts) {
      column.description = "some numbers, but mostly text such as " + quote(tally.first_text);
    } else if (tally.first_text.starts_with('[') && tally.first_text.ends_with(']')) {
      column.description = "lists written as text, which only Parquet can give as features";
    }
  }
  return column;
}

void settle_decimal(CsvTable& table, const std::vector<Tally>& tallies, const CsvOptions& options,
                    const std::string& name) {
  std::int64_t points = 0;
  std::int64_t commas = 0;
  std::string_view grouped;
  for (const Tally& tally : tallies) {
    if (!tally.numeric()) continue;
    points += tally.need_point;
    commas += tally.need_comma;
    if (!tally.grouped.empty()) grouped = tally.grouped;
  }
  table.decimal = options.decimal.value_or(commas > points ? ',' : '.');
  if (options.decimal || points + commas > 0) return;
  // Semicolons come from countries of either habit; commas hardly from those of decimal commas.
  if (table.dialect.delimiter != ',' || grouped.empty()) {
    table.doubtful_marks = table.dialect.delimiter == ';' ? ".," : ",";
  } else {
    table.schema.warnings.push_back(name + ": the comma in " + quote(grouped) +
                                    " was read as a thousands separator; if it is a decimal mark, "
                                    "pass --decimal ,");
  }
}

std::string format_of(const CsvTable& table, std::int64_t title_rows) {
  std::string format = "CSV";
  const char delimiter = table.dialect.delimiter;
  if (table.dialect.gap > 0) {
    format += ", spaces";
  } else if (delimiter == '\t') {
    format += ", tabs";
  } else if (delimiter == ';') {
    format += ", semicolons";
  } else if (delimiter != ',' && delimiter != Dialect::none) {
    format += ", separated by " + quote({&delimiter, 1});
  }
  if (table.decimal == ',') format += ", decimal commas";
  if (!table.schema.named) format += ", no header";
  if (title_rows > 0) format += ", " + counted(title_rows, "title row") + " skipped";
  return format;
}

void describe_columns(CsvTable& table, const std::vector<Tally>& tallies, const TableTop& top,
                      const CsvOptions& options, const std::string& name) {
  for (std::size_t c = 0; c < tallies.size(); ++c) {
    const Tally& tally = tallies[c];
    std::string title = table.schema.named ? column_name(top.names[c], options) : "";
    const bool is_index = table.schema.named && tallies.size() > 1 &&
                          ((c == 0 && title.empty()) || title == "Unnamed: 0");
    table.schema.columns.push_back(describe(tally, std::move(title), is_index));
  }
  settle_names(table.schema, name);
}

}  // namespace

bool CsvTable::is_comment(std::string_view record, std::vector<std::string_view>& fields) const {
  if (!has_comment_mark(record)) return false;
  split_fields(record, dialect, fields);
  if (record.starts_with("# ") || fields.size() != schema.columns.size()) return true;
  constexpr std::string_view errors[] = {"#n/a",  "#div/0!", "#value!", "#ref!",
                                         "#num!", "#name?",  "#null!"};
  if (is_one_of(fields[0], errors) || fields[0].starts_with("####")) {
    return fields.size() == 1 && fields[0].starts_with("####");
  }
  // Where the first column holds text, such as colours, only the other cells can tell.
  return schema.columns[0].kind == Column::Kind::numbers ||
         std::ranges::all_of(fields, [](auto field) { return kind_of(field) == CellKind::text; });
}

CsvTable sniff(Sample sample, const CsvOptions& given, const std::string& name) {
  const char* const start = sample.text.data();
  refuse_binary(sample.text, name);
  CsvOptions options = given;
  take_separator_hint(sample, options);

  CsvTable table{.schema = {.typed = false}, .dialect = sniff_dialect(sample, options, name)};
  const Survey survey(sample, table.dialect, rows_sampled);
  for (const SurveyedRow& row : survey.rows) {
    if (row.record.unclosed)
      throw BadInput(line_place(name, row.record.line) + ": a quote is never closed");
    if (row.width > max_csv_columns) {
      throw BadInput(line_place(name, row.record.line) + " has more than " +
                     counted(max_csv_columns, "column") +
                     "; save data this wide as .npy or Parquet");
    }
  }
  TableTop top;
  if (!survey.rows.empty()) top = find_top(sample, survey, table.dialect, options, name);
  table.schema.has_rows = top.first_row < survey.rows.size();
  if (!table.schema.has_rows && !sample.whole) {
    throw BadInput(name + " has no row of data in its first " +
                   counted(std::ssize(sample.text), "byte") +
                   ": a quote is never closed, a line is longer than " +
                   counted(max_line_bytes, "byte") + ", or --skip-lines is needed");
  }
  if (!table.schema.has_rows) return table;

  const Record& first = survey.rows[top.first_row].record;
  table.data_offset = first.text.data() - start;
  table.data_line = first.line;
  const char padding[] = {table.dialect.delimiter, ' ', '\0'};
  std::int64_t paddings = 0;
  for (std::size_t at = 0; (at = first.text.find(padding, at) + 1) != 0;) ++paddings;
  table.padded = paddings > 0 && paddings >= survey.width - 1 &&
                 paddings == std::ranges::count(first.text, table.dialect.delimiter);

  std::vector<Tally> tallies(survey.width);
  std::vector<std::string_view> fields;
  for (std::size_t r = top.first_row; r < survey.rows.size(); ++r) {
    const std::string_view text = survey.rows[r].record.text;
    if (survey.rows[r].width != survey.width) continue;
    table.total_is_a_value |= r + 1 < survey.rows.size() && starts_with_total(text, table.dialect);
    split_fields(text, table.dialect, fields);
    for (std::size_t c = 0; c < fields.size(); ++c) tallies[c].add(fields[c]);
  }
  table.schema.named = !top.names.empty();
  table.schema.warnings = top.warnings;
  describe_columns(table, tallies, top, options, name);
  settle_decimal(table, tallies, options, name);
  table.schema.format = format_of(table, top.title_rows);
  return table;
}

}  // namespace tilemeans::io::detail
