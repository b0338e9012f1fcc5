#pragma once

#include <filesystem>
#include <new>

#include <tilemeans/error.hpp>

namespace tilemeans::io::detail {

/// Runs `work`, and turns the standard library's exceptions into ours.
template <class Work>
auto with_typed_errors(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(
        ErrorKind::host_out_of_memory,
        "out of host memory while reading or writing a file; try a lower --host-memory", 0);
  } catch (const std::filesystem::filesystem_error& error) {
    throw IoError("cannot use " + error.path1().string() + ": " + error.code().message());
  }
}

}  // namespace tilemeans::io::detail
