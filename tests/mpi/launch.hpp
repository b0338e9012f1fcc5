#pragma once

#include <string>
#include <vector>

#include "tests/cli/harness/harness.hpp"

namespace tilemeans::testing {

using Words = std::vector<std::string>;

/// Shared memory alone. It is libfabric's, since over UCX, ASan stops MPICH 5.0 within MPI_Init.
/// The last saves the time that looking for devices takes.
constexpr const char* mpi_environment =
    "MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=shm UCX_TLS=self,sm UCX_MEM_EVENTS=no "
    "HWLOC_COMPONENTS=-linuxio,-pci";

/// Programs that run as the ranks of one MPI job.
class Launch {
 public:
  Launch(const ScratchFolder& folder, const std::vector<Words>& ranks);

  bool wait_for(std::string_view text) { return launcher_.wait_for(text); }
  void send(int rank, int signal) const;
  /// Throws unless every rank ends by itself, and all with the same status.
  Exit wait();

 private:
  std::size_t ranks_;
  ScratchFolder notes_;
  Program launcher_;
};

/// Runs kmeans-cli on several ranks.
class Mpi : public Cli {
 protected:
  /// `command --mpi` once for each of `extras`: flags to add, or NAME=VALUE words and then flags.
  static std::vector<Words> on_ranks(const std::string& command, const Words& extras);

  Exit launch(const std::string& command, const Words& extras) const {
    return Launch(folder, on_ranks(command, extras)).wait();
  }

  /// Expects the ranks' `fit` to write and print what a single process's does; returns their JSON.
  Json expect_same_bytes(const std::string& fit, const Words& extras,
                         const std::string& labels = "labels.csv");

  /// Writes shards/0.csv, ... with the columns id, x, y, z and w. With `gaps`, some rows lack an x.
  void write_shards(const std::vector<int>& rows, bool gaps = false) const;
};

}  // namespace tilemeans::testing
