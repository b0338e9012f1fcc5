#pragma once

// What a hierarchical fit adds to Lloyd's iterations on one part.

#include "src/algorithms/fit_context.hpp"

namespace tilemeans::detail {

/// After an iteration, moves the centroids of light clusters to split heavy ones. False if the
/// weights are even enough.
bool even_out(const FitContext& fit, MovingCentroids centroids);

/// A part holds strays from groups that lie mostly in other parts. A centroid between such rows is
/// near none of them, and would lose them all to those parts, so it moves towards its nearest row
/// until that is about as near as is usual.
void anchor_far_centroids(const FitContext& fit, MovingCentroids centroids);

}  // namespace tilemeans::detail
