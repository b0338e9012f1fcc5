#pragma once

#include <vector>

#include <tilemeans/fit.hpp>

#include "src/algorithms/job_setup.hpp"
#include "src/algorithms/stage.hpp"

namespace tilemeans::detail {

/// The training rows' spread, which scales `tol` and from which inertia is derived.
struct Spread {
  std::vector<double> mean{};
  double tolerance = 0;
  TotalScatter total{};
};

/// What a fit lends to its algorithms.
struct FitContext {
  const Options& options;
  const Recipe& recipe;
  Call& call;
  Ladder& ladder;
  Stage& stage;
  const FitBuffers& buffers;
  const Spread& spread;
};

}  // namespace tilemeans::detail
