#pragma once

#include "kernels/common/clusters.hpp"
#include "src/backend/cuda/plan/gpu_workspace.hpp"
#include "src/base/host_memory.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {

/// A few of a call's rows, on the host, that stand for them all.
class RowSample {
 public:
  /// Takes up to `frame_rows`: evenly spaced, or else the first, which a file gives at less cost.
  RowSample(const Rows& rows, bool is_spread, HostMemory& memory);

  Centroids rows() const { return rows_; }

 private:
  HostArray<double> values_;
  Centroids rows_;
};

/// The centre and scale under which values are rounded. Any frame gives the same labels; one that
/// suits the points lets the screens decide more of them.
class Frame {
 public:
  explicit Frame(const GpuHostTables& host)
      : centre_(host.centre), narrow_centre_(host.narrow_centre), proposed_(host.proposed_centre) {}

  /// Moves the frame to `centroids` unless it already suits them, and returns whether it did.
  /// `rows` may be empty.
  bool fit_to(Centroids centroids, Centroids rows);

  const double* centre() const { return centre_; }
  /// Null unless float32 holds the centre, and the scale with room to spare.
  const float* narrow_centre() const { return is_narrow_ ? narrow_centre_ : nullptr; }
  int exponent() const { return exponent_; }
  double scale() const;

  /// In the frame's units: how far from the centre typical points lie, and how far their farthest
  /// coordinates are likely to.
  double radius() const { return radius_; }
  double extent() const { return extent_; }

 private:
  void narrow(std::int64_t features, double radius);

  double* centre_;
  float* narrow_centre_;
  double* proposed_;
  int exponent_ = 0;
  double radius_ = 0;
  double extent_ = 0;
  bool is_narrow_ = false;
  bool placed_ = false;
};

}  // namespace tilemeans::detail
