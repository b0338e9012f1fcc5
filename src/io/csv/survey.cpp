#include "src/io/csv/survey.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "src/io/csv/cells.hpp"

namespace tilemeans::io::detail {
namespace {

constexpr std::size_t rows_that_vote = 100;

/// 0 if the dialect finds no table of several columns with numbers in it.
double score(const Sample& sample, Dialect dialect) {
  const Survey survey(sample, dialect, rows_that_vote);
  if (survey.width < 2) return 0;
  double bytes = 0;
  std::size_t agreeing = 0;
  std::int64_t texts = 0;
  bool header = false;
  for (const SurveyedRow& row : survey.rows) {
    if (row.width != survey.width) continue;
    header |= bytes == 0 && row.texts > 1 && row.numbers == 0;
    bytes += static_cast<double>(row.number_bytes);
    texts += row.texts;
    ++agreeing;
  }
  // A table of text alone is still worth describing in the error that follows.
  if (bytes == 0) return dialect.gap == 0 && agreeing * 2 > survey.rows.size() ? 0.1 : 0;
  // Spaces also occur inside text, dates and numbers, so they have more to prove.
  if (dialect.gap > 0 && agreeing == 1 && texts > 0) return 0;
  return bytes * (header ? 4 : 1) * (dialect.gap > 0 ? 0.75 : 1);
}

}  // namespace

CellKind kind_of(std::string_view field) {
  const std::string_view text = unquoted(field);
  auto value = parse_cell(text, '.');
  if (!value) value = parse_cell(text, ',');
  if (!value) return CellKind::text;
  return std::isnan(*value) ? CellKind::missing : CellKind::number;
}

Survey::Survey(const Sample& sample, Dialect dialect, std::size_t most_rows) {
  RecordCursor cursor(sample.text, sample.whole, dialect, sample.first_line);
  std::vector<std::string_view> fields;
  while (rows.size() < most_rows) {
    const std::optional<Record> record = cursor.next();
    if (!record) break;
    if (is_blank_record(record->text, dialect) || record->text.starts_with("# ")) continue;
    split_fields(record->text, dialect, fields);
    SurveyedRow row{.record = *record, .width = std::ssize(fields)};
    for (const std::string_view field : fields) {
      const CellKind kind = kind_of(field);
      if (kind == CellKind::text) ++row.texts;
      if (kind != CellKind::number) continue;
      ++row.numbers;
      row.number_bytes += std::ssize(field);
    }
    if (!has_comment_mark(record->text) || row.width > 1) rows.push_back(row);
  }

  // Rows with numbers outvote all others. Their votes are close only in a tiny, ragged file.
  std::map<std::int64_t, double> votes;
  for (const SurveyedRow& row : rows) {
    votes[row.width] += row.numbers > 0 && !has_comment_mark(row.record.text) ? 1 : 1e-4;
  }
  for (const SurveyedRow& row : rows) {
    if (width == 0 || votes[row.width] > votes[width]) width = row.width;
  }
}

Dialect sniff_dialect(const Sample& sample, const CsvOptions& options) {
  constexpr Dialect spaces{'\t', 1};
  constexpr Dialect wide_spaces{'\t', 2};  // For aligned text that has single spaces inside.
  if (options.delimiter == ' ') {
    return score(sample, wide_spaces) > score(sample, spaces) ? wide_spaces : spaces;
  }
  if (options.delimiter) return {*options.delimiter};

  Dialect best{Dialect::none};
  double best_score = 0;
  if (options.decimal == ',') {  // Then 1,5 is one number sooner than two.
    for (const SurveyedRow& row : Survey(sample, best, rows_that_vote).rows) {
      best_score += static_cast<double>(row.number_bytes);
    }
  }
  for (const Dialect dialect :
       {Dialect{'\t'}, Dialect{';'}, Dialect{'|'}, Dialect{','}, spaces, wide_spaces}) {
    const char needed = dialect.gap > 0 ? ' ' : dialect.delimiter;
    const bool aligned_by_tabs =
        dialect.gap > 0 && sample.text.find("\t\t") != std::string_view::npos;
    if (sample.text.find(needed) == std::string_view::npos && !aligned_by_tabs) continue;
    if (const double points = score(sample, dialect); points > best_score) {
      best = dialect;
      best_score = points;
    }
  }
  return best;
}

}  // namespace tilemeans::io::detail
