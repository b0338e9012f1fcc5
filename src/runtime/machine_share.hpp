#pragma once

#include <tilemeans/execution.hpp>
#include <tilemeans/transport.hpp>

namespace tilemeans::detail {

/// Fills in what `execution` leaves open, so that the ranks on one machine divide its cores, memory
/// and GPUs among them. Rows that are on a GPU keep that one.
Execution share_of_machine(Execution execution, const Ranks& ranks, bool rows_on_device = false);

}  // namespace tilemeans::detail
