#include "src/mpi/plugin.hpp"

#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <tilemeans/mpi.hpp>

namespace tilemeans::detail {
namespace {

std::string library_name() {
  char text[MPI_MAX_LIBRARY_VERSION_STRING] = {};
  int length = 0;
  MPI_Get_library_version(text, &length);
  std::string name;
  for (const char letter : std::string_view(text)) {
    if (letter == '\n' || letter == ',') break;
    const bool blank = letter == ' ' || letter == '\t';
    if (!blank || !name.ends_with(' ')) name += blank ? ' ' : letter;
  }
  return name;
}

/// Under another MPI's launcher, each process would do the whole job and write the same files.
void refuse_foreign_launcher() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* value = std::getenv(variable);
    if (value == nullptr) continue;
    if (std::strtol(value, nullptr, 10) <= 1) return;
    throw InvalidArgument(std::string("--mpi: the launcher started several processes (") +
                          variable + " is " + value +
                          "), but MPI finds this one alone; use the launcher of the MPI that is "
                          "loaded (" +
                          library_name() + "), or build kmeans-cli with the launcher's MPI");
  }
}

class World final : public Transport {
 public:
  World() {
    int provided = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
    transport_.emplace(MPI_COMM_WORLD);
  }
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() override {
    constexpr int status_of_io_errors = 6;
    // The others cannot be told in any other way.
    if (transport_->broken()) MPI_Abort(MPI_COMM_WORLD, status_of_io_errors);
    transport_.reset();
    MPI_Finalize();
  }

  Ranks ranks() const override { return transport_->ranks(); }
  void all_reduce(std::span<std::uint64_t> words, Reduction reduction) override {
    transport_->all_reduce(words, reduction);
  }

 private:
  std::optional<MpiTransport> transport_;
};

}  // namespace
}  // namespace tilemeans::detail

tilemeans::Transport* tilemeans_start_mpi() {
  auto world = std::make_unique<tilemeans::detail::World>();
  if (world->ranks().count == 1) tilemeans::detail::refuse_foreign_launcher();
  return world.release();
}
