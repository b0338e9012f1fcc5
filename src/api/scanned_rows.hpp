#pragma once

#include <tilemeans/fit.hpp>

#include "src/algorithms/recipe.hpp"
#include "src/data/scan.hpp"
#include "src/model/model_data.hpp"
#include "src/runtime/call.hpp"

namespace tilemeans::detail {

/// The first passes of a fit: checks the options and the rows, and scales them if asked.
/// The call's rows point into this object from then on.
struct ScannedRows {
  /// `earlier` is the model that a `partial_fit` moves, whose scaling stays.
  ScannedRows(Call& call, const Options& options, const ModelData* earlier = nullptr);
  ScannedRows(const ScannedRows&) = delete;
  ScannedRows& operator=(const ScannedRows&) = delete;

  Recipe recipe;
  ModelData description;  ///< The model without its centroids.
  RowFacts facts;
  Job job;
};

}  // namespace tilemeans::detail
