#pragma once

#include <cstdint>
#include <memory>

#include "src/backend/cpu/plan/cpu_plan.hpp"
#include "src/backend/passes.hpp"
#include "src/backend/sum_writer.hpp"
#include "src/base/arena.hpp"

namespace tilemeans::detail {

/// A back end's context, with the rows that are selected.
struct CpuContext : BackendContext {
  const Rows* rows;
  const std::int32_t* imposed_labels = nullptr;  ///< Only a `MeasuringAssigner` heeds them.
};

/// Where a block's answers go. Any may be null; `distances` needs `labels`.
struct BlockOutput {
  SumWriter* sums = nullptr;
  std::int32_t* labels = nullptr;
  double* distances = nullptr;

  /// Even one that keeps its label.
  bool takes_every_row() const {
    return labels != nullptr || (sums != nullptr && sums->needs(0, 0));
  }
};

struct Listing {
  std::int64_t size;
  const double* prices;
};

/// One method of comparing blocks of rows with centroids. A pass calls `begin`, then one of the
/// block functions for every block, from several workers, then `end`.
class Assigner {
 public:
  enum class Pass { assigning, seeding, listing, measuring };

  virtual ~Assigner() = default;

  /// Returns whether `assign` will know the labels of the last assigning pass.
  virtual bool begin(Centroids centroids, Pass pass) = 0;
  /// After `begin`, in a pass that lists.
  virtual void take_prices(const double* /*prices*/) {}
  virtual void end() {}
  virtual void forget_centroids() {}

  virtual PassCounts assign(int worker, const RowBlock& block, const BlockOutput& output) = 0;
  virtual void lower_distances(int worker, const RowBlock& block, double* distances) = 0;
  /// `distances` are 0 for the rows that are not on the jury.
  virtual void add_gains(int worker, const RowBlock& block, const double* distances,
                         const Jury& jury, Limb* gains) = 0;
  /// Writes each row's sorted list.
  virtual void list_nearest(int worker, const RowBlock& block, const Listing& listing,
                            Neighbour* lists) = 0;
};

/// A method that can also give any one distance.
class MeasuringAssigner : public Assigner {
 public:
  /// Writes each row's distances from all centroids.
  virtual void measure_all(int worker, const RowBlock& block, double* distances) = 0;
};

std::unique_ptr<MeasuringAssigner> make_exact_assigner(const CpuContext& context);

// These cut their buffers from `arena`.
std::unique_ptr<Assigner> make_screen_assigner(const CpuContext& context, const Job& job,
                                               const CpuPlan& plan, Arena& arena);
std::unique_ptr<Assigner> make_box_assigner(const CpuContext& context, const Job& job,
                                            const CpuPlan& plan, Arena& arena);
/// It reads the rows itself, so its blocks need no values.
std::unique_ptr<MeasuringAssigner> make_sparse_assigner(const CpuContext& context, const Job& job,
                                                        const CpuPlan& plan, Arena& arena);

}  // namespace tilemeans::detail
