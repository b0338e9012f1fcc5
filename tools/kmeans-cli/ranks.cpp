#include "ranks.hpp"

#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string_view>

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

bool is_from_another_rank(const std::exception& error) {
  return std::string_view(error.what()).starts_with("rank ");
}

std::string from_rank(int rank, const std::string& text) {
  return "rank " + std::to_string(rank) + ": " + text;
}

std::vector<std::vector<std::string>> gather_texts(ProcessGroup& group,
                                                   const std::vector<std::string>& texts) {
  const std::vector<std::int64_t> counts = group.gather<std::int64_t>(std::ssize(texts));
  std::vector<std::vector<std::string>> all(counts.size());
  all[group.ranks().rank] = texts;
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    all[rank].resize(counts[rank]);
    for (std::string& text : all[rank]) group.broadcast(text, rank);
  }
  return all;
}

void RollCall::answer() {
  // The news comes only once, and the work may have lost it among errors of its own.
  if (heard_) std::rethrow_exception(heard_);
  if (group_.alone() || Clock::now() < next_) return;
  try {
    group_.any(true);
  } catch (...) {
    heard_ = std::current_exception();
    throw;
  }
  next_ = Clock::now() + interval;
}

void RollCall::finish(const Console& console) {
  if (heard_) std::rethrow_exception(heard_);
  while (group_.any(false)) console.throw_if_stopped();
}

}  // namespace tilemeans::cli
