#include <algorithm>
#include <cmath>

#include "src/io/dataset_state.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

bool is_named_like_an_id(const std::string& name) {
  constexpr std::string_view whole[] = {"index", "row", "rowid", "#", "no", "no.", "nr", "key"};
  constexpr std::string_view last_word[] = {"id", "idx", "uid", "zip", "zipcode", "postcode"};
  const bool camel_case = name.size() > 2 && name[name.size() - 3] >= 'a' &&
                          (name.ends_with("Id") || name.ends_with("ID"));
  return camel_case || is_one_of(name, whole) ||
         is_one_of(std::string_view(name).substr(name.find_last_of(" _-.") + 1), last_word);
}

/// A spreadsheet's day count, a date such as 20240131 and a Unix time are all large.
bool is_a_date(const std::string& name, double value) {
  const std::string text = lower(name);
  return value > 10'000 && (text.starts_with("date") || text.ends_with("_date") ||
                            text.ends_with(" date") || text.ends_with("timestamp"));
}

}  // namespace

void warn_of_non_features(DatasetState& state) {
  const RowStores& stores = state.stores;
  const std::int64_t features = stores.features();
  const std::int64_t rows = std::min<std::int64_t>(stores.rows, 64);
  if (features == 1 || rows == 0) return;
  std::string stored(stores.row_bytes(), '\0');
  std::vector<double> row(features);
  std::vector<double> previous(features);
  std::vector<bool> whole(features, true);
  std::vector<std::int64_t> steps_of_one(features);
  const Scalar type = stores.type == DataType::float64 ? Scalar::float64 : Scalar::float32;
  for (std::int64_t r = 0; r < rows; ++r, row.swap(previous)) {
    state.source->read(r, 1, stored.data());
    convert({stored.data(), type, 0, features}, 1, DataType::float64, row.data(), 0);
    for (std::int64_t f = 0; f < features; ++f) {
      if (row[f] != std::floor(row[f])) whole[f] = false;
      if (r > 0 && row[f] == previous[f] + 1) ++steps_of_one[f];
    }
  }
  for (std::int64_t f = 0, warned = 0; f < features && warned < 3; ++f) {
    const std::string& name = stores.columns[f];
    std::string guess;
    if (whole[f] && rows >= 8 && steps_of_one[f] >= (rows - 1) * 9 / 10) {
      guess = "a row number";
    } else if (whole[f] && is_named_like_an_id(name)) {
      guess = "an id";
    } else if (is_a_date(name, previous[f])) {
      guess = "a date";
    } else {
      continue;
    }
    state.summary.warnings.push_back("column " + quote(name) + " looks like " + guess +
                                     " but is being clustered; leave it out with --exclude, or "
                                     "copy it to the labels with --keep");
    ++warned;
  }
}

}  // namespace tilemeans::io::detail
