#include "src/io/sparse/svmlight.hpp"

#include <algorithm>
#include <charconv>
#include <utility>
#include <vector>

#include <tilemeans/error.hpp>

#include "src/io/csv/cells.hpp"
#include "src/io/csv/records.hpp"

namespace tilemeans::io::detail {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::int64_t buffer_bytes = 64 * kib;

bool parse_signed(std::string_view text, double& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return parse_plain(text, '.', value);
}

/// One number, or several with commas between them.
bool is_label(std::string_view text) {
  for (double value = 0;;) {
    const std::size_t comma = text.find(',');
    if (!parse_signed(text.substr(0, comma), value)) return false;
    if (comma == npos) return true;
    text.remove_prefix(comma + 1);
  }
}

/// Takes a word at a time, so that a line may have any length.
class Parser {
 public:
  Parser(const std::string& name, SparseCollector& rows) : name_(name), rows_(rows) {
    rows.begin_file([this] { return place(); });
  }

  /// Returns how much it took, which is all but a word that may go on.
  std::int64_t take(std::string_view text, bool is_last) {
    static constexpr IsAnyOf ends_line("\r\n");
    static constexpr IsAnyOf ends_word(" \t\r\n#");
    const char* const end = text.data() + text.size();
    for (const char* at = text.data(); at != end;) {
      const bool follows_return = std::exchange(follows_return_, *at == '\r');
      if (ends_line(*at)) {
        if (*at++ == '\r' || !follows_return) end_line();
      } else if (in_comment_ || ends_word(*at)) {
        in_comment_ |= *at++ == '#';
      } else {
        const char* const stop = std::find_if(at, end, std::cref(ends_word));
        if (stop == end && !is_last) return at - text.data();
        take_word({at, stop});
        at = stop;
      }
    }
    if (is_last) end_line();
    return std::ssize(text);
  }

  [[noreturn]] void refuse(std::string_view word, const std::string& problem) const {
    throw BadInput(place() + ": " + quote(word) + " " + problem);
  }

 private:
  std::string place() const { return name_ + ", line " + std::to_string(line_); }

  void take_word(std::string_view word) {
    const bool is_first = !std::exchange(has_row_, true);
    const std::size_t colon = word.find(':');
    if (colon == npos) {
      if (!is_first || !is_label(word))
        refuse(word, "has no place in svmlight, whose lines are LABEL INDEX:VALUE INDEX:VALUE ...");
      label_ = word;
      return;
    }
    const std::string_view digits = word.substr(0, colon);
    if (digits == "qid") return;
    std::int64_t index = -1;
    if (std::from_chars(digits.begin(), digits.end(), index).ptr != digits.end() || index < 0)
      refuse(word, "does not start with an index, which is a whole number of 0 or more");
    double value = 0;
    if (!parse_signed(word.substr(colon + 1), value))
      refuse(word, "does not end in a number with a decimal point, in the range of float64");
    rows_.add(index, value);
  }

  void end_line() {
    if (std::exchange(has_row_, false)) rows_.end_row(label_);
    label_.clear();
    in_comment_ = false;
    ++line_;
  }

  const std::string& name_;
  SparseCollector& rows_;
  std::int64_t line_ = 1;
  std::string label_;
  bool has_row_ = false;
  bool in_comment_ = false;
  bool follows_return_ = false;
};

}  // namespace

bool is_svmlight_extension(std::string_view extension) {
  return extension == ".svm" || extension == ".libsvm" || extension == ".svmlight";
}

bool is_svmlight_line(std::string_view line) {
  std::vector<std::string_view> fields;
  split_fields(line.substr(0, line.find('#')), {.gap = 1, .quoted = false}, fields);
  std::erase_if(fields, [](std::string_view field) { return field.starts_with("qid:"); });
  if (fields.size() < 2) return false;
  std::int64_t last = -1;
  bool all_clock_times = true;
  for (std::size_t f = fields[0].find(':') == npos ? 1 : 0; f < fields.size(); ++f) {
    const std::string_view index = fields[f].substr(0, fields[f].find(':'));
    const std::string_view value = fields[f].substr(std::min(index.size() + 1, fields[f].size()));
    std::int64_t number = 0;
    std::from_chars(index.data(), index.data() + index.size(), number);
    if (double x = 0; !all_digits(index) || number <= last || !parse_signed(value, x)) return false;
    all_clock_times &= number < 24 && value.size() == 2 && all_digits(value);
    last = number;
  }
  return !all_clock_times;
}

bool starts_as_svmlight(std::string_view start) {
  if (start.starts_with(byte_order_mark)) start.remove_prefix(byte_order_mark.size());
  while (!start.empty()) {
    const std::size_t end = std::min(start.find_first_of("\r\n"), start.size());
    const std::string_view whole = start.substr(0, end);
    const std::string_view line = trim(whole.substr(0, whole.find('#')));
    if (!line.empty() && !is_label(line)) {
      if (line.find(':') == npos) return false;
      return is_svmlight_line(line) ||
             (end == start.size() && is_svmlight_line(line.substr(0, line.find_last_of(" \t"))));
    }
    start.remove_prefix(std::min(end + 1, start.size()));
  }
  return false;
}

void read_svmlight(ByteStream& stream, const std::string& name, SparseCollector& rows) {
  const std::string_view start = stream.peek(3);
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))
    throw BadInput(name + " is UTF-16, but svmlight is ASCII; convert it: iconv -f UTF-16 FILE");
  std::string buffer(buffer_bytes, '\0');
  if (start == byte_order_mark) stream.read(buffer.data(), std::ssize(byte_order_mark));

  Parser parser(name, rows);
  for (std::int64_t left = 0;;) {
    const std::int64_t size = left + stream.read(&buffer[left], buffer_bytes - left);
    const std::int64_t taken = parser.take({buffer.data(), &buffer[size]}, size < buffer_bytes);
    if (size < buffer_bytes) return;
    if (taken == 0) parser.refuse(buffer, "is too long for a label or INDEX:VALUE");
    left = std::copy(buffer.begin() + taken, buffer.end(), buffer.begin()) - buffer.begin();
    rows.tick(stream.fraction());
  }
}

}  // namespace tilemeans::io::detail
