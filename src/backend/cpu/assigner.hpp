#pragma once

#include <cstdint>
#include <memory>

#include "src/backend/backend.hpp"
#include "src/backend/cpu/plan/cpu_plan.hpp"
#include "src/backend/cpu/sum_writer.hpp"
#include "src/base/arena.hpp"

namespace tilemeans::detail {

/// Where a block's answers go. Any may be null; `distances` needs `labels`.
struct BlockOutput {
  SumWriter* sums = nullptr;
  std::int32_t* labels = nullptr;
  double* distances = nullptr;
};

/// One method of comparing blocks of rows with centroids. A pass calls `begin`, then one of the
/// block functions for every block, from several workers, then `end`.
class Assigner {
 public:
  enum class Pass { assigning, seeding };

  virtual ~Assigner() = default;

  /// Returns whether `assign` will know the labels of the last assigning pass.
  virtual bool begin(Centroids centroids, Pass pass) = 0;
  virtual void end() {}
  virtual void forget_centroids() {}

  virtual AssignmentCounts assign(int worker, const RowBlock& block, const BlockOutput& output) = 0;
  virtual void lower_distances(int worker, const RowBlock& block, double* distances) = 0;
  virtual void add_gains(int worker, const RowBlock& block, const double* distances, double unit,
                         std::uint64_t* gains) = 0;
};

std::unique_ptr<Assigner> make_exact_assigner(const BackendContext& context);

// These cut their buffers from `arena`.
std::unique_ptr<Assigner> make_screen_assigner(const BackendContext& context, const Job& job,
                                               const CpuPlan& plan, Arena& arena);
std::unique_ptr<Assigner> make_box_assigner(const BackendContext& context, const Job& job,
                                            const CpuPlan& plan, Arena& arena);

}  // namespace tilemeans::detail
