#pragma once

#include <cstdint>

#include "src/algorithms/fit_context.hpp"

namespace tilemeans::detail {

/// The training rows that have weight, sorted by their nearest coarse centroid. It lists their
/// numbers or, where reading rows one by one would be slow, holds their values: in memory, or else
/// on disk.
class Partition {
 public:
  explicit Partition(const FitContext& fit);
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  ~Partition() = default;

  /// What it takes of one or the other. `rows` are the call's.
  static std::int64_t bytes(const Rows& rows, const FitSchedule& schedule, bool picks_cheaply);

  std::int64_t rows_of(std::int64_t part) const { return tables_.part_rows[part]; }
  /// On the centroids, relative to the other parts'.
  double claim_of(std::int64_t part) const { return tables_.part_claims[part]; }

  void select(std::int64_t part, const PassNeeds& needs);

 private:
  /// Gives the store's memory back, also if the partition is never finished.
  struct Closer {
    void operator()(Partition* partition) const;
  };

  void measure(Centroids coarse);
  void claim_by_scatter();
  void sort(Centroids coarse);
  void store_values(std::int64_t first, std::span<const std::int32_t> labels);

  const FitContext& fit_;
  const HostTables& tables_;
  const Rows& rows_;
  bool holds_values_;
  RowStore store_;
  std::unique_ptr<Partition, Closer> closer_{this};
};

}  // namespace tilemeans::detail
