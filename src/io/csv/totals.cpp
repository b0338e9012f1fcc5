#include "src/io/csv/totals.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include <tilemeans/error.hpp>

#include "src/io/csv/row_sums.hpp"
#include "src/io/strip.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

using Row = RowSums::Row;

}  // namespace

/// One pass over the file's rows, in order.
class Totals::Audit {
 public:
  Audit(const Totals& totals, Collector& collector, Batch& batch, std::int64_t capacity,
        std::int64_t rows)
      : totals_(totals), collector_(collector), batch_(batch), capacity_(capacity), end_(rows) {
    batch_.rows = 0;
  }

  /// Where the rows end without their footer.
  std::int64_t end() const { return end_; }
  std::int64_t in_footer() const { return in_footer_; }
  /// The totals before that.
  const std::vector<std::int64_t>& inner() const { return inner_; }

  void run() {
    const std::size_t features = collector_.stores().features();
    RowSums all(features);
    RowSums group(features);
    RowSums below_first(features);
    std::int64_t unfounded = 0;
    std::int64_t largest_group = 0;
    for (std::int64_t r = 0; r < end_; ++r) {
      if (r > 0 && r >= end_ - footer_rows && is_footer(r, all)) break;
      const Row& row = read(r);
      const Claim claim = claim_at(r);
      if (may_end_a_group(claim)) {
        // Means follow their total, so a group ends only at the next real row.
        if (group.bears_out(row, claim) || (all.rows() > 1 && all.bears_out(row, claim))) {
          inner_.push_back(r);
          largest_group = std::max(largest_group, group.rows());
          continue;
        }
        unfounded += r > 0 ? 1 : 0;
      }
      if (r > 0) values_.insert(claim);
      if (!inner_.empty() && inner_.back() > last_real_) group = RowSums(features);
      if (std::ranges::any_of(row, [](double x) { return std::isfinite(x); })) last_real_ = r;
      all.add(row);
      group.add(row);
      if (r > 0) below_first.add(row);
    }
    // Where "Total" or "Average" is a category, some of its rows add up by chance.
    if (unfounded * 9 > std::ssize(inner_) || largest_group < 2) inner_.clear();
    const Claim first = claim_at(0) == Claim::total ? Claim::total : Claim::none;
    if (below_first.rows() > 1 && below_first.bears_out(read(0), first)) inner_.push_back(0);
  }

 private:
  const Row& read(std::int64_t row) {
    const RowStores& stores = collector_.stores();
    if (row < batch_.first_row || row >= batch_.first_row + batch_.rows) {
      batch_.first_row = row;
      batch_.rows = std::min(capacity_, end_ - row);
      collector_.read_back(batch_);
    }
    row_.resize(stores.features());
    convert({&batch_.values[(row - batch_.first_row) * stores.row_bytes()], scalar_of(stores.type),
             0, stores.features()},
            1, DataType::float64, row_.data(), 0);
    return row_;
  }

  Claim claim_at(std::int64_t row) const {
    const auto suspect = totals_.suspects_.find(row);
    return suspect == totals_.suspects_.end() ? Claim::none : suspect->second.claim;
  }

  bool is_median(std::int64_t row, std::int64_t rows) {
    const Row middle = read(row);
    std::vector<std::int64_t> sides(2 * middle.size());
    for (std::int64_t r = 0; r < rows; ++r) {
      const Row& other = read(r);
      for (std::size_t f = 0; f < middle.size(); ++f) {
        if (std::islessgreater(other[f], middle[f]))
          ++sides[2 * f + (other[f] < middle[f] ? 0 : 1)];
      }
    }
    return rows > 4 && std::ranges::max(sides) <= rows / 2 + rows / 20 + 1;
  }

  /// If the rows from `first` on only sum up those above, ends the file before them.
  bool is_footer(std::int64_t first, const RowSums& above) {
    if (totals_.last_empty_.contains(first)) return false;
    bool proven = false;
    std::int64_t weak_proofs = 0;
    std::int64_t found = 0;
    for (std::int64_t r = first; r < end_; ++r) {
      if (totals_.last_empty_.contains(r)) continue;
      const Row& row = read(r);
      const Claim claim = claim_at(r);
      const bool vouched = claim == Claim::total && totals_.suspects_.at(r).vouched;
      const bool means_it = claim != Claim::none && !values_.contains(claim);
      if (vouched ||
          above.bears_out(row, means_it || claim == Claim::total ? claim : Claim::none) ||
          (means_it && claim == Claim::total && above.averages_to(row)) ||
          (means_it && claim == Claim::median && !proven && is_median(r, first))) {
        // A real row can be the least or the most, but hardly two of these.
        const bool weak = claim == Claim::least || claim == Claim::most || claim == Claim::count;
        proven |= !weak || ++weak_proofs == 2;
      } else if (!proven || (claim <= Claim::blank && !above.bears_out(row, Claim::mean))) {
        return false;
      }
      ++found;
    }
    if (!proven) return false;
    in_footer_ = found;
    for (end_ = first; totals_.last_empty_.contains(end_ - 1);) --end_;
    return true;
  }

  const Totals& totals_;
  Collector& collector_;
  Batch& batch_;
  std::int64_t capacity_;
  Row row_;
  std::set<Claim> values_;  // What real rows have claimed to be.
  std::int64_t last_real_ = -1;
  std::int64_t end_;
  std::int64_t in_footer_ = 0;
  std::vector<std::int64_t> inner_;
};

void Totals::note_suspect(std::int64_t row, Suspect suspect) {
  const std::scoped_lock lock(noting_);
  suspects_.emplace(row, std::move(suspect));
  if (suspects_.size() <= most_suspects) return;
  auto middle = suspects_.extract(std::prev(suspects_.end(), footer_rows + 1));
  forgot_ = true;
  if (middle.mapped().problem.empty()) return;
  forgotten_problem_.emplace(middle.key(), std::move(middle.mapped().problem));
  if (forgotten_problem_.size() > 1) forgotten_problem_.erase(std::prev(forgotten_problem_.end()));
}

void Totals::note_empty(std::int64_t row) {
  const std::scoped_lock lock(noting_);
  last_empty_.insert(row);
  if (std::ssize(last_empty_) > 4 * footer_rows) last_empty_.erase(last_empty_.begin());
}

void Totals::note_values(const Batch& batch, const RowStores& stores) {
  std::array<double, glanced> sums{};
  std::array<double, glanced> largest{};
  const std::int64_t features = stores.features();
  const auto add = [&](const auto* values) {
    double sum[] = {0, 0};
    double size[] = {0, 0};
    for (std::int64_t r = 0; r < batch.rows; ++r, values += features) {
      const double pair[] = {values[0], values[features - 1]};
      for (std::int64_t f = 0; f < glanced; ++f) {
        const double value = std::abs(pair[f]) < HUGE_VAL ? pair[f] : 0;
        sum[f] += value;
        size[f] = std::max(size[f], std::abs(value));
      }
    }
    sums = std::to_array(sum);
    largest = std::to_array(size);
  };
  if (stores.type == DataType::float64) {
    add(reinterpret_cast<const double*>(batch.values.data()));
  } else {
    add(reinterpret_cast<const float*>(batch.values.data()));
  }
  const std::scoped_lock lock(noting_);
  for (std::int64_t f = 0; f < glanced; ++f) {
    sums_[f] += sums[f];
    largest_[f] = std::max(largest_[f], largest[f]);
  }
}

std::string Totals::settle(Collector& collector, Batch& batch, std::int64_t capacity,
                           std::int64_t rows, const std::string& name) {
  // With a total among them, a column's values add up to twice their largest, and a little more.
  bool possible = !suspects_.empty();
  for (std::int64_t f = 0; f < glanced; ++f) {
    possible |= std::abs(sums_[f]) > 1.9 * largest_[f] && std::abs(sums_[f]) < 2.5 * largest_[f];
  }
  if (!possible || rows == 0) return {};
  Audit audit(*this, collector, batch, capacity, rows);
  audit.run();
  if (forgot_ && audit.inner().size() > most_suspects / 2) {
    throw BadInput(name + " has more than " + counted(most_suspects, "row") +
                   " of subtotals; save it without them");
  }
  for (const std::int64_t row : audit.inner()) {
    collector.drop(row);
    suspects_.erase(row);
  }
  collector.end_file_at(audit.end());
  for (const auto& [row, suspect] : suspects_) {
    if (row < audit.end() && !suspect.problem.empty())
      forgotten_problem_.emplace(row, suspect.problem);
  }
  if (!forgotten_problem_.empty()) throw BadInput(forgotten_problem_.begin()->second);
  const std::int64_t found = std::ssize(audit.inner()) + audit.in_footer();
  return found == 0 ? ""
                    : name + ": left out " + counted(found, "row") +
                          " of totals or averages of the other rows";
}

}  // namespace tilemeans::io::detail
