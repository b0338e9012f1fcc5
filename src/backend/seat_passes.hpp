#pragma once

#include <cstdint>

#include "src/backend/passes.hpp"
#include "src/backend/seat.hpp"
#include "src/base/arena.hpp"

namespace tilemeans::detail {

/// The passes of a small fit, as steps in its seat. The selected rows are copied there.
class SeatPasses final : public Passes {
 public:
  /// The fit's arrays take the seat's first bytes. Throws `OutOfMemory` if the rest is too small.
  SeatPasses(const BackendContext& context, const Rows& rows, const Job& job, Seat& seat,
             std::int64_t array_bytes);

  static std::int64_t bytes(const Job& job);

  void swap_rows(const Rows& rows) override;
  void sum_clusters(Centroids centroids, const ClusterSums& sums, PassCounts* counts) override;
  void draw_rows(Centroids seeds, RandomStream random, std::span<Ranked> drawn) override;
  void sum_gains(Centroids seeds, Centroids candidates, const Jury* jury, Limb* gains) override;
  void find_farthest_rows(Centroids centroids, std::span<Ranked> farthest) override;
  void gather_rows(std::span<const Ranked> wanted, double* out) override;

  // No fit that takes a seat asks for these.
  void all_distances(Centroids /*centroids*/, const AllDistancesSink& /*sink*/) override {
    refuse();
  }
  void list_nearest(Centroids /*centroids*/, const double* /*prices*/,
                    const NeighbourSink& /*sink*/) override {
    refuse();
  }

 private:
  struct Workspace {
    Workspace(std::byte* memory, const Job& job);

    Arena arena;
    std::byte* values;
    double* weights;
    Neighbour* nearest;
    Neighbour* nearest_seeds;
    std::int32_t* summed_labels;
    Ranked* keyed;
    Ranked* leaders;  ///< Of twice as many groups as a ranking has entries.
    Ranked* sorted_leaders;
  };

  void deliver_nearest(Centroids centroids, bool with_distances, const NearestSink& sink) override;

  void copy_rows();
  PlainRows plain_rows() const;
  void meet_seeds(Centroids seeds);
  void rank(RowRanking rule, const Neighbour* nearest, std::span<Ranked> ranking);

  Seat& seat_;
  Workspace at_;
  bool has_sums_ = false;
};

}  // namespace tilemeans::detail
