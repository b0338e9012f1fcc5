#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "src/io/reader.hpp"

namespace tilemeans::io::detail {

/// The one column of a sparse file that is no feature.
constexpr std::string_view label_column = "label";

/// Checks sparse rows as they come, one value at a time, and appends them to the stores.
class SparseCollector {
 public:
  /// Names the place of the row that is being read, such as "a.svm, line 7".
  using Locate = std::function<std::string()>;

  static constexpr std::int64_t held_bytes = 512 * kib;

  /// Of the rows that it will be given, it keeps those in `wanted`. It checks them all.
  SparseCollector(RowStores& stores, ReadContext& context, RowRange wanted);

  void begin_file(Locate locate) { locate_ = std::move(locate); }
  /// `index` is as the file has it, and not negative.
  void add(std::int64_t index, double value);
  /// `label` is empty if the row has none.
  void end_row(std::string_view label = {});
  /// Answers a stop request, and reports progress through the file.
  void tick(double fraction) { context_.tick(fraction, rows_seen_); }

  /// Stores what is left, with every index less `first_index`, and readies the rows for a view.
  void finish(std::int64_t first_index);

  std::int64_t rows_seen() const { return rows_seen_; }

  /// An index, and the first place that has it.
  struct Witness {
    std::int64_t index = -1;
    std::string place{};
  };
  const Witness& highest() const { return highest_; }
  const std::optional<std::string>& place_of_index_0() const { return place_of_index_0_; }

 private:
  /// What waits to be appended to a store.
  class Tail {
   public:
    explicit Tail(RowStore& store) : store_(store) {}

    std::int64_t size() const { return stored_ + std::ssize(waiting_); }
    void cut_to(std::int64_t bytes);

   private:
    friend SparseCollector;

    RowStore& store_;
    std::int64_t stored_ = 0;
    std::string waiting_;
  };

  void append_bytes(Tail& tail, const void* data, std::int64_t bytes);
  template <class T>
  void append(Tail& tail, T value) {
    append_bytes(tail, &value, sizeof value);
  }
  void flush(Tail& tail);
  void resize(RowStore& store, std::int64_t bytes);
  void spill();
  void find_fault(const std::string& problem);
  double weight_from(std::string_view label);
  bool is_wanted() const {
    return rows_seen_ >= wanted_.first && rows_seen_ - wanted_.first < wanted_.count;
  }

  RowStores& stores_;
  ReadContext& context_;
  RowRange wanted_;
  bool needs_direction_;
  Locate locate_;
  Tail values_{stores_.values};
  Tail indices_{stores_.indices};
  Tail row_starts_{stores_.row_starts};
  Tail weights_{stores_.weights};
  Tail kept_cells_{stores_.kept_cells};
  Tail kept_text_{stores_.kept_text};
  Tail dropped_{stores_.dropped};
  std::int64_t rows_seen_ = 0;
  std::int64_t entries_ = 0;  ///< Of the rows that are complete.
  bool row_has_value_ = false;
  bool row_is_usable_ = true;
  bool row_has_highest_ = false;
  Witness highest_;
  std::optional<std::string> place_of_index_0_;
};

}  // namespace tilemeans::io::detail
