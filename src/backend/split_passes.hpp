#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "src/backend/passes.hpp"

namespace tilemeans::detail {

/// Passes over rows that are cut into consecutive shares, each with a back end and threads of its
/// own. The arrays are on the host, where the shares' sums and rankings are merged.
class SplitPasses final : public Passes {
 public:
  /// Gives the passes of one share, or null.
  using LayOut =
      std::function<std::unique_ptr<Passes>(std::size_t share, const BackendContext&, const Rows&)>;

  /// `shares` divide the job's rows; fewer rows are cut in the same proportions. Without
  /// `buffers_labels` the shares take turns at labelling.
  SplitPasses(const BackendContext& context, const Rows& rows, const Job& job,
              std::span<const Job> shares, bool buffers_labels, const LayOut& lay_out);

  /// Host memory besides that of the shares' own passes.
  static std::int64_t bytes_per_share(const Job& job);
  static std::int64_t label_buffer_bytes(const Job& job) { return 12 * job.rows; }

  /// If not, a share was given no passes, and these cannot be used.
  bool is_whole() const { return shares_.back().passes != nullptr; }

  void swap_rows(const Rows& rows) override;
  void sum_clusters(Centroids centroids, const ClusterSums& sums, PassCounts* counts) override;
  void all_distances(Centroids centroids, const AllDistancesSink& sink) override;
  void list_nearest(Centroids centroids, const double* prices, const NeighbourSink& sink) override;
  void draw_rows(Centroids seeds, RandomStream random, std::span<Ranked> drawn) override;
  void sum_gains(Centroids seeds, Centroids candidates, const Jury* jury, Limb* gains) override;
  void find_farthest_rows(Centroids centroids, std::span<Ranked> farthest) override;
  void forget_centroids() override;
  void forget_seeds() override;

 private:
  struct Share {
    explicit Share(const Job& job) : most_rows(job.rows), pool(job.threads) {}

    std::int64_t most_rows;
    std::int64_t first_row = 0;
    std::optional<Rows> rows{};
    ThreadPool pool;
    HostArray<Limb> limbs{};
    HostArray<std::uint8_t> touched{};
    std::vector<MethodRate> race{};
    std::unique_ptr<Passes> passes{};
  };
  /// Ends a share's pass once another's has failed.
  struct OtherShareFailed {};

  void deliver_nearest(Centroids centroids, bool with_distances, const NearestSink& sink) override;

  void cut(const Rows& rows);
  Passes& passes_of(Share& share) const;
  void side_by_side(const std::function<void(Share&)>& work);
  void merge_sums(const ClusterSums& sums);
  void rank(std::span<Ranked> ranking, const std::function<void(Passes&, std::span<Ranked>)>& each);

  std::int64_t most_rows_;
  bool buffers_labels_;
  std::atomic<bool> has_failed_{false};
  std::deque<Share> shares_;
  ThreadPool drivers_;
};

}  // namespace tilemeans::detail
