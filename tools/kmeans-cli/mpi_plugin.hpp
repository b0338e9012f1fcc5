#pragma once

#include <memory>

#include <tilemeans/transport.hpp>

namespace tilemeans::cli {

/// Loads the plugin and starts MPI, which ends with the result. Throws `InvalidArgument` if the
/// plugin or MPI is absent.
std::unique_ptr<Transport> start_mpi();

}  // namespace tilemeans::cli
