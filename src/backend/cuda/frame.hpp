#pragma once

#include "kernels/common/clusters.hpp"

namespace tilemeans::detail {

/// The centre and scale under which values are rounded. Any frame gives the same labels; one that
/// suits the centroids lets the screen decide more of them.
class Frame {
 public:
  /// Both arrays have room for one centroid.
  Frame(double* centre, double* scratch) : centre_(centre), proposed_(scratch) {}

  /// Moves the frame to `centroids` unless it already suits them, and returns whether it did.
  bool fit_to(Centroids centroids);

  const double* centre() const { return centre_; }
  int exponent() const { return exponent_; }
  double scale() const;

 private:
  double* centre_;
  double* proposed_;
  int exponent_ = 0;
  bool placed_ = false;
};

}  // namespace tilemeans::detail
