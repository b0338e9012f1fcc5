#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "src/algorithms/recipe.hpp"
#include "src/data/picked_rows.hpp"
#include "src/runtime/ladder.hpp"

namespace tilemeans::detail {

/// What the steps on a set of rows will ask of a back end.
struct Use {
  Task task = Task::fit;
  std::int64_t k = 0;
  std::int64_t candidates = 0;
  bool one_pass = false;
};

/// The first job of a fit's ladder, which needs at least the memory of every later one.
struct WidestJob {
  WidestJob(const Rows& rows, const Job& whole, const CallNeeds& of_fit, const Recipe& recipe);

  Job job;
  CallNeeds needs;
};

/// Puts one set of rows after another on a fit's ladder: all of them, the training sample, a
/// mini-batch, a part. Asking for the set that is there already keeps its back end.
class Stage {
 public:
  /// `whole` is the job of iterating on all rows.
  Stage(Call& call, Ladder& ladder, const Job& whole, const CallNeeds& needs, const Recipe& recipe,
        RandomStream sampling);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() { ladder_.release(); }

  const Rows& training_rows() const { return sample_ ? sample_->rows : call_.rows; }
  /// Where a training row stands among the call's rows, both on this rank.
  std::int64_t origin_of(std::int64_t training_row) const;
  /// For a `PickedRows` of the call's rows. Only the set in use may touch it.
  std::byte* scratch() const { return scratch_.data(); }

  void use_for_training();
  /// `rows` are the call's or the training rows.
  void use_for_labels(const Rows& rows, std::int64_t k);
  /// `pick` counts the training rows of all ranks.
  void use(const Pick& pick, const Use& use);
  void use(std::unique_ptr<RowSource> source, Team::Share share, const Use& use);
  /// A sample of `Recipe::seeding_rows`, or all training rows if too few of those have weight.
  void use_for_seeding(std::int64_t k, RandomStream random);

  /// Frees the back end.
  void clear();

  /// The bytes that may be set aside without starving the back end.
  std::int64_t spare_bytes() const;
  /// Later sets are planned for that much less memory.
  void set_aside(std::int64_t bytes) { set_aside_ = bytes; }

 private:
  struct Subset {
    Subset(std::unique_ptr<RowSource> given, Team::Share share);

    std::unique_ptr<RowSource> source;
    Rows rows;
  };

  /// `pick` counts the call's rows on all ranks.
  std::unique_ptr<RowSource> own_part(const Pick& pick, Team::Share& share) const;
  std::int64_t count_weighty(const Rows& rows) const;
  void switch_to(const Rows& rows, const Use& use);

  Call& call_;
  Ladder& ladder_;
  const Recipe& recipe_;
  SumLayout sums_;
  CallNeeds needs_;
  std::int64_t least_bytes_;
  std::int64_t set_aside_ = 0;
  HostArray<std::byte> scratch_;
  Pick training_;
  std::optional<Subset> sample_;
  std::optional<Subset> current_;
  const Rows* in_use_ = nullptr;
};

}  // namespace tilemeans::detail
