#pragma once

#include <tilemeans/fit.hpp>

#include "src/core/scan.hpp"
#include "src/engine/call.hpp"
#include "src/model/model_data.hpp"

namespace tilemeans::detail {

/// The first passes of a fit: checks the options and the rows, and standardizes them if asked.
/// The call's rows point into this object from then on.
struct ScannedRows {
  ScannedRows(Call& call, const Options& options);
  ScannedRows(const ScannedRows&) = delete;
  ScannedRows& operator=(const ScannedRows&) = delete;

  ModelData description;  ///< The model without its centroids.
  RowFacts facts;
  Job job;
};

}  // namespace tilemeans::detail
