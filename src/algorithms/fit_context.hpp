#pragma once

#include <vector>

#include <tilemeans/fit.hpp>

#include "src/algorithms/fit_arrays.hpp"
#include "src/algorithms/row_selector.hpp"

namespace tilemeans::detail {

/// What is measured of the training rows before a fit begins.
struct Spread {
  /// Empty if neither `tol` nor an iteration's inertia is wanted.
  std::vector<double> mean{};
  double tolerance = 0;  ///< Of the shift.
  bool derives_inertia = false;
  double scatter = 0;  ///< Weighted, about the mean.
  double mean_weight = 1;
  double largest_value = 0;
};

/// What a fit lends to its algorithms, wherever its arrays are.
struct FitSetting {
  const Options& options;
  const FitSchedule& schedule;
  const Job& whole;  ///< The job of iterating on all rows.
  Call& call;
  Ladder& ladder;
  RowSelector& selector;
  const HostTables& tables;
  const Spread& spread;
};

/// That, with handles to the arrays. It lasts for one run of `Ladder::replay`.
struct FitContext : FitSetting {
  FitContext(const FitSetting& setting, std::byte* state_memory, std::byte* scratch_memory)
      : FitSetting(setting),
        arrays(ladder.arrays()),
        state(state_memory, whole, schedule),
        scratch(scratch_memory, state, whole, schedule, !call.team.alone()),
        space{whole.features, call.rows.type(), call.rows.scaling().to_unit_length} {}

  Arrays& arrays;
  StateArrays state;
  ScratchArrays scratch;
  Space space;
};

}  // namespace tilemeans::detail
