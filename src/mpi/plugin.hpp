#pragma once

// What kmeans-cli and its MPI plugin know of each other. Only the plugin links MPI.

#include <tilemeans/export.hpp>
#include <tilemeans/transport.hpp>

/// Starts MPI and returns all its processes; deleting the result ends MPI. It throws `Error`.
extern "C" TILEMEANS_API tilemeans::Transport* tilemeans_start_mpi();
