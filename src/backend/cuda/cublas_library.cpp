#include "src/backend/cuda/cublas_library.hpp"

#include <cublas_v2.h>
#include <dlfcn.h>

#include <filesystem>
#include <string>

namespace tilemeans::detail {
namespace {

std::filesystem::path own_folder() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&cublas_symbol), &info) == 0 || info.dli_fname == nullptr) {
    return {};
  }
  return std::filesystem::path(info.dli_fname).parent_path();
}

/// The loader keeps the library for the life of the process, and finds it again by name.
void* open_cublas() {
  const std::string version = std::to_string(CUBLAS_VER_MAJOR);
  const std::string name = "libcublas.so." + version;
  constexpr int mode = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
  if (void* library = dlopen(name.c_str(), mode)) return library;
  // Then the toolkit of the build, and the places where pip puts NVIDIA's wheels.
  const std::filesystem::path wheels = own_folder() / ".." / "nvidia";
  for (const std::filesystem::path& folder :
       {std::filesystem::path(TILEMEANS_CUDA_LIBRARY_FOLDER), wheels / ("cu" + version) / "lib",
        wheels / "cublas" / "lib"}) {
    if (!folder.is_absolute()) continue;  // Never relative to the working directory.
    if (void* library = dlopen((folder / name).c_str(), mode)) return library;
  }
  return nullptr;
}

}  // namespace

void* cublas_symbol(const char* name) {
  void* library = open_cublas();
  if (library == nullptr) return nullptr;
  void* symbol = dlsym(library, name);
  dlclose(library);
  return symbol;
}

}  // namespace tilemeans::detail
