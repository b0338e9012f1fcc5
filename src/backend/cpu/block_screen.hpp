#pragma once

#include <cstdint>
#include <functional>

#include "kernels/cpu/row_kernels.hpp"
#include "src/backend/cpu/assigner.hpp"
#include "src/backend/cpu/screened_centroids.hpp"

namespace tilemeans::detail {

/// What a block's rows remember from one pass to the next.
struct BlockHistory {
  BlockHistory() = default;
  BlockHistory(std::byte* bytes, std::int64_t block_rows)
      : labels(reinterpret_cast<std::int32_t*>(bytes)),
        uppers(reinterpret_cast<float*>(bytes + 4 * block_rows)),
        bounds(reinterpret_cast<Bound*>(bytes + 8 * block_rows)),
        stride(block_rows) {}

  std::int32_t* labels = nullptr;
  float* uppers = nullptr;  ///< The row's own centroid is no farther.
  Bound* bounds = nullptr;  ///< [group * stride + row]: no other member of the group is nearer.
  std::int64_t stride = 0;
};

/// Screens one block of rows against all centroids, and settles what the screen leaves open by
/// canonical distance. It lives for one call.
class BlockScreen {
 public:
  struct Setting {
    const Screen& screen;
    const ScreenedCentroids& centroids;
    const ScreenBuffers& buffers;
    DataType type;
    GridRows grid_rows;
    bool grid_rows_ready;
    const std::function<void(std::int64_t)>& poll;
  };

  BlockScreen(const Setting& setting, const RowBlock& block);

  /// With no `history.labels` nothing is remembered. Unless `remembered`, history is only written.
  PassCounts assign(const BlockHistory& history, bool remembered, const BlockOutput& output);

  void lower_distances(double* distances);
  void add_gains(const double* distances, const Jury& jury, Limb* gains);

 private:
  Panel panel_at(std::int64_t position, int size) const;
  void round_row(int row);
  void start_afresh(int row);
  void start_from_history();
  void visit_group(std::int64_t group, bool remembered);
  void score_group(std::int64_t group, RowLists lists);
  void finish_row(int row, bool remembered, const BlockOutput& output);
  void deliver(int row, std::int32_t before, std::int32_t label, const BlockOutput& output);

  bool has_few_centroids() const;
  void assign_among_few(bool remembered, const BlockOutput& output);
  int list_unbounded_rows(const BlockOutput& output);
  int decide_by_leaders(int listed, bool remembered, const BlockOutput& output);

  template <class OnHit>
  void score(std::int64_t first, std::int64_t count, const std::uint16_t* list, int rows,
             OnHit on_hit);
  template <class Visit>
  void for_each_within(const double* distances, Visit visit);

  float grid_distance_above(int row, std::int32_t score) const;
  double threshold_for(int row, float upper) const;
  Bound bound_below(int row, std::int32_t score) const;
  void tighten(int row, float upper);
  void shortlist(int row, Candidate candidate);
  void drop_beaten(int row);
  void settle(int row);
  void remember_loser(int row, Candidate loser);
  double canonical(int row, std::int32_t centroid) const;

  const Setting& setting_;
  const Screen& screen_;
  const ScreenedCentroids& centroids_;
  const ScreenBuffers& at_;
  GridRows rows_;
  RowBlock block_;
  int count_;
  std::int64_t row_bytes_;
  ScreenKernels kernels_;
  decltype(RowKernels::distance) distance_;
  BlockHistory history_;
  PassCounts counts_;
  std::int64_t work_since_poll_ = 0;
};

}  // namespace tilemeans::detail
