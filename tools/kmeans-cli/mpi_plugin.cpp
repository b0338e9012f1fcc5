#include "mpi_plugin.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include <tilemeans/error.hpp>

#include "src/mpi/plugin.hpp"

namespace tilemeans::cli {
namespace {

namespace fs = std::filesystem;

fs::path find_plugin() {
  if (const char* given = std::getenv("TILEMEANS_MPI_PLUGIN"); given != nullptr && *given != 0) {
    return fs::absolute(given);
  }
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  const auto within = [&programs](const char* libraries) {
    return (programs / libraries / "tilemeans/libtilemeans_mpi.so").lexically_normal();
  };
  const fs::path in_build_folder = within("../lib");
  return fs::exists(in_build_folder) ? in_build_folder : within(INSTALLED_LIBRARIES);
}

}  // namespace

std::unique_ptr<Transport> start_mpi() {
  const fs::path file = find_plugin();
  if (!fs::exists(file)) {
    throw InvalidArgument("--mpi needs the plugin " + file.string() +
                          ", which is absent; install MPI and build again, with -DTILEMEANS_MPI=ON "
                          "or 'tools/dev build'");
  }
  // Open MPI's own plugins need libmpi's symbols to be global. MPI cannot be unloaded again.
  void* plugin = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = plugin != nullptr ? dlsym(plugin, "tilemeans_start_mpi") : nullptr;
  if (entry == nullptr) {
    const std::string reason = dlerror();
    throw InvalidArgument("--mpi cannot load " + file.string() + ": " + reason +
                          "; put the lib folder of the MPI that it was built with on "
                          "LD_LIBRARY_PATH");
  }
  return std::unique_ptr<Transport>(reinterpret_cast<decltype(&tilemeans_start_mpi)>(entry)());
}

}  // namespace tilemeans::cli
